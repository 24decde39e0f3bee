"""Every row counts once, whatever happens to its file."""
import contextlib
import gzip
import json
import os
import resource
import shutil
import signal
from pathlib import Path

import msgpack
import pytest

from dispatch_files import HEADER, row, totals
from file_agents import COPIES, append, await_dispatches, dispatches, numbered, stop
from harness import PATIENCE_S, ROOT, SANITIZED, causes, peak_resident_bytes, wait_for
from mock_aggregator import mock_aggregator

COUNTERS = "Index,KernelName,SQ_WAVES\n"


def counters(first, count):
    """Rows with no time and no process id, which two ranks could both write."""
    return "".join(f"{index},k,{index + 100}\n" for index in range(first, first + count))


def expect(perfweir, text):
    """The aggregator has what one file with this text would give."""
    assert totals(perfweir.job()) == totals(perfweir.job(perfweir.write("expected.csv", text)))


def follow(perfweir, followed="out", text=HEADER + numbered(0, 10)):
    """An agent that has sent the ten rows of out/a.csv."""
    path = perfweir.write("out/a.csv", text)
    perfweir.serve()
    agent = perfweir.start("agent", "--follow", followed)
    await_dispatches(perfweir, 10)
    return agent, path


@contextlib.contextmanager
def between_two_looks(agent):
    agent.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, agent.pid, os.WSTOPPED)
    try:
        yield
    finally:
        agent.send_signal(signal.SIGCONT)


def await_all_and_stop(perfweir, agent, count):
    await_dispatches(perfweir, count)
    stop(agent)
    expect(perfweir, HEADER + numbered(0, count))


def has_open(process, name):
    with contextlib.suppress(FileNotFoundError):
        return any(name in os.readlink(link) for link in Path(f"/proc/{process.pid}/fd").iterdir())


def compress_in_place(path):
    path.with_name(path.name + ".gz").write_bytes(gzip.compress(path.read_bytes()))
    path.unlink()


def test_sigterm_just_after_a_file_is_written_sends_all_of_it(perfweir):
    agent, path = follow(perfweir)
    with between_two_looks(agent):
        append(path, numbered(10, 5).rstrip())
        perfweir.write("out/b.csv", HEADER + numbered(15, 1000).rstrip())
        agent.terminate()
    assert agent.wait(PATIENCE_S) == 0
    expect(perfweir, HEADER + numbered(0, 1015))


def test_sigterm_counts_a_last_line_that_has_long_waited_for_its_newline(perfweir):
    agent, _ = follow(perfweir, text=HEADER + numbered(0, 11).rstrip())
    stop(agent)
    expect(perfweir, HEADER + numbered(0, 11))


def test_sigterm_without_an_aggregator_ends_soon_and_says_what_is_undelivered(perfweir):
    perfweir.write("out/a.csv", HEADER + numbered(0, 3))
    agent = perfweir.start("agent", "--follow", "--patience", "1h", "out")
    wait_for(lambda: "waiting for the aggregator" in agent.log.read_text(), "the agent to start")
    agent.terminate()
    assert agent.wait(PATIENCE_S) == 1 and "undelivered" in agent.log.read_text()


def test_sigterm_does_not_wait_for_ever_for_an_aggregator_that_has_stalled(perfweir):
    agent, path = follow(perfweir)
    with between_two_looks(perfweir.children[0]):
        append(path, numbered(10, 5))
        agent.terminate()
        assert agent.wait(PATIENCE_S) == 1 and "has not confirmed it" in agent.log.read_text()
    perfweir.run("agent", "out")
    expect(perfweir, HEADER + numbered(0, 15))


@pytest.mark.parametrize("leave", [Path.unlink, lambda path: path.rename(path.parent.with_name("elsewhere.csv"))],
                         ids=["removed", "moved away"])
def test_rows_that_are_appended_just_before_a_file_goes_count(perfweir, leave):
    agent, path = follow(perfweir)
    with between_two_looks(agent):
        append(path, numbered(10, 5))
        leave(path)
    await_all_and_stop(perfweir, agent, 15)


