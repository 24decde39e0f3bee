"""Real jobs that hang, crash or leak, or only look as if they did. A hang takes 10 s to be one, so all run at once."""
import json
import re
import signal
from types import SimpleNamespace

import pytest
from pytest import approx

import troubles
from harness import ROOT
from sampling import MPIRUN, User, finish
from troubles import await_hang, await_job, culprits, finding, in_the_past, line, stacks

pytestmark = pytest.mark.alone  # their ranks spin

RUN = "perfweir", "run", "--events=none"
HANGS = {
    "mismatch": f"rank 0 is in MPI_Recv ({line('receive')}); rank 1 waits for it in MPI_Barrier ({line('barrier')})",
    "pipe": f"rank 1 is in read ({line('read')}); rank 0 waits for it in MPI_Barrier ({line('barrier')})",
    "locks": f"rank 1 is in pthread_mutex_lock ({line('forwards')}), and another of its threads in pthread_mutex_lock "
             f"({line('backwards')}); rank 0 waits for it in MPI_Barrier ({line('barrier')})",
    "stop": f"rank 1 is stopped by a signal in raise ({line('stop')}); rank 0 waits for it in MPI_Barrier "
            f"({line('barrier')})",
}
NO_HANGS = "checkpoint", "serial", "reduce"

PACES = ROOT / "tests/helpers/python/paces.py"
LIGHT = "tick", "nap", "event_loop", "pool", "threads", "crowd"
PROCESS = r"process \d+ \(python3\)"
LIGHT_HANGS = {
    "python_locks": rf"thread \d+ of {PROCESS} and 1 more thread are in \w+ \({line('second', PACES)}\)",
    "heartbeat": rf"{PROCESS} is in read \({line('read', PACES)}\)",
    "long_sleep": rf"{PROCESS} is in \w+ \({line('hour', PACES)}\)",
}

LOST_WORKER = """import multiprocessing, os, time
def task(number):
    while time.process_time() < 0.3 or time.time() < began + 2.5:
        pass
    if number == 0:
        print(time.time(), os.getpid(), flush=True)
        os.kill(os.getpid(), 9)
began = time.time()
with multiprocessing.Pool(2) as pool:
    pool.map(task, range(2), 1)
"""

# By the clock, so that the rate holds on a busy machine. The second takes as much at once, and then keeps it.
LEAK_PER_S = 20e6
LEAK = f"""import mmap, os, resource, sys, time
resource.setrlimit(resource.RLIMIT_DATA, (1400 * 10**6,) * 2)
kept, began = [], time.time()
while not os.path.exists("over"):
    while len(kept) < min((time.time() - began) * {LEAK_PER_S} / 2**20 * int(sys.argv[1]), int(sys.argv[2])):
        kept.append(b"x" * 2**20)
    time.sleep(0.05)
"""


@pytest.fixture(scope="module")
def jobs(installed):
    """Each job as it was while it ran, and once it had been killed or had ended."""
    user = User(installed)
    try:
        program = troubles.build(installed)
        runs = {name: user.launch(*MPIRUN["openmpi"], *RUN, "--dir", name, "--", program, name,
                                  *["saves"] * (name == "pipe")) for name in [*HANGS, *NO_HANGS]}
        scripts = {"lost": [LOST_WORKER], "leak": [LEAK, 1, 1200], "phase": [LEAK, 4, 200]}
        for name, (script, *arguments) in scripts.items():
            runs[name] = user.launch(*RUN, "--dir", name, "--", "python3", user.write(f"{name}.py", script), *arguments)
        paces = user.write(PACES.name, PACES.read_text())
        for name in *LIGHT, *LIGHT_HANGS:
            runs[name] = user.launch(*RUN, "--dir", name, "--", "python3", paces, name)
        seen = {name: SimpleNamespace(user=user) for name in runs}
        for name in *HANGS, *NO_HANGS, *LIGHT, *LIGHT_HANGS, "lost":
            seen[name].said = [float(word) for word in runs[name].stdout.readline().split()]
        for name in *HANGS, *LIGHT_HANGS, "lost":
            seen[name].live = await_hang(user, "--dir", name)
            seen[name].stacks = stacks(user, "--dir", name)
        for name in *NO_HANGS, *LIGHT:
            seen[name].live = await_job(user, lambda job: job["window"]["to"] > seen[name].said[0] + 13, "--dir", name)
        seen["leak"].live = await_job(user, lambda job: finding(job, "memory"), "--dir", "leak")
        seen["phase"].live = user.job("--dir", "phase")
        for name in HANGS:
            await_job(user, lambda job: "stalled" in [event["kind"] for event in job["events"]], "--dir", name)
        for name in *HANGS, *LIGHT_HANGS, "lost", "leak":
            runs[name].terminate()
        runs["leak"].wait()
        user.write("over", "")
        runs["nap"].send_signal(signal.SIGUSR1)
        for name, run in runs.items():
            finish(run, 0 if name in (*NO_HANGS, *LIGHT, "phase") else None)
            seen[name].ended = await_job(user, lambda job: job["state"] == "ended", "--dir", name)
        yield seen
    finally:
        user.close()


