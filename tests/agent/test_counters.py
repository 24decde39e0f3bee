"""Event counters, with the kernel's software events. Those of a processor are in test_virtual_machine.py."""
import os

import pytest
from pytest import approx

from harness import causes, named
from sampling import MPIRUN, CPUS, finish, needs_two_cpus, nudge, seconds_in, workers


def test_named_events_go_to_the_function_and_thread_that_caused_them(user, installed):
    job = user.profile(installed.actor, "work=0.05", "touch=10000", options=("--hz=999", "--events=minor-faults/50"))
    assert named(job["functions"], "touch_pages")["counters"]["minor-faults"] == approx(10000, abs=200)
    assert workers(job)[0]["counters"]["minor-faults"] == approx(10100, abs=300)


def test_an_event_that_the_machine_lacks_is_named_and_the_rest_is_measured(user, installed):
    if os.path.exists("/sys/bus/event_source/devices/cpu"):
        pytest.skip("this machine has hardware counters")
    said = user.run("run", "--events=cycles,minor-faults", "--", installed.actor, "work=0.1").stderr
    assert "cannot count cycles;" in said
    assert seconds_in(user.job(), "work") > 0.05


@pytest.mark.parametrize("events", ["cycle", "cycles,cycles", "cycles/0", "cycles/1x", "r", "rxyz", ",cycles"])
def test_a_wrong_event_is_a_usage_error(user, events):
    assert "raw code such as r01c2" in user.run("run", "--events", events, "--", "true", status=2).stderr


def test_a_threads_total_is_exact_however_long_the_period(user, installed):
    job = user.profile(installed.actor, "touch=3000", options=["--events=minor-faults/1000000"])
    assert 3000 < job["summary"]["counters"]["minor-faults"] < 3500


def test_a_thread_that_turns_busy_later_is_counted_from_then_on_and_says_for_how_long(user, installed):
    run = user.launch("perfweir", "run", "--events=minor-faults/50", "--", installed.actor, "relay=1", "pause",
                      "work=0.3", "pause", "touch=5000", "work=0.2")
    user.live_job(lambda job: job["state"] == "live")
    nudge(run)
    user.live_job(lambda job: seconds_in(job, "work") > 0.25)
    finish(run)
    (thread,) = [thread for thread in user.job()["threads"] if thread["tid"] != thread["pid"]]
    assert thread["counters"]["minor-faults"] == approx(5000, abs=20)
    assert thread["counters"]["counted_ns"] >= 0.2e9


def test_a_loop_gets_its_cpi(user, installed):
    """The virtual machine's programs are built without loops, so a mock stands in for the processor's counters."""
    mock = installed.compile("libmock_counters.so", "mock_counters.c", "-shared", "-fPIC")
    env = {"LD_PRELOAD": str(mock), "ASAN_OPTIONS": user.env["ASAN_OPTIONS"] + ":verify_asan_link_order=0"}
    run = user.launch("perfweir", "run", "--hz=499", "--", installed.actor, "work=0.03", "pause", "work=0.6", env=env)
    user.live_job(lambda job: any(row["name"] == "work" and row.get("loops") for row in job["functions"]))
    finish(run)
    loop = max(named(user.job()["functions"], "work")["loops"], key=lambda loop: loop["time_ns"])
    assert loop["metrics"]["cpi"] == approx(1, rel=0.02)
    assert loop["counters"]["counted_ns"] >= 0.8 * loop["time_ns"]


@needs_two_cpus
def test_counters_never_take_the_descriptors_that_a_later_ranks_clock_needs(user, installed):
    """Each rank's connection and two clocks fit in the limit, but not its counters as well."""
    ranks, limit = 40, 200
    rank = user.write("rank", f"""ulimit -n {limit}
        exec taskset -c {CPUS[0]},{CPUS[1]} perfweir run --hz=999 --events=minor-faults,major-faults -- \\
            sh -c 'echo ready; read -r line <gate; exec {installed.actor} work=0.02'""")
    os.mkfifo(user.home / "gate")
    with open(user.home / "gate", "r+b", buffering=0) as gate:
        launch = user.launch(*MPIRUN["openmpi"][:-1], ranks, "sh", rank)
        assert [launch.stdout.readline() for _ in range(ranks)] == ["ready\n"] * ranks
        gate.write(b"\n" * ranks)
        assert "cannot sample" not in finish(launch).stderr
    snapshot = user.snapshot()
    assert named(snapshot["jobs"][0]["functions"], "work")["threads"] == ranks
    assert any("counters were closed to make room" in cause for cause in causes(snapshot))


def test_one_jobs_counters_make_room_for_the_clocks_of_another(user, installed):
    """The first job's counters fit in the limit, and so do the clocks of both jobs, but not all of them together."""
    def start(job, threads):
        program = user.launch("taskset", "-c", CPUS[0], installed.actor, f"threads={threads - 1}", "say=ready", "pause",
                              env={"SLURM_JOB_ID": job})
        assert [program.stdout.readline() for _ in range(threads)] == ["ready\n"] * threads
        return program

    user.serve()
    programs = [start("7", 1) for _ in range(18)] + [start("8", 130)]
    agent = user.launch("prlimit", "--nofile=200", "perfweir", "agent", "--events=minor-faults,major-faults",
                        *(f"--pid={program.pid}" for program in programs))
    assert "attached" in agent.stderr.readline()
    for program in programs:
        finish(program)
    assert "cannot sample" not in finish(agent).stderr
    assert any("counters were closed to make room" in cause for cause in causes(user.snapshot()))