def test_a_removed_file_is_closed_after_its_last_line(perfweir):
    agent, path = follow(perfweir, text=HEADER + numbered(0, 11).rstrip())
    path.unlink()
    await_dispatches(perfweir, 11)
    wait_for(lambda: not has_open(agent, "a.csv"), "the file to be closed")


def test_a_file_that_is_rotated_while_followed_by_name_loses_no_row(perfweir):
    agent, path = follow(perfweir, "out/a.csv")
    with between_two_looks(agent):
        append(path, numbered(10, 5))
        rotated = path.rename(path.with_name("a.csv.1"))
        path.write_text(HEADER + numbered(15, 5))
    await_dispatches(perfweir, 20)
    append(rotated, numbered(20, 5))
    await_all_and_stop(perfweir, agent, 25)


@pytest.mark.parametrize("keeps_offset", [False, True], ids=["appending", "at its old offset"])
@pytest.mark.parametrize("restarts", [False, True], ids=["one agent", "restarted"])
def test_a_truncated_file_goes_on_without_a_header(perfweir, keeps_offset, restarts):
    agent, path = follow(perfweir)
    if restarts:
        stop(agent)
    path.write_text("\0" * path.stat().st_size * keeps_offset + numbered(10, 5))
    if restarts:
        agent = perfweir.start("agent", "--follow", "out")
    await_dispatches(perfweir, 15)
    append(path, numbered(15, 5))
    await_all_and_stop(perfweir, agent, 20)


def test_a_renamed_file_that_is_truncated_while_no_agent_runs_keeps_its_header(perfweir):
    agent, path = follow(perfweir)
    append(path := path.rename(path.with_name("b.csv")), numbered(10, 5))
    await_all_and_stop(perfweir, agent, 15)
    path.write_text(numbered(15, 5))
    perfweir.run("agent", "out")
    expect(perfweir, HEADER + numbered(0, 20))


def test_rows_without_a_header_take_that_of_their_rotated_copy_but_of_no_other_file(perfweir):
    perfweir.write("out/a.csv", numbered(10, 5))
    perfweir.write("out/a.csv.1", HEADER + numbered(0, 10))
    perfweir.write("out/b.csv", numbered(15, 5))
    perfweir.serve()
    perfweir.run("agent", "out")
    expect(perfweir, HEADER + numbered(0, 15))
    assert totals(perfweir.job("out")) == totals(perfweir.job())
    assert "none of the formats" in perfweir.run("agent", "out/b.csv", status=1).stderr


def test_headers_and_names_outlast_the_aggregator(perfweir):
    path = perfweir.write("out/a.csv", HEADER + numbered(0, 10))
    server = perfweir.serve()
    perfweir.run("agent", "out")
    stop(server)
    perfweir.serve()
    shutil.copy(path, path.with_name("b.csv"))
    path.write_text(numbered(10, 5))
    assert f"out/b.csv: is a copy of {path}" in perfweir.run("agent", "out").stderr
    expect(perfweir, HEADER + numbered(0, 15))


