"""The aggregator's process and its state directory."""
import os
import resource
import shutil
import signal
import stat
import time

import pytest

from harness import PATIENCE_S, ROOT, causes, wait_for
from senders import Dispatches, Ticker, connect, counted, kill, limit_files, one_dispatch, says, stop
from wire import read_endpoint


def leave_checkpoint(perfweir):
    server = perfweir.serve()
    with connect(perfweir) as agent:
        agent.open().batch(one_dispatch(700))
    stop(server)
    return perfweir.dir / "checkpoint"


def test_state_is_private_and_loopback_is_the_default(perfweir):
    perfweir.serve(umask=0)
    assert stat.S_IMODE(perfweir.dir.stat().st_mode) == 0o700
    assert {stat.S_IMODE(path.stat().st_mode) for path in perfweir.dir.iterdir()} == {0o600}
    assert read_endpoint(perfweir.dir / "endpoint")["address"].startswith("tcp://127.0.0.1:")


def test_the_default_memory_grows_with_the_schedulers_nodes(perfweir):
    server = perfweir.serve("--listen", "localhost:0", env={"SLURM_JOB_NUM_NODES": "10000"})
    assert "--memory 2.6G holds" in server.log.read_text()


@pytest.mark.parametrize("option, value, words", [
    ("--listen", "4000", "HOST:PORT"), ("--listen", "localhost:65536", "HOST:PORT"), ("--memory", "15M", "16M"),
    ("--windows", "soon", "soon")])
def test_a_wrong_option_is_named(perfweir, option, value, words):
    assert words in perfweir.run("serve", option, value, status=2).stderr


def test_a_port_in_use_is_named(perfweir):
    perfweir.serve()
    address = read_endpoint(perfweir.dir / "endpoint")["address"].removeprefix("tcp://")
    said = perfweir.run("serve", "--dir", "other", "--listen", address, status=1).stderr
    assert address in said and "in use" in said


def test_a_restart_keeps_totals_windows_and_keys(perfweir):
    server = perfweir.serve()
    keys = read_endpoint(perfweir.dir / "endpoint")
    with connect(perfweir) as agent:
        stream = agent.open()
        stream.batch(one_dispatch(20), to=agent.clock() - 300 * 10**9)
        stream.batch(one_dispatch(700))
        stop(server)
    assert sorted(path.name for path in perfweir.dir.iterdir()) == ["checkpoint", "keys"]
    perfweir.serve()
    del keys["address"]
    with connect(perfweir, overrides=keys) as viewer:
        assert viewer.query(window="1m")["jobs"][0]["summary"]["gpu_ns"] == 700
        assert viewer.query()["jobs"][0]["summary"]["gpu_ns"] == 720


def test_report_reads_the_checkpoint_when_no_aggregator_runs(perfweir):
    leave_checkpoint(perfweir)
    assert perfweir.job()["summary"]["gpu_ns"] == 700
    kill(perfweir.serve())
    assert perfweir.job()["summary"]["gpu_ns"] == 700


def test_a_checkpoint_of_format_1_is_carried_on_with(perfweir):
    """The file is never made again: every later release must open it."""
    perfweir.dir.mkdir(0o700)
    shutil.copyfile(ROOT / "tests/frozen/checkpoint-format-1", perfweir.dir / "checkpoint")
    snapshot = perfweir.snapshot()
    (job,) = snapshot["jobs"]
    assert causes(snapshot) == {"a ring overflowed": 4}
    assert {row["name"]: (row["time_ns"], row["max_ns"]) for row in job["functions"]} == {
        "solve": (1800, 1200), "MPI_Wait": (800, 700)}
    assert (job["summary"]["load_balance"], job["summary"]["counters"]) == (0.75, {"cycles": 44})
    assert job["kernels"][0]["channels"]["TCC_HIT"]["totals"] == [2, 4, 6]

    perfweir.serve()
    with connect(perfweir) as agent:
        stream = agent.open("old", session=7, resumable=True, resume=True)
        assert [stream.opened[key] for key in ("applied", "position", "same_session")] == [2, b"line 9", True]
        stream.batch([{"job": "job", "node": "node", "tables": one_dispatch(5)[0]["tables"]}])
        assert [(row["name"], row["time_ns"]) for row in agent.query()["jobs"][0]["kernels"]] == [("copy", 1405)]


