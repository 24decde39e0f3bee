"""Python's functions in reports, on Debian's build and conda-forge's newest. With --long, on every build."""
import ctypes
import json
import re
import shutil
import subprocess

import pytest

import pythons
from harness import ROOT
from pythons import DEBIAN, NEWEST, SCRIPTS
from sampling import IS_ROOT, MPIRUN, User, finish

INCOMPLETE, UNKNOWN = "(incomplete)", "(unknown Python function)"


def pytest_generate_tests(metafunc):
    if "build" in metafunc.fixturenames:
        metafunc.parametrize("build", pythons.BUILDS if metafunc.config.getoption("--long") else [DEBIAN, NEWEST])


def executable(build):
    return pythons.executable(build) or pytest.skip("needs micromamba")


@pytest.fixture
def python(build):
    return executable(build)


@pytest.fixture(scope="session")
def scripts(installed):
    return shutil.copytree(SCRIPTS, installed.bin / "python")


def profile(user, *command, hz=999, launcher=(), **options):
    """The job, and what the command printed."""
    done = user.execute(*launcher, "perfweir", "run", "--hz", hz, "--", *command, **options)
    assert "native stacks alone" not in done.stderr
    (job,) = user.snapshot()["jobs"]
    return job, done


def rows(job, name):
    """Python has qualified names from 3.11 on."""
    return [row for row in job["functions"] if name in (row["name"], row["name"].rpartition(".")[2])]


def inclusive_s(job, name):
    return sum(row["inclusive_ns"] for row in rows(job, name)) / 1e9


def callers(user, job, name):
    """Seconds by the caller's plain name."""
    (row,) = rows(job, name)
    (detailed,) = [each for each in user.job("--site", row["name"])["functions"] if each["key"] == row["key"]]
    return {re.sub(r".*\.(?=\w+$)", "", caller["name"]): caller["time_ns"] / 1e9 for caller in detailed["callers"]}


def source_of(script, mark):
    (number,) = [number for number, line in enumerate((SCRIPTS / script).read_text().splitlines(), 1) if mark in line]
    return f"{script}:{number}"


def headers_of(python):
    script = "import sysconfig; print(sysconfig.get_path('include'))"
    return subprocess.check_output([python, "-c", script], text=True).strip()


def test_the_table_of_offsets_agrees_with_the_headers(python, tmp_path):
    headers = headers_of(python)
    subprocess.run(["cc", "-xc", f"-I{ROOT}", f"-I{headers}", f"-I{headers}/internal", SCRIPTS / "layout.in", "-o",
                    tmp_path / "layout"], check=True)
    row = subprocess.check_output([tmp_path / "layout"], text=True).strip()
    assert row in " ".join((ROOT / "agent/python/layouts.c").read_text().split())