@pytest.mark.parametrize("header, rows", [(HEADER, numbered), (COUNTERS, counters)], ids=["times", "counters alone"])
def test_a_file_that_is_rewritten_slowly_adds_only_its_new_rows(perfweir, header, rows):
    agent, path = follow(perfweir, text=header + rows(0, 10))
    text = header + rows(0, 15)
    path.write_text("")
    pieces = [text[start:start + len(text) // 4] for start in range(0, len(text) // 2 - 1, len(text) // 4)]
    for index, piece in enumerate(pieces):
        append(path, piece)
        perfweir.write(f"out/witness{index}.csv", header + rows(15 + index, 1))
        await_dispatches(perfweir, 11 + index)
    append(path, text[len("".join(pieces)):])
    await_dispatches(perfweir, 15 + len(pieces))
    stop(agent)
    expect(perfweir, header + rows(0, 15 + len(pieces)))


@pytest.mark.parametrize("header, rows", [(HEADER, numbered), (COUNTERS, counters)], ids=["times", "counters alone"])
def test_a_file_that_is_gzipped_in_place_counts_once(perfweir, header, rows):
    agent, path = follow(perfweir, text=header + rows(0, 10))
    with between_two_looks(agent):
        append(path, rows(10, 5))
        compress_in_place(path)
    await_dispatches(perfweir, 15)
    stop(agent)
    perfweir.run("agent", "out")
    expect(perfweir, header + rows(0, 15))


def test_a_file_that_is_copied_and_truncated_counts_once(perfweir):
    agent, path = follow(perfweir)
    for generation in (1, 2):
        with between_two_looks(agent):
            append(path, numbered(10 * generation, 5))
            shutil.copy(path, path.with_name(f"a.csv.{generation}"))
            path.write_text(numbered(10 * generation + 5, 5))
        await_dispatches(perfweir, 10 * generation + 10)
    await_all_and_stop(perfweir, agent, 30)


@pytest.mark.parametrize("header, rows", [(HEADER, numbered), (COUNTERS, counters)], ids=["times", "counters alone"])
def test_a_hard_link_counts_once(perfweir, header, rows):
    path = perfweir.write("out/a.csv", header + rows(0, 10))
    os.link(path, path.with_name("b.csv"))
    perfweir.serve()
    assert f"out/b.csv: is a copy of {path}" in perfweir.run("agent", "out").stderr
    expect(perfweir, header + rows(0, 10))
    assert totals(perfweir.job("out")) == totals(perfweir.job())


@pytest.mark.parametrize("header, rows", [(HEADER, numbered), (COUNTERS, counters)], ids=["times", "counters alone"])
def test_a_folder_that_is_moved_and_sent_again_adds_only_new_rows(perfweir, header, rows):
    first = perfweir.write("out/a.csv", header + rows(0, 10))
    perfweir.write("out/b.csv", header + rows(10, 10))
    perfweir.serve()
    perfweir.run("agent", "out")
    append(first.parent.rename(perfweir.home / "moved") / "b.csv", rows(20, 5))
    assert f"moved/a.csv: is a copy of {first}" in perfweir.run("agent", "moved").stderr
    expect(perfweir, header + rows(0, 25))
    assert causes(perfweir.snapshot()) == {COPIES: 2}


def test_a_copied_workload_adds_neither_calls_nor_counters(perfweir):
    for index, name in enumerate(["SQ_A", "SQ_B"]):
        perfweir.write(f"run/pmc_perf_{index}.csv", f"Index,KernelName,pid,SQ_BOTH,{name}\n0,k,{70 + index},5,1\n")
    perfweir.serve()
    perfweir.run("agent", "run")
    shutil.copytree(perfweir.home / "run", perfweir.home / "copy")
    perfweir.write("copy/pmc_perf_2.csv", "Index,KernelName,pid,SQ_BOTH,SQ_C\n0,k,72,5,1\n")
    perfweir.run("agent", "copy")
    assert totals(perfweir.job())["kernels"]["k"] == [1, None, None, None,
                                                      {"SQ_BOTH": 5, "SQ_A": 1, "SQ_B": 1, "SQ_C": 1}]


LAST_LINES = {
    "a counter": ("Index,KernelName,BeginNs,EndNs,SQ_WAVES\n0,k,100,110,7\n", "1,k,200,230,123456\n"),
    "a mean": ("Index,KernelName,pid,L2CacheHit\n0,k,7,50\n", "1,k,7,75.25\n"),
    "an end time": ("Index,KernelName,BeginNs,EndNs\n0,k,100,101\n", "1,k,200,234567\n"),
    "a row for each counter": ("Dispatch_ID,Kernel_Name,Counter_Name,Counter_Value\n1,k,SQ_A,1\n", "1,k,SQ_B,123456\n"),
    "a row for each XCD": ("Dispatch_ID,Kernel_Name,XCC_Index,TCC_HIT[0],SQ_A\n1,k,0,5,6\n", "2,k,0,7,123456\n"),
    "the first row": ("Index,KernelName,BeginNs,EndNs,SQ_WAVES\n", "1,k,200,230,123456\n"),
    "rocprof text": ('dispatch[0], gpu-id(2), kernel-name("k")\n', "  SQ_WAVES (123456)\n"),
    "perf stat": ("1.0,5,,cycles,1000,100.00,,\n", "2.0,123456,,cycles,1000,100.00,,\n"),
}


@pytest.mark.parametrize("kind", LAST_LINES)
def test_a_last_line_that_is_sent_half_written_ends_up_counted_as_a_whole(perfweir, kind):
    """A file is sent with each beginning of the line, and again when it is complete."""
    before, line = LAST_LINES[kind]
    paths = [perfweir.write(f"{length}/a.csv", before + line[:length]) for length in range(1, len(line))]
    perfweir.serve()
    for rest in (False, True):
        for length, path in enumerate(paths, 1):
            append(path, line[length:] * rest)
        agents = [perfweir.start("agent", "--job", path.parent.name, path) for path in paths]
        assert {agent.wait(PATIENCE_S) for agent in agents} <= {0, 3}

    def figures(job):
        return totals(job), job.get("counters"), [kernel.get("metrics") for kernel in job["kernels"]]

    whole = figures(perfweir.job(paths[0]))
    assert {job["name"]: figures(job) for job in perfweir.snapshot()["jobs"]} == {
        path.parent.name: whole for path in paths}


def test_a_finished_file_without_a_final_newline_counts_whole_and_once(perfweir):
    text = COUNTERS + counters(0, 3)
    path = perfweir.write("a.csv", text.rstrip())
    perfweir.serve()
    for _ in range(2):
        perfweir.run("agent", path)
        expect(perfweir, text)


def test_a_line_that_is_half_written_at_sigterm_is_no_fault(perfweir):
    last = numbered(10, 1)
    agent, path = follow(perfweir, text=HEADER + numbered(0, 10) + last[:9])
    stop(agent)
    append(path, last[9:])
    perfweir.run("agent", "out")
    expect(perfweir, HEADER + numbered(0, 11))
    assert causes(perfweir.snapshot()) == {}


def test_thousands_of_files_are_followed_with_few_descriptors_and_little_memory(perfweir):
    """Each file's last dispatch is complete only once the file has paused."""
    def record(pid, index):
        return f'dispatch[{index}], gpu-id(2), pid({pid}), kernel-name("k{index}")\n  SQ_WAVES (16)\n'

    paths = [perfweir.write(f"out/{pid}.txt", "".join(record(pid, index) for index in range(20)))
             for pid in range(1, 601 if SANITIZED else 3001)]
    perfweir.serve()
    agent = perfweir.start("agent", "--follow", "out",
                           preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64)))
    await_dispatches(perfweir, 20 * len(paths))
    for path in paths:
        append(path, record(path.stem, 20))
    await_dispatches(perfweir, 21 * len(paths))
    assert SANITIZED or peak_resident_bytes(agent.pid) < 16 * 2 ** 20
    stop(agent)
    assert agent.log.read_text() == ""