@pytest.mark.parametrize("name", HANGS)
def test_a_hang_is_the_headline_with_its_ranks_and_lines_and_stays_so_once_the_job_is_killed(jobs, name):
    job = jobs[name]
    live, ended = job.live["findings"][0], job.ended["findings"][0]
    assert (job.live["outcome"], culprits(live)) == (None, HANGS[name])
    assert (job.ended["outcome"], culprits(ended)) == ("killed", in_the_past(HANGS[name]))
    assert live["since"] == ended["since"] == approx(job.said[0], abs=2)
    assert "fails on stalled" in job.user.run("report", "--dir", name, "--fail-on", "stalled", status=1).stderr
    assert [(event["event"], event["from"]) for event in job.ended["events"] if event["kind"] == "stalled"][0] == (
        "begin", live["since"])
    assert [each["kind"] for each in job.ended["findings"] if not each["cause"]][:2] == ["stalled", "failed"]


def test_stacks_has_the_odd_rank_first_and_no_frame_of_the_runtime(jobs):
    job = jobs["pipe"]
    for answer in job.stacks, stacks(job.user, "--dir", "pipe"):  # though both ranks worked after SIGTERM
        assert answer["schema"] == 1
        assert [(group["ranks"], group["threads"], group["state"], [frame["name"] for frame in group["frames"]])
                for group in answer["groups"]] == [("1", 1, "blocked", ["read", "dead_pipe", "main"]),
                                                   ("0", 1, "wait", ["MPI_Barrier", "main"])]
        assert answer["groups"][0]["frames"][1]["source"] == line("read")
        assert [answer["at"] - group["for_ns"] / 1e9 for group in answer["groups"]] == approx(2 * job.said, abs=2)
    text = job.user.run("stacks", "--dir", "pipe", "--rank", 1).stdout
    assert f"dead_pipe  {line('read')}" in text and "MPI_Barrier" not in text and "killed" in text


def test_stacks_marks_a_rank_that_is_stopped(jobs):
    assert [(group["ranks"], group["condition"]) for group in jobs["stop"].stacks["groups"]] == [
        ("1", "stopped"), ("0", None)]


@pytest.mark.parametrize("name", [*NO_HANGS, *LIGHT])
def test_a_rank_that_keeps_the_other_waiting_for_long_or_a_program_that_mostly_sleeps_is_no_hang(jobs, name):
    job = jobs[name]
    assert (finding(job.live, "stalled"), finding(job.ended, "stalled"), job.ended["outcome"]) == (None, None, "ok")
    assert "stalled" not in [event["kind"] for event in job.ended["events"]]


def test_a_pool_that_ends_in_order_leaves_nothing_running(jobs):
    assert [row for row in jobs["pool"].ended["processes"] if "left_running" in row] == []


@pytest.mark.parametrize("name", LIGHT_HANGS)
def test_a_python_program_that_hangs_is_named_by_the_thread_and_line_that_hold_it_up(jobs, name):
    hang = jobs[name].live["findings"][0]
    assert re.fullmatch(LIGHT_HANGS[name], culprits(hang))
    assert hang["since"] == approx(jobs[name].said[0], abs=2)


def test_a_pool_that_has_lost_a_worker_hangs_from_then_on_and_its_process_is_named(jobs):
    job = jobs["lost"]
    (main,) = [process for process in job.ended["processes"] if process["main"]]
    (lost,) = [process for process in job.ended["processes"] if process["pid"] == job.said[1]]
    for hang, verb in (job.live["findings"][0], "is"), (job.ended["findings"][0], "was"):
        assert culprits(hang).startswith(f"process {main['pid']} (python3) {verb} in ")
        assert "(lost.py:10)" in culprits(hang).split(";")[0]
        assert hang["since"] == approx(job.said[0], abs=2)
        if lost["signal"]:  # Linux 6.15 tells
            assert hang["text"].endswith(f"it began when process {lost['pid']} (python3) was killed by SIGKILL")
    assert "Pool.map" in [frame["name"] for frame in job.stacks["groups"][0]["frames"]]
    assert (job.ended["outcome"], main["signal"], main["ended_by"]) == ("killed", signal.SIGTERM, "other")


