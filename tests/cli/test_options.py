"""The configuration, the help, and what an installation has beside the executables."""
import json
import re
import subprocess

import pytest

from harness import BUILD, ROOT, named

KERNELS = "Index,KernelName,gpu-id,BeginNs,EndNs\n" + "".join(f"{i},k{i},0,{i}00,{i}5{i}\n" for i in range(1, 9))
USUAL_FILE = ".config/perfweir/perfweir.conf"


def words(perfweir, *command):
    return [line.split("\t")[0] for line in perfweir.run(*command, "--help=words").stdout.splitlines()]


def commands(perfweir):
    return [word for word in words(perfweir) if not word.startswith("-")]


def test_the_command_line_wins_over_the_environment_and_that_over_the_file(perfweir):
    def rows(*args, **env):
        return len(json.loads(perfweir.run("report", "-", *args, input=KERNELS, env=env).stdout)["jobs"][0]["kernels"])

    perfweir.write(USUAL_FILE, 'report = { top = 2; format = "json"; };\ntail = { top = 7; };')
    perfweir.write("other.conf", 'report = { top = 5; format = "json"; };')
    assert rows() == 2
    assert rows(PERFWEIR_TOP="3") == 3
    assert rows("--top", "4", PERFWEIR_TOP="3") == 4
    assert rows("--config", "other.conf") == 5


@pytest.mark.parametrize("content, line, cause", [
    ("report = {\n  top = 2;\n  tpo = 3;\n};", 3, "unknown key 'tpo'"),
    ("\ntop = 2;", 2, "unknown key 'top'"),
    ("\nreprot = { top = 2; };", 2, "unknown key 'reprot'"),
    ('report = {\n  memory = "1K";\n};', 2, "not '1K'"),
    ("report = {\n  format = json;\n};", 2, "double quotes"),
    ('category = ["waiting=symbol:k1"];', 1, "waiting=symbol:k1"),
])
def test_a_mistake_in_the_file_is_named_with_its_line(perfweir, content, line, cause):
    path = perfweir.write(USUAL_FILE, content)
    message = perfweir.run("report", "-", input=KERNELS, status=2).stderr
    assert f"{path}:{line}: " in message and cause in message


def test_a_wrong_variable_option_or_file_is_named(perfweir):
    assert "PERFWEIR_TOP takes" in perfweir.run("report", env={"PERFWEIR_TOP": "many"}, status=2).stderr
    assert "--colour" in perfweir.run("report", "--colour", status=2).stderr
    assert "absent.conf" in perfweir.run("report", "--config", "absent.conf", status=2).stderr
    assert "no command 'reprot'" in perfweir.run("reprot", status=2).stderr


def test_the_users_rules_change_categories(perfweir):
    perfweir.write(USUAL_FILE, 'category = ["gpu=symbol:k[12]"];')
    kernels = perfweir.job("-", input=KERNELS)["kernels"]
    assert [named(kernels, name)["category"] for name in ("k2", "k3")] == ["gpu", "app"]


def test_the_example_configuration_is_accepted(perfweir):
    perfweir.write(USUAL_FILE, (ROOT / "configs/perfweir.conf").read_text())
    perfweir.serve()
    perfweir.run("agent", perfweir.write("kernels.csv", KERNELS))
    assert "last 10s" in perfweir.run("tail", "--count", "1", "--job", "files").stdout
    assert "k8" in perfweir.run("report").stdout


def test_every_command_has_help_that_fits_and_uses_only_its_own_options(perfweir):
    assert re.fullmatch(r"perfweir \d+\.\d+\.\d+\n", perfweir.run("--version").stdout)
    assert perfweir.run(status=2).stderr == perfweir.run("--help").stdout
    assert {"report", "top", "tail", "compare", "jobs", "serve", "agent", "run"} <= set(commands(perfweir))
    for command in commands(perfweir):
        text = perfweir.run(command, "--help").stdout
        assert text.startswith(f"usage: perfweir {command} ") and text == perfweir.run("help", command).stdout
        explanations, examples = text.split("\nExamples:\n")
        assert max(map(len, explanations.splitlines())) <= 80
        for arguments in re.findall(rf"perfweir {command} (.*?)(?: -- |\||$)", examples, re.MULTILINE):
            assert set(re.findall(r"--[a-z-]+", arguments)) <= set(words(perfweir, command))


def test_an_installation_has_manual_pages_and_completion(perfweir):
    subprocess.run(["meson", "install", "-C", BUILD, "--no-rebuild", "--quiet", "--destdir", perfweir.home], check=True)
    (share,) = perfweir.home.glob("**/share")
    perfweir.env["PATH"] = f"{share.parent}/bin:/usr/bin:/bin"
    for command in commands(perfweir):
        page = subprocess.run(["man", "--warnings", "-M", share / "man", f"perfweir-{command}"], capture_output=True,
                              check=True, **perfweir.options({}, {}))
        assert not page.stderr and all(option in page.stdout for option in words(perfweir, command))
    for path in "man/man1/perfweir.1", "bash-completion/completions/perfweir", "zsh/site-functions/_perfweir":
        assert (share / path).exists()


@pytest.mark.parametrize("line, expected", [
    ("t", "top tail"),
    ("report --fo", "--format"),
    ("tail --format ", "text json csv"),
    ("tail --format = j", "json"),
    ("serve --wi", "--windows"),
    ("report --top ", ""),
    ("run -- ./app --h", ""),
])
def test_bash_completes_commands_options_and_choices(perfweir, line, expected):
    script = ('. "$1"; shift; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1));'
              '_perfweir perfweir "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[@]}"')
    output = subprocess.check_output(["bash", "-c", script, "bash", ROOT / "cli/shell/completion.bash", "perfweir",
                                      *line.split(" ")], **perfweir.options({}, {}))
    assert output.strip() == expected
