"""Hangs, failures and stack groups of made-up jobs, and the log of findings."""
import json
import re
import time

import pytest
from pytest import approx

from batches import Part
from harness import wait_for
from senders import stop
from simulation import SAMPLE, SECOND
from wire import Connection

RANKS_PER_NODE = 4
WORK = {"frames": ["solve", "main"]}
ALLREDUCE = {"frames": ["solve", "main"], "state": "wait", "call": "MPI_Allreduce", "source": "solver.c:88"}
READ = {"frames": ["load", "main"], "state": "io", "call": "read", "category": "io", "source": "mesh.c:40"}
GPU_WAIT = {"frames": ["step", "main"], "state": "wait", "call": "cudaStreamSynchronize", "category": "gpu"}


def node_of(simulation, rank):
    return simulation.node(f"node{rank // RANKS_PER_NODE}", sample_weight=SAMPLE)


def run(simulation, places, seconds, each_second=lambda: None, silent=()):
    """Each rank goes to its place, and stays."""
    for is_first, times in (True, 1), (False, seconds - 1):
        for rank, place in enumerate(places):
            node = node_of(simulation, rank)
            thread = node.thread(100 + rank, pid=100 + rank, rank=rank)
            if is_first:
                node.process(100 + rank, rank=rank, main=True)
                node.stand(thread, **place)
            if place is not READ:
                node.add(thread, place.get("call", "solve"), SECOND, "app" if place is WORK else "mpi")
        each_second()
        if times:
            simulation.tick(times=times, silent=[simulation.node(name) for name in silent])


def end(simulation, *ends):
    for rank, fields in enumerate(ends):
        node = node_of(simulation, rank)
        node.thread(100 + rank, pid=100 + rank, rank=rank, ended=True)
        node.process(100 + rank, rank=rank, main=True, **{"ended": simulation.now} | fields)
    simulation.tick(SAMPLE)
    for part in list(simulation.parts.values()):
        simulation.end(part)


def findings(simulation, kind, **query):
    return [finding for finding in simulation.job(**query)["findings"] if finding["kind"] == kind]


def test_a_hang_names_the_odd_rank_and_its_start_does_not_move(simulation):
    run(simulation, [WORK] * 64, 200)
    began = simulation.now / SECOND
    places = [READ if rank == 1 else ALLREDUCE for rank in range(64)]
    run(simulation, places, 780)
    for window in "10s", "total":
        first = simulation.job(window=window)["findings"][0]
        assert (first["text"], first["since"], first["saving_ns"]) == (
            "hung for 13.0 min: rank 1 on node0 is in read (mesh.c:40); 63 ranks wait for it in MPI_Allreduce "
            "(solver.c:88)", began, None)
    assert findings(simulation, "stalled", **{"to": 10 * SECOND}) == []
    simulation.command("reload")
    groups = simulation.job(stacks=True)["groups"]
    assert [(group["ranks"], group["threads"], group["state"], group["for_ns"]) for group in groups] == [
        ("1", 1, "io", 779 * SECOND), ("0,2-63", 63, "wait", 779 * SECOND)]
    assert [(frame["name"], frame["source"]) for frame in groups[1]["frames"]] == [
        ("MPI_Allreduce", "solver.c:88"), ("solve", "solver.c:88"), ("main", "")]


@pytest.mark.parametrize("saving_s", [0, 20])
@pytest.mark.parametrize("status, outcome", [({"signal": 15}, "killed"), ({"exit_status": 0}, "ok")])
def test_a_hang_outlasts_the_signal_that_ends_it_and_the_work_that_follows(simulation, saving_s, status, outcome):
    run(simulation, [WORK] * 2, 5)
    run(simulation, [ALLREDUCE, READ], 60)
    told = simulation.now
    if saving_s:
        run(simulation, [WORK] * 2, saving_s)
    end(simulation, *[status | {"ended_by": "scheduler", "told": told}] * 2)
    simulation.command("reload")
    job = simulation.job()
    assert (job["outcome"], job["findings"][0]["text"]) == (
        outcome, "hung for 60.0 s, to the end: rank 1 was in read (mesh.c:40); rank 0 waited for it in "
        "MPI_Allreduce (solver.c:88)")
    assert [group["frames"][0]["name"] for group in simulation.job(stacks=True)["groups"]] == ["read", "MPI_Allreduce"]