def test_a_file_that_goes_while_no_descriptor_holds_it_is_named(perfweir):
    path = perfweir.write("out/a.csv", HEADER + numbered(0, 1))
    perfweir.serve()
    agent = perfweir.start("agent", "--follow", "out",
                           preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (40, 40)))
    await_dispatches(perfweir, 1)
    path.unlink()
    wait_for(lambda: "raise ulimit -n" in agent.log.read_text(), "the warning")


def test_files_that_were_moved_away_make_room_for_new_ones(perfweir):
    perfweir.serve()
    agent = perfweir.start("agent", "--follow", "out",
                           preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (41, 41)))
    path = perfweir.write("out/a.csv", HEADER + numbered(0, 10))
    await_dispatches(perfweir, 10)
    path.rename(perfweir.home / "archived.csv")
    wait_for(lambda: "out/a.csv: was moved away" in agent.log.read_text(), "the agent to close it")
    path.write_text(HEADER + numbered(10, 5))
    await_dispatches(perfweir, 15)
    with between_two_looks(agent):
        append(path, numbered(15, 5))
        path.unlink()
    await_all_and_stop(perfweir, agent, 20)


# What is a copy.

@pytest.mark.parametrize("text, is_copy", [
    (HEADER + numbered(0, 3), True),
    ("Index,KernelName,pid,SQ_WAVES\n0,k,4711,5\n1,k,4711,5\n2,k,4711,5\n", True),
    (COUNTERS + counters(0, 3), False),
], ids=["times", "a pid", "counters alone"])
def test_equal_files_are_copies_only_if_their_rows_are_stamped(perfweir, text, is_copy):
    original, copy = perfweir.write("a.csv", text), perfweir.write("b.csv", text)
    perfweir.serve()
    sent = perfweir.run("agent", original, copy)
    reported = perfweir.run("report", "--format", "json", original, copy)
    for done, snapshot in (sent, perfweir.snapshot()), (reported, json.loads(reported.stdout)):
        assert (f"{copy}: is a copy of {original}" in done.stderr) == is_copy
        assert causes(snapshot) == ({COPIES: 1} if is_copy else {})
        assert snapshot["jobs"][0]["summary"]["dispatches"] == (3 if is_copy else 6)