def test_a_leak_has_its_rate_and_its_limit_and_memory_that_has_levelled_off_is_none(jobs):
    for job in jobs["leak"].live, jobs["leak"].ended:
        (process,) = job["processes"]
        words = finding(job, "memory")["text"].split()
        assert words[:6] == ["the", "memory", "of", "process", str(process["pid"]), "(python3)"]
        assert (float(words[8]) * 1e6, words[9:12]) == (approx(LEAK_PER_S, rel=0.15), ["MB", "a", "second:"])
        assert "its 'ulimit -d' of 1.40 GB in" in " ".join(words)
        assert (float(words[-2]), words[-1]) == (approx(process["room_bytes"] / LEAK_PER_S, rel=0.2), "s")
        sizes = [step["resident_bytes"] for step in job["history"] if step.get("resident_bytes")]
        assert sizes[-1] > sizes[0] + 50e6
    assert finding(jobs["phase"].live, "memory") is finding(jobs["phase"].ended, "memory") is None
    assert jobs["phase"].ended["processes"][0]["peak_resident_bytes"] == approx(200 * 2**20 + 10e6, abs=10e6)


def test_ranks_that_are_never_seen_outside_one_call_hang_unless_they_repeat_it(user, installed):
    program = installed.compile("broadcasts", "broadcasts.c", "-O2", compiler="mpicc.mpich")
    runs = {span: user.launch(*MPIRUN["mpich"], *RUN, "--dir", span, "--", program, span)
            for span in ("forever", "polled", "awhile")}
    began = {span: int(run.stdout.readline()) for span, run in runs.items()}
    assert await_hang(user, "--dir", "awhile")["findings"][0]["since"] == approx(began["awhile"] + 5, abs=2.5)
    for span in "forever", "polled":
        until = began[span] + 14
        job = await_job(user, lambda job: job["window"]["to"] > until, "--dir", span)
        assert (finding(job, "stalled"), [event for event in job["events"] if event["kind"] == "stalled"]) == (None, [])
    for run in runs.values():
        run.terminate()
        finish(run, None)


SLOW_NETWORK = ("unshare", "-c", "--keep-caps", "--net", "sh", "-ec",
                'PATH=$PATH:/usr/sbin; ip link set lo up mtu 1500; '
                'tc qdisc add dev lo root tbf rate 5mbit burst 16k latency 20ms; exec "$@"', "sh")


def test_one_message_that_takes_long_on_a_slow_network_is_no_hang(user, installed):
    if user.execute(*SLOW_NETWORK, "true", status=None).returncode:
        pytest.skip("needs a network namespace with a token bucket")
    program = installed.compile("broadcasts", "broadcasts.c", "-O2", compiler="mpicc.mpich")
    over_tcp = "-genv", "UCX_TLS", "self,tcp", "-genv", "MPIR_CVAR_NOLOCAL", 1
    user.execute(*SLOW_NETWORK, *RUN, "--", "mpirun.mpich", "-hosts", "127.0.0.1", *over_tcp, "-n", 2, program, "once")
    job = user.job()
    assert job["window"]["to"] - job["started"] > 13
    assert [event for event in job["events"] if event["kind"] == "stalled"] == []


def test_mpichs_launcher_does_not_kill_the_wrapper_before_it_has_told_of_the_crash(user, installed):
    user.execute(*MPIRUN["mpich"], *RUN, "--", troubles.build(installed, "mpich"), "crash", status=None)
    job = await_job(user, lambda job: job["state"] == "ended")
    assert job["findings"][0]["text"].startswith("rank 1 was killed by SIGSEGV; it was last seen in crash")


def test_the_rank_that_crashes_is_named_before_those_that_the_launcher_ends(user, installed):
    said = user.execute(*MPIRUN["openmpi"], *RUN, "--", troubles.build(installed), "crash", status=139).stderr
    job = await_job(user, lambda job: job["state"] == "ended")
    assert job["outcome"] == "killed" and "rank 1 was killed by SIGSEGV" in said
    assert job["findings"][0]["text"].startswith("rank 1 was killed by SIGSEGV; it was last seen in crash")
    assert [(row["rank"], row["signal"], row.get("ended_by")) for row in job["processes"]] == [
        (1, signal.SIGSEGV, None), (0, signal.SIGTERM, "launcher")]
    assert "crash" in [frame["name"] for frame in stacks(user, "--rank", 1)["groups"][0]["frames"]]
    assert [event["event"] for event in job["events"] if event["kind"] == "failed"] == ["begin"]
    (listed,) = json.loads(user.run("jobs", "--format", "json").stdout)["jobs"]
    assert listed["outcome"] == "killed" and " killed " in user.run("jobs").stdout