@pytest.mark.parametrize("work_s, status", [(0, {"exit_status": 0}), (30, {"signal": 11})])
def test_a_wait_that_came_to_an_end_is_no_hang_of_the_ended_job(simulation, work_s, status):
    run(simulation, [WORK] * 2, 5)
    run(simulation, [ALLREDUCE, READ], 60)
    if work_s:
        run(simulation, [WORK] * 2, work_s)
    end(simulation, status, status)
    assert findings(simulation, "stalled") == []


def test_a_long_serial_phase_is_no_hang_and_neither_is_what_a_silent_node_may_be_doing(simulation):
    run(simulation, [WORK] * 8, 5)
    run(simulation, [ALLREDUCE] * 7 + [WORK], 100)
    assert findings(simulation, "stalled") == []
    run(simulation, [ALLREDUCE] * 4, 100, silent=["node1"])
    assert findings(simulation, "stalled") == []
    assert [group["condition"] for group in simulation.job(stacks=True)["groups"]] == ["silent", "silent", None]


@pytest.mark.parametrize("busy, is_hang", [(990000, False), (None, False), (0, True)])
def test_waiting_for_a_gpu_is_a_hang_only_if_that_is_known_to_be_idle(simulation, busy, is_hang):
    def read():
        if busy is not None:
            node_of(simulation, 0).read("gpu_busy", node_of(simulation, 0).define("devices", 0, {"name": "0"}), busy)
    run(simulation, [WORK], 5)
    run(simulation, [GPU_WAIT], 100, read)
    assert len(findings(simulation, "stalled")) == is_hang


def test_a_monitor_beside_each_rank_is_not_taken_for_the_culprit(simulation):
    run(simulation, [WORK] * 3, 5)
    for rank in range(3):
        node = node_of(simulation, rank)
        node.stand(node.thread(50 + rank, pid=50 + rank, rank=rank), ["watch"], "blocked", "nanosleep", "system")
    run(simulation, [ALLREDUCE, READ, ALLREDUCE], 60)
    assert findings(simulation, "stalled")[0]["text"] == (
        "hung for 60.0 s: rank 1 is in read (mesh.c:40); ranks 0,2 wait for it in MPI_Allreduce (solver.c:88)")
    assert [(group["ranks"], group["frames"][0]["name"]) for group in simulation.job(stacks=True)["groups"]] == [
        ("1", "read"), ("1", "nanosleep"), ("0,2", "MPI_Allreduce")]


def test_a_heartbeat_is_not_taken_for_the_culprit_of_a_job_that_was_hung_when_first_watched(simulation):
    for rank in range(2):
        node = node_of(simulation, rank)
        node.stand(node.thread(50 + rank, pid=100 + rank, rank=rank), ["beat"], "blocked", "nanosleep", "system")
    run(simulation, [ALLREDUCE] * 2, 60)
    assert findings(simulation, "stalled")[0]["text"].endswith("ranks 0-1 are in MPI_Allreduce (solver.c:88)")


def test_of_two_threads_at_locks_the_main_one_comes_first_though_the_other_did_the_work(simulation):
    node = node_of(simulation, 0)
    main, other = (node.thread(tid, pid=100) for tid in (100, 7))
    node.process(100, main=True)
    node.add(main, "solve", SAMPLE)
    node.add(other, "solve", SECOND)
    node.stand(other, **WORK)
    simulation.tick(times=5)
    for thread, source in (main, "a.c:1"), (other, "a.c:2"):
        node.stand(thread, ["solve"], "wait", "pthread_mutex_lock", "pthread", source)
    simulation.tick(times=30)
    assert [group["frames"][0]["source"] for group in simulation.job(stacks=True)["groups"]] == ["a.c:1", "a.c:2"]