def test_every_instruction_has_the_line_that_python_gives_it(python, tmp_path):
    class Text(ctypes.Structure):
        _fields_ = [("bytes", ctypes.c_char_p), ("length", ctypes.c_size_t)]

    subprocess.run(["cc", "-O2", "-shared", "-fPIC", f"-I{ROOT}", ROOT / "agent/python/lines.c", "-o",
                    tmp_path / "lines.so"], check=True)
    line_at = ctypes.CDLL(str(tmp_path / "lines.so")).python_line_at
    codes = subprocess.check_output([python, SCRIPTS / "line_tables.py"]).splitlines()
    assert len(codes) > 200
    for minor, table, first_line, lines in map(json.loads, codes):
        text = Text(bytes.fromhex(table), len(table) // 2)
        assert [line_at(minor, text, first_line, 2 * index) for index in range(len(lines))] == lines


def test_short_calls_from_several_callers_get_their_shares_and_lines(user, python, scripts, build):
    job, done = profile(user, python, scripts / "shares.py", 7, 100)
    errors = pythons.share_errors(job, json.loads(done.stdout))
    assert max(map(abs, errors.values())) <= pythons.SHARE_ERROR_MAX, errors
    assert set(callers(user, job, "alone")) <= {"third", INCOMPLETE, UNKNOWN}

    function = job["functions"][0]
    line = max(function["loops"], key=lambda row: row["time_ns"])
    assert (function["name"], function["module"], function["language"]) == ("shared", "shares.py", "python")
    assert function["source"] == source_of("shares.py", "def shared")
    assert (line["kind"], line["source"]) == ("loop", source_of("shares.py", "the hot line"))
    assert line["time_ns"] > function["time_ns"] / 2
    assert rows(job, "alone")[0]["name"] == ("alone" if build in ("3.9", "3.10") else "Solver.alone")
    assert not [row for row in job["functions"] if row.get("loops") and (row["module"] or "").startswith("python")]


def test_calls_of_a_few_instructions_get_no_caller_that_they_did_not_have(user, python, scripts):
    job, _ = profile(user, python, scripts / "scenes.py", "tiny", 1)
    for side in "left", "right":
        assert inclusive_s(job, side) > 0.1
        assert set(callers(user, job, f"{side}_leaf")) - {INCOMPLETE, UNKNOWN} == {side}


def test_short_calls_into_two_libraries_through_one_line_keep_their_own_callers(user, scripts):
    profile(user, executable(DEBIAN), scripts / "scenes.py", "two_libraries", 2, 100)
    weights = pythons.pairing_weights(user.run("report", "--format", "folded").stdout)
    assert weights["wrong"] < 0.03 * sum(weights.values()) and weights["right"] > 0.2 * sum(weights.values())


def test_a_caller_gets_no_time_from_before_or_after_its_phase(user, python, scripts):
    job, _ = profile(user, python, scripts / "scenes.py", "phases", 1.2)
    assert (inclusive_s(job, "early"), inclusive_s(job, "late")) == pytest.approx((0.9, 0.3), abs=0.1)


def test_generators_coroutines_and_constructors_stand_under_what_drives_them(user, python, scripts):
    job, _ = profile(user, python, scripts / "scenes.py", "kinds", 1.5)
    for name in "by_loop", "by_sum", "construct", "größe_関数", "outer":
        assert 0.2 < inclusive_s(job, name) < 0.4, name
    assert set(callers(user, job, "numbers")) - {INCOMPLETE, UNKNOWN} == {"by_loop", "by_sum"}
    assert set(callers(user, job, "spin")) - {INCOMPLETE, UNKNOWN} == {"numbers", "inner", "__init__", "größe_関数"}


@pytest.mark.parametrize("scene, function", [("threads", "in_thread"), ("fork", "in_child"), ("spawn", "in_child")])
def test_threads_and_children_have_their_own_stacks(user, python, scripts, scene, function):
    job, _ = profile(user, python, scripts / "scenes.py", scene, 0.6)
    assert inclusive_s(job, function) > 0.45
    assert set(callers(user, job, function)) - {INCOMPLETE, UNKNOWN} == {"repeat"}


def test_waiting_for_the_gil_is_waiting(user, python, scripts):
    job, _ = profile(user, python, scripts / "scenes.py", "contend", 3)
    assert {row["category"] for row in rows(job, "(GIL wait)")} == {"pthread"}
    sites = [site for site in job["call_sites"] if site["name"] == "(GIL wait)"]
    assert "spin" in {site["caller"] for site in sites}
    assert {site["category"] for site in sites} == {"pthread"}


def test_attach_names_a_running_script(user, python, scripts):
    script = user.launch(python, scripts / "scenes.py", "until_told", 600)
    assert script.stdout.readline() == "ready\n"
    done = user.run("attach", "--pid", script.pid, "--for", "2s", "--hz", 999)
    finish(script)
    assert re.search(r"spin +scenes\.py", done.stdout), done.stdout + done.stderr


def test_dgemm_stands_beneath_the_line_that_called_it(user, scripts):
    job, _ = profile(user, executable(DEBIAN), scripts / "scenes.py", "matrices", 1.5, hz=99,
                     env={"OPENBLAS_NUM_THREADS": "1"})
    leading, line = job["functions"][0], source_of("scenes.py", "the product")
    assert "dgemm" in leading["name"] and "language" not in leading
    assert inclusive_s(job, line) > 1
    assert set(callers(user, job, line)) == {"multiply"}


def test_an_mpi_call_has_the_users_line(user, scripts):
    job, _ = profile(user, executable(DEBIAN), scripts / "scenes.py", "ranks", 1, launcher=MPIRUN["openmpi"])
    site = max((site for site in job["call_sites"] if site["caller"] == "exchange"), key=lambda site: site["time_ns"])
    assert site["name"].startswith("MPI_") and site["category"] == "mpi"
    assert (site["source"], site["slowest"]["rank"]) == (source_of("scenes.py", "the collective"), 1)
    assert not [site for site in job["call_sites"] if "MPI.cpython" in (site["module"] or "") and site["time_ns"] > 1e8]


def test_a_call_through_pythons_library_has_the_users_line(user, python, scripts):
    job, _ = profile(user, python, scripts / "scenes.py", "writes", 1)
    site = max((site for site in job["call_sites"] if site["name"] == "write"), key=lambda site: site["time_ns"])
    assert (site["caller"], site["source"]) == ("save", source_of("scenes.py", "the writing"))


@pytest.mark.parametrize("scene, expected", [("churn", "called_"), ("endings", "called_briefly"), ("garbage", "spin")])
def test_memory_that_changes_or_holds_garbage_gives_no_wrong_name(user, python, scripts, scene, expected):
    job, _ = profile(user, python, scripts / "hostile.py", scene, 1.5)
    names = {row["name"] for row in job["functions"]}
    assert any(name.startswith(expected) for name in names)
    assert not [name for name in names if "never_" in name]
    assert not [path for path in user.home.rglob("*") if path.is_file() and b"confidential" in path.read_bytes()]
    assert "confidential" not in json.dumps(job)


def assert_native_with_one_line(user, command, reason):
    done = user.execute("perfweir", "run", "--hz", 999, "--", *command)
    (line,) = [line for line in done.stderr.splitlines() if "native stacks alone" in line]
    assert reason in line
    (job,) = user.snapshot()["jobs"]
    assert inclusive_s(job, "_PyEval_EvalFrameDefault") > 0.2
    assert not [row for row in job["functions"] if "language" in row]


def test_an_unknown_version_keeps_native_stacks_and_says_why(user, installed, scripts):
    original = executable(DEBIAN).resolve()
    symbols = subprocess.check_output(["objdump", "-F", "-D", "--disassemble=Py_Version", "-j", ".rodata",
                                       original], text=True)
    at = int(re.search(r"<Py_Version[^>]*> \(File Offset: (\w+)\)", symbols)[1], 16)
    image = bytearray(original.read_bytes())
    image[at + 2] = 99
    future = installed.bin / "python3.99"
    future.write_bytes(image)
    future.chmod(0o755)
    assert_native_with_one_line(user, [future, scripts / "scenes.py", "bare_fork", 0.4], "Python 3.99 is not known")


def test_a_free_threaded_build_keeps_native_stacks_and_says_why(user, scripts, long_form):
    if not long_form:
        pytest.skip("needs a third build")
    command = [executable(pythons.FREE_THREADED), scripts / "scenes.py", "threads", 0.4]
    assert_native_with_one_line(user, command, "free-threaded")


@pytest.mark.skipif(not IS_ROOT, reason="needs two users")
def test_another_users_memory_is_read_only_when_asked(user, installed, scripts):
    script = user.launch(executable(DEBIAN), scripts / "scenes.py", "until_told", 600)
    assert script.stdout.readline() == "ready\n"
    root = User(installed, uid=0)
    try:
        attach = ["attach", "--pid", script.pid, "--for", "1s", "--hz", 999]
        done = root.run(*attach)
        assert "scenes.py" not in done.stdout and "--stacks would take them" in done.stderr
        assert "scenes.py" in root.run(*attach, "--stacks").stdout
    finally:
        root.close()
    finish(script)