@pytest.mark.parametrize("spoil, cause", [
    (lambda good: b"", "cut short"),
    (lambda good: good[:-1], "checksum"),
    (lambda good: good[:40] + bytes([good[40] ^ 1]) + good[41:], "checksum"),
    (lambda good: b"#" + good[1:], "not a checkpoint"),
    (lambda good: good[:8] + b"\3" + good[9:], "newer perfweir wrote it in format 3")])
def test_a_damaged_or_newer_checkpoint_is_refused_and_kept(perfweir, spoil, cause):
    checkpoint = leave_checkpoint(perfweir)
    content = spoil(checkpoint.read_bytes())
    checkpoint.write_bytes(content)
    for command in "serve", "report":
        said = perfweir.run(command, status=1).stderr
        assert cause in said and str(checkpoint) in said
    assert checkpoint.read_bytes() == content


def test_of_many_aggregators_one_gets_a_dead_ones_directory(perfweir):
    kill(perfweir.serve())
    rivals = [perfweir.start("serve") for _ in range(8)]
    wait_for(lambda: sum(rival.poll() is None for rival in rivals) <= 1)
    assert sorted(rival.returncode or 0 for rival in rivals) == [0] + [4] * 7
    (winner,) = [rival for rival in rivals if rival.returncode is None]
    assert f"process {winner.pid} on" in perfweir.run("serve", status=4).stderr


def test_a_lock_from_another_machine_holds_until_it_is_stale(perfweir):
    perfweir.dir.mkdir(mode=0o700)
    lock = perfweir.write("state/lock", "77 on node09 (another-boot/1 1234)\n")
    assert "process 77 on node09" in perfweir.run("serve", status=4).stderr
    os.utime(lock, (time.time() - 60,) * 2)
    perfweir.serve()


def test_an_aggregator_that_lost_its_directory_stops_without_writing(perfweir):
    server = perfweir.serve()
    perfweir.write("other", "77 on node09 (another-boot/1 1234)\n").rename(perfweir.dir / "lock")
    assert server.wait(PATIENCE_S) == 1
    assert "taken it over" in server.log.read_text()
    assert not (perfweir.dir / "checkpoint").exists() and (perfweir.dir / "lock").exists()


def test_with_a_full_disk_all_carry_on_and_say_so(perfweir):
    server = perfweir.serve()
    dispatches = Dispatches(1)
    perfweir.run("agent", dispatches.append(perfweir.home / "first.csv", 2000))
    before = (perfweir.dir / "checkpoint").read_bytes()
    limit_files(server, 4096)
    assert "cannot write" in perfweir.run("agent", dispatches.append(perfweir.home / "second.csv", 2000)).stderr
    says(server, "cannot write")
    snapshot = perfweir.snapshot()
    dispatches.check(snapshot)
    assert "cannot write" in snapshot["warning"]
    assert (perfweir.dir / "checkpoint").read_bytes() == before

    limit_files(server, resource.RLIM_INFINITY)
    perfweir.run("agent", dispatches.append(perfweir.home / "third.csv", 10))
    assert perfweir.snapshot()["warning"] is None
    kill(server)
    dispatches.check(perfweir.snapshot())


def test_what_a_crash_takes_after_a_full_disk_is_in_the_ledger(perfweir):
    server = perfweir.serve()
    limit_files(server, 0)
    ticker = Ticker(perfweir)
    wait_for(lambda: counted(perfweir) > 3 * 16 * Ticker.SPOOL_TICKS)
    kill(server)
    perfweir.serve()
    made = ticker.finish()
    with connect(perfweir) as viewer:
        ledger = viewer.query()["ledger"]
    assert ledger["lost"] > 0 and ledger["records"] + ledger["lost"] == made


def test_until_done_waits_for_its_agents_and_then_ends(perfweir):
    server = perfweir.serve("--until-done", 2, "--quiet")
    for _ in range(2):
        with connect(perfweir) as agent:
            stream = agent.open()
            stream.batch(one_dispatch())
            stream.end()
    assert server.wait(PATIENCE_S) == 0 and server.log.read_text() == ""
    assert perfweir.job()["summary"]["dispatches"] == 2


def test_agents_that_end_on_the_same_signal_are_drained(perfweir):
    server = perfweir.serve()
    with connect(perfweir) as agent:
        stream = agent.open()
        server.send_signal(signal.SIGTERM)
        stream.batch(one_dispatch())
    assert server.wait(PATIENCE_S) == 0
    assert perfweir.job()["summary"]["dispatches"] == 1
