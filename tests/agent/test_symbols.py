"""The names that sampled code gets."""
import shutil
import subprocess

import pytest
from pytest import approx

from harness import named
from sampling import IS_ROOT, finish, seconds_in

TEMPLATE = "void solver::relax<double>(double)"


def binutils(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def nameless(library, installed):
    """What the plug-in's hidden function is called once its symbol is gone."""
    (line,) = [line for line in binutils("nm", installed.plugin).splitlines() if "hidden_work" in line]
    return f"{library.name}+{int(line.split()[0], 16):#x}"


def test_a_loaded_librarys_functions_are_named_and_demangled(user, installed):
    job = user.profile(installed.actor, f"load={installed.plugin}", "call=0.2")
    assert {(row["name"], row["module"]) for row in job["functions"][:2]} == {
        (TEMPLATE, "libplugin.so"), ("hidden_work", "libplugin.so")}


def test_a_nameless_function_is_one_site_and_not_its_neighbours(user, installed):
    library = user.home / "libstripped.so"
    binutils("strip", "-o", library, installed.plugin)
    job = user.profile(installed.actor, f"load={library}", "call=0.2")
    assert seconds_in(job, nameless(library, installed)) == approx(0.1, rel=0.25)
    assert seconds_in(job, TEMPLATE) == approx(0.1, rel=0.25)


@pytest.mark.parametrize("is_same_build", [True, False])
def test_a_debug_file_names_functions_if_it_is_of_the_same_build(user, installed, is_same_build):
    library, debug = user.home / "libsplit.so", user.home / "libsplit.debug"
    other = installed.compile("libother.so", "plugin.cc", "-shared", "-fPIC", "-Wl,--build-id=0x1234", compiler="c++")
    binutils("objcopy", "--only-keep-debug", installed.plugin if is_same_build else other, debug)
    binutils("objcopy", "--strip-all", f"--add-gnu-debuglink={debug}", installed.plugin, library)
    job = user.profile(installed.actor, f"load={library}", "call=0.2")
    assert seconds_in(job, "hidden_work" if is_same_build else nameless(library, installed)) > 0.05


def test_a_library_that_takes_anothers_addresses_keeps_its_own_time(user, installed):
    second = shutil.copy(installed.plugin, user.home / "libsecond.so")
    job = user.profile(installed.actor, f"load={installed.plugin}", "call=0.1", f"load={second}", "call=0.3")
    times = {row["module"]: row["time_ns"] for row in job["functions"] if row["name"] == TEMPLATE}
    assert times == approx({"libplugin.so": 0.05e9, "libsecond.so": 0.15e9}, rel=0.3)


def test_names_follow_an_exec(user, installed):
    fixed = installed.compile("fixed", "actor.c", "-no-pie")
    job = user.profile(installed.actor, "work=0.1", f"exec={fixed}", "work=0.2")
    times = {row["module"]: row["time_ns"] for row in job["functions"] if row["name"] == "work"}
    assert times == approx({"actor": 0.1e9, "fixed": 0.2e9}, rel=0.25)


def test_names_survive_files_that_are_deleted_while_they_run(user, installed):
    program, library = (shutil.copy(path, user.home) for path in (installed.actor, installed.plugin))
    run = user.launch("perfweir", "run", "--hz=999", "--", program, f"delete={program}", f"load={library}", "work=0.05",
                      "pause", f"delete={library}", "call=0.2")
    user.live_job(lambda job: seconds_in(job, "work"))
    finish(run)
    assert named(user.job()["functions"], "hidden_work")["module"] == "libplugin.so"


@pytest.mark.skipif(not IS_ROOT, reason="needs to make namespaces")
def test_files_are_read_as_a_container_sees_them(user, installed):
    """Outside, another file has the library's path, and the debug file that its build id names is not there."""
    (user.home / "lib").mkdir()
    shutil.copy(installed.actor, user.home / "lib/libplugin.so")
    build_id = binutils("readelf", "-n", installed.plugin).split("Build ID: ")[1].split()[0]
    script = f"""mount -t tmpfs none lib && strip -o lib/libplugin.so {installed.plugin} &&
                 mount -t tmpfs none /usr/lib/debug && cd /usr/lib/debug && mkdir -p .build-id/{build_id[:2]} &&
                 cp {installed.plugin} .build-id/{build_id[:2]}/{build_id[2:]}.debug && cd &&
                 exec {installed.actor} load=$HOME/lib/libplugin.so call=0.2 pause"""
    run = user.launch("perfweir", "run", "--hz=999", "--", "unshare", "--map-root-user", "--mount", "sh", "-c", script)
    user.live_job(lambda job: job["summary"]["cpu_ns"] > 0.18e9)
    finish(run)
    assert seconds_in(user.job(), "hidden_work") > 0.05