def test_a_hang_names_the_worker_that_was_killed_long_before(simulation):
    run(simulation, [WORK] * 2, 5)
    node_of(simulation, 0).process(77, ended=simulation.now, signal=9, ended_by="oom_killer")
    run(simulation, [WORK] * 2, 600)
    run(simulation, [ALLREDUCE, READ], 60)
    assert re.search(r"; it began 10.0 min after process 77 .*was killed by the kernel's OOM killer$",
                     findings(simulation, "stalled")[0]["text"])


def test_the_first_to_fail_is_not_one_that_was_told_to_end_though_its_clock_is_ahead(simulation):
    run(simulation, [WORK] * 8, 5)
    told = {"signal": 15, "ended_by": "launcher", "ended": simulation.now - SECOND, "told": simulation.now - SECOND}
    end(simulation, *[{"exit_status": 3} if rank == 6 else told for rank in range(8)])
    job = simulation.job()
    assert (job["outcome"], job["processes"][0]["rank"], job["findings"][0]["text"]) == (
        "failed", 6, "rank 6 on node1 exited with status 3; it was last seen in solve; 7 more ranks failed after it")


class LiveJob:
    """One rank, which sends its past at once to a real aggregator."""

    def __init__(self, perfweir, ago_s):
        self.part, self.at = Part(sample_weight=SAMPLE), time.time_ns() - ago_s * SECOND
        self.connection = Connection(perfweir.dir / "endpoint", clock=time.time_ns)
        self.stream = self.connection.open("live")

    def go_on(self, place, seconds=None):
        thread = self.part.thread(1, rank=0)
        start, self.at = self.at, self.at + seconds * SECOND if seconds else time.time_ns()
        self.part.stand(thread, **place)
        self.part.add(thread, "solve" if place is WORK else "poll", self.at - start, "app" if place is WORK else "mpi")
        self.stream.batch([self.part.seal()], **{"from": start, "to": self.at})


def test_the_log_has_a_hang_that_nobody_watched_once_across_a_restart(perfweir):
    def stalls():
        return [event for event in perfweir.job()["events"] if event["kind"] == "stalled"]
    options = "--settle", "50ms", "--on-finding", "cat >>heard"
    server = perfweir.serve(*options)
    job = LiveJob(perfweir, ago_s=40)
    job.go_on(WORK, 10)
    began = job.at / SECOND
    job.go_on(ALLREDUCE)
    wait_for(stalls, "the hang's beginning")
    stop(server)
    job.connection.close()

    server = perfweir.serve(*options)
    job.connection = Connection(perfweir.dir / "endpoint", clock=time.time_ns)
    job.stream, job.part = job.connection.open("again"), Part(sample_weight=SAMPLE)
    job.go_on(WORK)
    wait_for(lambda: len(stalls()) > 1, "its end")
    job.connection.close()
    stop(server)
    first, last = stalls()
    assert (first["event"], last["event"], last["from"]) == ("begin", "end", first["from"])
    assert first["from"] == approx(began, abs=0.5) and last["to"] == approx(job.at / SECOND, abs=5)
    heard = map(json.loads, (perfweir.home / "heard").read_text().splitlines())
    assert [event for event in heard if event["kind"] == "stalled"] == [first, last]
    log = perfweir.run("report", env={"COLUMNS": "200"}).stdout.partition(" LOG")[2]
    assert time.strftime("%T", time.localtime(first["from"])) + " over after " in log and "MPI_Allreduce" in log
    assert "finding_end" in perfweir.run("report", "--format", "csv").stdout


def test_a_full_log_loses_the_oldest_of_its_commonest_kind(simulation):
    def log(kind, number):
        for name, to in ("begin", None), ("end", number + 1):
            simulation.command("log", event={"event": name, "job": "job", "kind": kind, "id": f"{kind}-0",
                                             "from": number, "to": to})
    run(simulation, [WORK], 1)
    log("stalled", 0)
    for number in range(1, 300):
        log("waiting", number)
    simulation.command("reload")
    job = simulation.job()
    assert [event["from"] for event in job["events"][::2]] == [0, *range(201, 300)]
    assert job["omitted"]["events"] == 400
