"""Programs behind a setuid or unreadable starter, as Singularity's is. The kernel lets nobody sample such a file."""
import os
import shutil

import pytest
from pytest import approx

from harness import causes, named
from machine import Machine, Resident
from sampling import IS_ROOT, NOBODY, finish, seconds_in

HZ = 499


def make_starter(user, installed, kind):
    """A copy of the actor that only this user can reach."""
    user.home.chmod(0o700)
    path = user.home / "starter"
    shutil.copy(installed.actor, path)
    if kind == "unreadable":
        path.chmod(0o711 if IS_ROOT else 0o111)
    elif not IS_ROOT or os.statvfs(path).f_flag & os.ST_NOSUID:
        pytest.skip("needs root and a file system that honours setuid")
    else:
        os.chown(path, NOBODY - 1, NOBODY - 1)
        path.chmod(0o4755)
    return path


def refused_seconds(snapshot):
    ((cause, count),) = causes(snapshot).items()
    assert "setuid or unreadable" in cause
    return count / HZ


def profile_behind(user, *starter, program):
    """The program works once it has been seen."""
    run = user.launch("perfweir", "run", f"--hz={HZ}", "--", *starter, f"exec={program}", "pause", "threads=1",
                      "work=0.3")
    user.live_job(lambda job: any(thread["name"] == program.name for thread in job["threads"]))
    assert "setuid or unreadable" in finish(run).stderr
    snapshot = user.snapshot()
    (job,) = snapshot["jobs"]
    assert seconds_in(job, "work") == approx(0.6, abs=0.06)
    assert named(job["functions"], "work")["module"] == program.name
    assert not job["summary"]["cpu_time_only"]
    return snapshot


@pytest.mark.parametrize("kind", ["unreadable", "setuid"])
@pytest.mark.parametrize("way", [[], ["child"], ["child", "child"]], ids=["itself", "child", "grandchild"])
def test_the_program_is_sampled_and_the_starters_time_is_in_the_ledger(user, installed, kind, way):
    snapshot = profile_behind(user, make_starter(user, installed, kind), "work=0.2", "drop", *way,
                              program=installed.actor)
    assert seconds_in(snapshot["jobs"][0], "(unsampled)") == approx(0.2, abs=0.06)
    assert refused_seconds(snapshot) == approx(0.2, abs=0.06)


def test_a_script_can_call_the_starter(user, installed):
    starter = make_starter(user, installed, "unreadable")
    profile_behind(user, "sh", "-c", '"$@"; exit', "script", starter, "child", program=installed.actor)


def test_a_starter_that_procfs_hides_is_looked_behind(installed):
    machine = Machine("mount", "-o", "remount,hidepid=2", "/proc")
    user = Resident(machine, installed)
    try:
        profile_behind(user, make_starter(user, installed, "unreadable"), "child", program=installed.actor)
    finally:
        user.close()
        machine.close()


def test_a_program_that_is_unreadable_itself_keeps_its_thread_times(user, installed):
    run = user.launch("perfweir", "run", f"--hz={HZ}", "--", make_starter(user, installed, "unreadable"), "threads=1",
                      "work=0.3", "pause")
    user.live_job(lambda job: seconds_in(job, "(unsampled)") > 0.55)
    finish(run)
    snapshot = user.snapshot()
    (job,) = snapshot["jobs"]
    assert [(row["name"], row["cpu_ns"]) for row in job["threads"]] == [("starter", approx(0.3e9, abs=0.06e9))] * 2
    assert refused_seconds(snapshot) == approx(0.6, abs=0.08)
    assert job["summary"]["cpu_time_only"]