def test_a_header_alone_matches_nothing(perfweir):
    paths = [perfweir.write(f"{index}.csv", HEADER + numbered(index, index // 2)) for index in range(4)]
    perfweir.serve()
    assert perfweir.run("agent", *paths).stderr == ""
    expect(perfweir, HEADER + numbered(2, 2))


@pytest.mark.parametrize("order", [1, -1])
def test_files_that_part_ways_count_their_shared_rows_once(perfweir, order):
    paths = [perfweir.write("a.csv", HEADER + numbered(0, 10)),
             perfweir.write("b.csv", HEADER + numbered(0, 4) + numbered(10, 2)),
             perfweir.write("c.csv", HEADER + numbered(0, 3))][::order]
    perfweir.serve()
    for path in 2 * paths:
        perfweir.run("agent", path)
    expect(perfweir, HEADER + numbered(0, 12))
    assert totals(perfweir.job(*paths)) == totals(perfweir.job())


@pytest.mark.parametrize("shared, own", [(1, 0), (777, 0), (19999, 0), (10000, 2000), (10000, 1), (19990, 3)])
def test_a_file_that_shares_part_of_a_long_one_adds_exactly_its_own_rows(perfweir, shared, own):
    paths = [perfweir.write("a.csv", HEADER + numbered(0, 20000)),
             perfweir.write("b.csv", HEADER + numbered(0, shared) + numbered(20000, own))]
    perfweir.serve()
    for path in 2 * paths:
        assert "16th" not in perfweir.run("agent", path).stderr
    expect(perfweir, HEADER + numbered(0, 20000 + own))
    assert totals(perfweir.job(*paths)) == totals(perfweir.job())


@pytest.mark.parametrize("own, said", [(2000, "may count twice"), (1, "are taken to be that file's too")])
def test_an_overlap_with_a_file_that_is_gone_is_named_as_uncertain(perfweir, own, said):
    perfweir.serve()
    perfweir.run("agent", perfweir.write("a.csv", HEADER + numbered(0, 20000)))
    perfweir.write("a.csv", HEADER + numbered(0, 10000) + numbered(20000, own))
    assert said in perfweir.run("agent", "a.csv").stderr
    assert abs(dispatches(perfweir) - 20000 - own) <= 10000 // 15
    assert causes(perfweir.snapshot()) == {"files whose overlap with an earlier one is known only to a 16th": 1}


@pytest.mark.parametrize("sent, rotated", [("out", "a.csv.1"), ("out", "a.csv-20270102"), ("out/a.csv", "a.csv.1")])
def test_equal_counters_count_again_in_a_file_that_is_rotated_and_written_anew(perfweir, sent, rotated):
    path = perfweir.write("out/a.csv", COUNTERS + counters(0, 3))
    perfweir.serve()
    perfweir.run("agent", sent)
    shutil.copy(path.rename(path.with_name(rotated)), path)
    for _ in range(2):
        perfweir.run("agent", sent)
        assert dispatches(perfweir) == 6


def test_counters_alone_that_are_copied_and_truncated_count_once(perfweir):
    agent, path = follow(perfweir, text=COUNTERS + counters(0, 10))
    with between_two_looks(agent):
        append(path, counters(10, 5))
        shutil.copy(path, path.with_name("a.csv.1"))
        path.write_text(counters(15, 5))
    await_dispatches(perfweir, 20)
    stop(agent)
    perfweir.run("agent", "out")
    expect(perfweir, COUNTERS + counters(0, 20))


def test_two_ranks_whose_names_look_rotated_both_count(perfweir):
    perfweir.serve()
    for name in "a.csv", "a.csv.1":
        perfweir.run("agent", perfweir.write(name, COUNTERS + counters(0, 3)))
    assert dispatches(perfweir) == 6


def test_counters_alone_that_replace_their_like_are_named(perfweir):
    path = perfweir.write("a.csv", COUNTERS + counters(0, 3))
    perfweir.serve()
    perfweir.run("agent", path)
    perfweir.write("a.tmp", COUNTERS + counters(0, 5)).rename(path)
    assert "begins as the file that it replaced" in perfweir.run("agent", path).stderr
    assert dispatches(perfweir) == 5 and perfweir.snapshot()["ledger"]["duplicates"] == 1


def test_equal_counters_count_again_in_a_file_that_takes_the_inode_of_the_first(perfweir):
    """Most file systems give a new file the inode that was freed last."""
    perfweir.serve()
    for rank in range(3):
        path = perfweir.write(f"rank{rank}.csv", COUNTERS + counters(0, 3))
        perfweir.run("agent", path)
        path.unlink()
    assert dispatches(perfweir) == 9


@pytest.mark.parametrize("seed", ["rocprof_json", "rocpd", "perf_script"])
def test_a_copy_is_passed_over_in_other_formats(perfweir, seed):
    original = max((ROOT / f"tests/fuzz/seeds/reader-{seed}").iterdir(), key=lambda path: path.stat().st_size)
    copy = perfweir.write("copy", original.read_bytes())
    perfweir.serve()
    for path in original, copy:
        said = perfweir.run("agent", path, status=None).stderr
    assert "is a copy of" in said
    records = perfweir.snapshot(original, status=None)["ledger"]["records"]
    assert 0 < records == perfweir.snapshot()["ledger"]["records"]
    assert perfweir.snapshot(original, copy, status=None)["ledger"]["records"] == records


def test_a_copy_counts_in_another_job_on_another_node_or_with_again(perfweir):
    original, copy = (perfweir.write(name, HEADER + numbered(0, 3)) for name in ("a.csv", "b.csv"))
    perfweir.serve()
    perfweir.run("agent", original)
    for index, options in enumerate([("--job", "other"), ("--node", "other"), ("--again",)], 2):
        for each in options, ():
            perfweir.run("agent", *each, copy)
        assert dispatches(perfweir) == 3 * index
    perfweir.run("agent", "--again", original, copy)
    assert dispatches(perfweir) == 18


def test_compare_never_merges_its_arguments(perfweir):
    paths = [perfweir.write(name, HEADER + numbered(0, 3)) for name in ("a.csv", "b.csv")]
    done = perfweir.run("compare", "--format", "json", *paths)
    assert done.stderr == "" and len(json.loads(done.stdout)["runs"]) == 2


def test_a_copy_takes_nothing_from_the_agent_that_follows_the_original(perfweir):
    agent, path = follow(perfweir)
    append(path, numbered(10, 5))
    await_dispatches(perfweir, 15)
    assert "is a copy of" in perfweir.run("agent", perfweir.write("backup.csv", HEADER + numbered(0, 10))).stderr
    append(path, numbered(15, 5))
    await_all_and_stop(perfweir, agent, 20)


@pytest.mark.parametrize("is_replaced", [False, True])
def test_rows_that_the_aggregator_has_lost_are_read_again_or_reported(perfweir, is_replaced):
    """With no checkpoint to be had, the agent drops what was applied once its spool is half full."""
    def unwritable():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    count = 4000
    text = HEADER + "".join(row(index, os.urandom(500).hex()) for index in range(count))
    path = perfweir.write("out/a.csv", text)
    server = perfweir.serve(preexec_fn=unwritable)
    agent = perfweir.start("agent", "--follow", "out")
    await_dispatches(perfweir, count)
    with between_two_looks(agent):
        server.kill()
        server.wait()
        (perfweir.dir / "checkpoint").unlink(missing_ok=True)
        perfweir.serve()
        if is_replaced:
            path.write_text(HEADER + numbered(0, 3))
    await_dispatches(perfweir, 3 if is_replaced else count)
    agent.terminate()
    assert agent.wait(PATIENCE_S) == is_replaced
    assert ("a.csv: the aggregator has lost rows of it" in agent.log.read_text()) == is_replaced
    assert perfweir.snapshot()["ledger"]["lost"] == is_replaced


def test_agents_that_send_copies_at_the_same_moment_all_succeed(perfweir):
    text = HEADER + numbered(0, 30000)
    paths = [perfweir.write(f"{index}.csv", text) for index in range(4)]
    server = perfweir.serve()
    with between_two_looks(server):
        agents = [perfweir.start("agent", path) for path in paths]
        wait_for(lambda: all(has_open(agent, "socket:") for agent in agents), "the agents to connect")
    assert [agent.wait(PATIENCE_S) for agent in agents] == [0] * 4, [agent.log.read_text() for agent in agents]
    expect(perfweir, text)


def test_a_following_agent_carries_on_after_another_has_sent_more_of_its_file(perfweir):
    agent, path = follow(perfweir)
    perfweir.run("agent", perfweir.write("longer.csv", HEADER + numbered(0, 15)))
    append(path, numbered(10, 10))
    await_all_and_stop(perfweir, agent, 20)


@pytest.mark.parametrize("is_followed", [False, True])
def test_a_last_line_waits_while_its_writer_has_the_file_open(perfweir, is_followed):
    text, last, cut = "Index,BeginNs,EndNs,KernelName\n0,100,9100,kernel\n", "1,200,2345,kernel\n", -4
    perfweir.serve()
    with (perfweir.home / "a.csv").open("w") as file:
        file.write(text + last[:cut])
        file.flush()
        agent = perfweir.start("agent", *["--follow"] * is_followed, "a.csv")
        if is_followed:
            await_dispatches(perfweir, 1)
            agent.terminate()
        assert agent.wait(PATIENCE_S) == 0 and "a.csv:3: is still being written" in agent.log.read_text()
        assert perfweir.job("a.csv")["summary"]["dispatches"] == dispatches(perfweir) == 1
        file.write(last[cut:])
    perfweir.run("agent", "a.csv")
    expect(perfweir, text + last)
    assert causes(perfweir.snapshot()) == {}


def test_a_row_that_looked_finished_and_then_grew_is_named(perfweir):
    path = perfweir.write("a.csv", "Index,BeginNs,EndNs,KernelName\n0,100,110,k\n1,200,210,ker")
    perfweir.serve()
    perfweir.run("agent", path)
    append(path, "nel\n")
    assert "a.csv:3: was half written" in perfweir.run("agent", path).stderr
    assert causes(perfweir.snapshot()) == {"rows that were first sent half written": 1}


def test_a_rotation_that_may_split_a_dispatch_is_named(perfweir):
    path = perfweir.write("a.csv", "Dispatch_ID,Kernel_Name,Counter_Name,Counter_Value\n1,k,SQ_A,1\n")
    perfweir.serve()
    perfweir.run("agent", path)
    path.write_text("1,k,SQ_B,5\n")
    assert "counts as two calls" in perfweir.run("agent", path).stderr
    assert perfweir.job()["kernels"][0]["counters"] == {"SQ_A": 1, "SQ_B": 5}
    assert causes(perfweir.snapshot()) == {"dispatches that a rotation may have split in two": 1}


def test_an_aggregator_that_does_not_know_find_is_named_at_once(perfweir):
    with mock_aggregator(perfweir) as (router, endpoint):
        path = perfweir.write("a.csv", HEADER + numbered(0, 1))
        agent = perfweir.start("agent", "--endpoint", endpoint, "--follow", path)

        def has_ended():
            if router.poll(100):
                peer, frame = router.recv_multipart()
                reply = {"type": "error", "code": "malformed"} if msgpack.unpackb(frame)["type"] == "find" else {}
                router.send_multipart([peer, msgpack.packb({"v": 1, "type": "pong"} | reply)])
            return agent.poll() is not None

        wait_for(has_ended, "the agent to give up")
    assert agent.returncode == 1 and "older release" in agent.log.read_text()
