"""`perfweir agent PATH...` against a real aggregator."""
import gzip
import json
import os
import pty
import subprocess
import time
from collections import Counter
from pathlib import Path

import pytest

from dispatch_files import HEADER, random_table, row, rows, totals
from file_agents import append, await_dispatches, dispatches, stop
from harness import PATIENCE_S, named, wait_for


def spread_over_time(count, seconds):
    """Rows that --pace takes this long over."""
    return HEADER + "".join(row(index, f"k{index % 50}", start=index * int(seconds * 1e9) // count)
                            for index in range(count))


def test_several_agents_give_exactly_the_totals_of_report(perfweir):
    paths = [perfweir.write(f"rank{rank}.csv", random_table(rank, 8000, kernels=2000)) for rank in range(3)]
    perfweir.serve()
    agents = [perfweir.start("agent", path) for path in paths[:2]]
    perfweir.run("agent", "-", input=paths[2].read_text())
    assert [agent.wait(PATIENCE_S) for agent in agents] == [0, 0]
    assert dispatches(perfweir) == 24000
    assert totals(perfweir.job()) == totals(perfweir.job(*paths))


def test_a_trace_whose_names_fill_several_batches_keeps_every_kernel(perfweir):
    names = ["k"] * 1000 + [f"k{number % 500}" + "x" * 3000 for number in range(700)]
    path = perfweir.write("trace.csv", "Index,KernelName,gpu-id,BeginNs,EndNs\n" + "".join(
        f"{index},{name},0,100,110\n" for index, name in enumerate(names)))
    perfweir.serve()
    perfweir.run("agent", path)
    assert {kernel["name"]: kernel["calls"] for kernel in perfweir.job()["kernels"]} == Counter(names)


def test_a_file_counts_once_however_often_it_is_sent(perfweir):
    path = perfweir.write("a.csv", HEADER + rows(3) + "malformed\n")
    perfweir.serve()
    perfweir.run("agent", path, status=3)
    assert "sent before" in perfweir.run("agent", "a.csv").stderr
    append(path, rows(2))
    assert perfweir.run("agent", path).stderr == ""
    assert (dispatches(perfweir), perfweir.snapshot()["ledger"]["rejected"]) == (5, 1)

    perfweir.run("agent", "--again", path, status=3)
    perfweir.run("agent", path)
    assert dispatches(perfweir) == 10
    path.write_text(HEADER + rows(7, kernel="other"))
    assert "new file" in perfweir.run("agent", path).stderr
    assert dispatches(perfweir) == 17


def test_a_dispatch_that_spans_two_sendings_counts_once(perfweir):
    path = perfweir.write("a.csv", "Dispatch_ID,Kernel_Name,Counter_Name,Counter_Value\n1,k,SQ_A,1\n2,k,SQ_A,1\n")
    perfweir.serve()
    for more in ("2,k,SQ_B,5\n", "1,k,SQ_B,5\n3,k,SQ_A,1\n", ""):
        perfweir.run("agent", path)
        append(path, more)
    (kernel,) = perfweir.job()["kernels"]
    assert (kernel["calls"], kernel["counters"]) == (3, {"SQ_A": 3, "SQ_B": 10})


def test_a_better_file_that_comes_later_does_not_count_the_dispatches_again(perfweir):
    perfweir.write("run/pmc_perf_0.csv", "Index,KernelName,SQ_A\n0,k,1\n")
    perfweir.serve()
    perfweir.run("agent", "run")
    perfweir.write("run/pmc_perf.csv", "Index,KernelName,SQ_A,SQ_B\n0,k,1,2\n")
    perfweir.run("agent", "run")
    (kernel,) = perfweir.job()["kernels"]
    assert (kernel["calls"], kernel["counters"]) == (1, {"SQ_A": 1, "SQ_B": 2})


@pytest.mark.parametrize("victim", ["agent", "aggregator"])
def test_a_kill_in_the_middle_of_a_file_leaves_the_totals_exact(perfweir, victim):
    path = perfweir.write("a.csv", spread_over_time(5000, 2))
    server = perfweir.serve()
    agent = perfweir.start("agent", "--pace", path)
    wait_for(lambda: dispatches(perfweir), "the first batch")
    killed = agent if victim == "agent" else server
    killed.kill()
    killed.wait()
    if victim == "agent":
        perfweir.run("agent", path)
    else:
        perfweir.serve()
        assert agent.wait(PATIENCE_S) == 0, agent.log.read_text()
    assert totals(perfweir.job()) == totals(perfweir.job(path))


def test_pace_takes_the_recorded_time(perfweir):
    path = perfweir.write("a.csv", HEADER + row(start=0) + row(start=10 ** 9) + row(start=10 ** 13))
    perfweir.serve()
    started = time.monotonic()
    agent = perfweir.start("agent", "--pace", path)
    await_dispatches(perfweir, 2)
    assert time.monotonic() - started >= 1 and agent.poll() is None


def test_records_from_a_pipe_arrive_while_it_is_open(perfweir):
    perfweir.serve()
    agent = perfweir.start("agent", "-", stdin=subprocess.PIPE)
    for count in (1, 2):
        agent.stdin.write('dispatch[0], gpu-id(2), kernel-name("k")\n  SQ_WAVES (16)\n')
        agent.stdin.flush()
        await_dispatches(perfweir, count)
    agent.stdin.write("  SQ_LATE (1)")
    agent.stdin.close()
    assert agent.wait(PATIENCE_S) == 0
    assert totals(perfweir.job())["kernels"]["k"] == [2, None, None, None, {"SQ_WAVES": 32, "SQ_LATE": 1}]


def test_following_waits_for_files_torn_lines_and_holes(perfweir):
    perfweir.serve()
    agent = perfweir.start("agent", "--follow", "out")
    wait_for(lambda: "waiting for it" in agent.log.read_text(), "the agent to miss the directory")
    path = perfweir.write("out/deep/a.csv", HEADER + row() + row()[:-2])
    await_dispatches(perfweir, 1)
    append(path, row()[-2:] + "\0" * len(row()) + row())
    await_dispatches(perfweir, 2)
    with path.open("r+") as file:
        file.seek(len(HEADER + 2 * row()))
        file.write(row())
    await_dispatches(perfweir, 4)
    stop(agent)
    assert totals(perfweir.job()) == totals(perfweir.job(path))


def test_followed_rows_show_in_tail_and_then_leave_its_window(perfweir):
    perfweir.serve("--windows", "3s")
    path = perfweir.write("a.csv", HEADER + row())
    perfweir.start("agent", "--follow", path)
    await_dispatches(perfweir, 1)
    tail = perfweir.start("tail", "--format", "json", "--window", "3s", "--interval", "100ms", stdout=subprocess.PIPE)

    def shown():
        return [kernel["name"] for kernel in json.loads(tail.stdout.readline())["jobs"][0]["kernels"]]

    shown()
    append(path, row(kernel="new"))
    wait_for(lambda: "new" in shown(), "the row to show")
    wait_for(lambda: not shown(), "the rows to leave")
    assert dispatches(perfweir) == 2


def test_following_reads_a_growing_gzip_file(perfweir):
    packed = gzip.compress(random_table(8, 2000).encode())
    path = perfweir.write("a.csv.gz", packed[:len(packed) // 2])
    perfweir.serve()
    agent = perfweir.start("agent", "--follow", path)
    wait_for(lambda: dispatches(perfweir), "the first half")
    with path.open("ab") as file:
        file.write(packed[len(packed) // 2:])
    await_dispatches(perfweir, 2000)
    stop(agent)
    assert totals(perfweir.job()) == totals(perfweir.job(path))


def test_following_tells_a_replaced_file_from_a_longer_one(perfweir):
    path = perfweir.write("out/a.csv", HEADER + rows(3))
    perfweir.serve()
    agent = perfweir.start("agent", "--follow", "out")
    await_dispatches(perfweir, 3)
    perfweir.write("out/a.csv.tmp", HEADER + rows(4)).rename(path)
    await_dispatches(perfweir, 4)
    path.write_text(HEADER + rows(9, kernel="longer"))
    await_dispatches(perfweir, 13)
    path.write_text(HEADER + rows(1, kernel="cut"))
    await_dispatches(perfweir, 14)
    stop(agent)

    append(path, rows(2, kernel="cut"))
    agent = perfweir.start("agent", "--follow", "out")
    await_dispatches(perfweir, 16)
    stop(agent)
    assert named(perfweir.job()["kernels"], "cut")["calls"] == 3


def test_a_followed_file_that_is_renamed_counts_once(perfweir):
    perfweir.serve()
    agent = perfweir.start("agent", "--follow", "out")
    for step in (1, 2, 3):
        path = perfweir.write("out/results.csv", HEADER + rows(3, kernel=f"step{step}"))
        await_dispatches(perfweir, 4 * step - 1)
        append(path.rename(path.with_name("before.csv")), row())
        await_dispatches(perfweir, 4 * step)
    (perfweir.home / "out/before.csv").rename(perfweir.home / "out/a.csv")
    perfweir.write("out/b.csv", HEADER + row(kernel="other"))
    await_dispatches(perfweir, 13)
    stop(agent)
    perfweir.run("agent", "out")
    assert dispatches(perfweir) == 13


def test_a_followed_file_that_gets_its_old_name_back_counts_once(perfweir):
    path = perfweir.write("out/a.csv", HEADER + row())
    perfweir.serve()
    agent = perfweir.start("agent", "--follow", "out")
    for count, name in enumerate(["b.csv", "a.csv", "b.csv", "c.csv", "a.csv"], 1):
        await_dispatches(perfweir, count)
        append(path := path.rename(path.with_name(name)), row())
    await_dispatches(perfweir, 6)
    stop(agent)
    assert dispatches(perfweir) == 6


def test_a_followed_file_that_is_renamed_while_it_is_read_counts_once(perfweir):
    path = perfweir.write("out/a.csv", spread_over_time(300, 3))
    perfweir.serve()
    agent = perfweir.start("agent", "--follow", "--pace", "out")
    wait_for(lambda: dispatches(perfweir), "the first rows")
    append(path.rename(path.with_name("b.csv")), row(kernel="last", start=3 * 10**9))
    wait_for(lambda: "last" in totals(perfweir.job())["kernels"], "the last row")
    stop(agent)
    assert dispatches(perfweir) == 301


def test_a_followed_file_that_an_earlier_agent_sent_counts_once_when_it_is_renamed(perfweir):
    path = perfweir.write("out/a.csv", HEADER + rows(3))
    perfweir.serve()
    perfweir.run("agent", "out")
    agent = perfweir.start("agent", "--follow", "out")
    wait_for(lambda: "sent before" in agent.log.read_text(), "the agent to catch up")
    append(path.rename(path.with_name("b.csv")), row())
    await_dispatches(perfweir, 4)
    stop(agent)


def test_a_followed_file_with_two_names_counts_once(perfweir):
    path = perfweir.write("out/a.csv", HEADER + row())
    os.link(path, other := path.with_name("b.csv"))
    perfweir.serve()
    agent = perfweir.start("agent", "--follow", "out")
    await_dispatches(perfweir, 1)
    append(path, row())
    await_dispatches(perfweir, 2)
    path.unlink()
    append(other, row())
    await_dispatches(perfweir, 3)
    stop(agent)


def test_a_followed_file_that_gains_a_name_counts_once_after_a_restart(perfweir):
    path = perfweir.write("out/b.csv", HEADER + row())
    perfweir.serve()
    agent = perfweir.start("agent", "--follow", "out")
    await_dispatches(perfweir, 1)
    os.link(path, path.with_name("a.csv"))
    perfweir.write("out/c.csv", HEADER + row(kernel="other"))
    for count in 3, 5:
        await_dispatches(perfweir, count - 1)
        append(path, row())
        await_dispatches(perfweir, count)
        stop(agent)
        append(path, row())
        agent = perfweir.start("agent", "--follow", "out")
    await_dispatches(perfweir, 6)
    stop(agent)


def test_a_followed_file_that_takes_the_inode_of_a_shorter_one_counts_once(perfweir):
    """As when rsync replaces it, and the file system has just freed that inode."""
    shorter, path = perfweir.write("out/a.csv", HEADER), perfweir.write("out/b.csv", HEADER + rows(5))
    perfweir.serve()
    agent = perfweir.start("agent", "--follow", "out")
    await_dispatches(perfweir, 5)
    reused = shorter.rename(perfweir.home / "reused")
    append(reused, rows(6))
    reused.rename(path)
    await_dispatches(perfweir, 6)
    stop(agent)


def record(index):
    return f'dispatch[{index}], gpu-id(2), kernel-name("k{index}")\n  SQ_WAVES (16)\n'


@pytest.mark.parametrize("change", [
    lambda path: path.write_text("\n"), Path.unlink, lambda path: path.rename(path.with_name("b.txt")),
    lambda path: path.with_name("empty").rename(path)], ids=["cut", "removed", "renamed", "replaced"])
def test_the_last_dispatch_of_a_file_that_goes_at_once_counts_once(perfweir, change):
    """A record ends where the next begins, so the last is held back for a while."""
    perfweir.write("out/empty", "")
    path = perfweir.write("out/a.txt", record(0) + record(1))
    perfweir.serve()
    agent = perfweir.start("agent", "--follow", "out")
    wait_for(lambda: dispatches(perfweir), "the first dispatch")
    change(path)
    for count in (3, 4):
        perfweir.write(f"out/{count}.txt", record(count))
        await_dispatches(perfweir, count)
    stop(agent)
    assert dispatches(perfweir) == 4


def test_an_agent_that_is_stopped_sends_the_dispatch_that_it_held_back(perfweir):
    perfweir.serve()
    agent = perfweir.start("agent", "-", stdin=subprocess.PIPE)
    agent.stdin.write(record(0) + record(1))
    agent.stdin.flush()
    wait_for(lambda: dispatches(perfweir), "the first dispatch")
    agent.terminate()
    assert (agent.wait(PATIENCE_S), dispatches(perfweir)) == (1, 2)


def test_a_slow_file_draws_a_bar_on_a_terminal(perfweir):
    path = perfweir.write("slow.csv", spread_over_time(100, 1000))
    perfweir.serve()
    screen, terminal = pty.openpty()
    os.set_blocking(screen, False)
    perfweir.start("agent", "--pace", path, stderr=terminal)
    with open(screen, "rb", buffering=0) as shown, open(terminal, "wb"):
        assert b"% of" in wait_for(lambda: shown.read(4096), "the bar")


def test_an_unreachable_aggregator_is_a_clear_failure(perfweir):
    said = perfweir.run("agent", "--patience", "1s", perfweir.write("a.csv", HEADER + row()), status=1).stderr
    assert "perfweir serve" in said and "gave up" in said
