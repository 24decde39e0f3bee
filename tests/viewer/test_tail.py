"""Following a job: tail, and the aggregator's command for findings."""
import json
import subprocess

import pytest

from harness import PATIENCE_S, wait_for
from made_up import Job, send_hostile_names
from senders import kill, says, stop


def start_tail(perfweir, *args):
    path = perfweir.home / f"tail-{len(perfweir.children)}.out"
    with path.open("w") as output:
        tail = perfweir.start("tail", "--interval", "50ms", *args, stdout=output)
    tail.output = path
    return tail


def documents(path):
    """Those whose line is whole."""
    return [json.loads(line) for line in path.read_text().split("\n")[:-1]] if path.exists() else []


def test_tail_prints_the_last_minute_so_many_times(perfweir):
    perfweir.serve()
    Job(perfweir.dir / "endpoint", gpus=1).past((200, 0), (100, 0.4), step_s=5).end()
    twice = "tail", "--count", "2", "--interval", "10ms"
    text = perfweir.run(*twice).stdout
    assert text.count("job ocean · 2 nodes") == text.count("last 1m") == text.count("^37") == 2

    first, second = map(json.loads, perfweir.run(*twice, "--format", "json").stdout.splitlines())
    assert first["time"] <= second["time"] and second["jobs"][0]["window"]["name"] == "1m"
    assert round(second["jobs"][0]["summary"]["wait_pct"]) == 32

    lines = perfweir.run(*twice, "--format", "csv", "--rank", "1").stdout.splitlines()
    assert [line.startswith("time,") for line in lines].count(True) == 1
    assert [",thread," in line for line in lines].count(True) == 2 * 4


@pytest.mark.parametrize("windows, recent", [("30s,1h", "1h"), ("5s,30s", "30s"), ("10s,90s,10m", "90s")])
def test_tail_takes_the_aggregators_recent_window(perfweir, windows, recent):
    server = perfweir.serve("--windows", windows)
    Job(perfweir.dir / "endpoint").past((1, 0)).end()
    assert f"last {recent}" in perfweir.run("tail", "--count", 1).stdout
    assert "no window '1m'" in perfweir.run("tail", "--window", "1m", status=2).stderr
    stop(server)
    assert f"last {recent}" in perfweir.run("tail").stdout


def test_tail_waits_for_a_restarted_aggregator(perfweir):
    server = perfweir.serve()
    tail = start_tail(perfweir, "--format", "json")
    wait_for(lambda: documents(tail.output), "a snapshot")
    kill(server)
    says(tail, "waiting for it")
    perfweir.serve()
    Job(perfweir.dir / "endpoint").past((1, 0)).end()
    wait_for(lambda: documents(tail.output)[-1]["jobs"], "the job")
    assert tail.log.read_text().count("waiting for it") == 1


def test_tail_ends_with_its_reader(perfweir):
    perfweir.serve()
    tail = perfweir.start("tail", "--interval", "1h", stdout=subprocess.PIPE)
    assert "no data yet" in tail.stdout.readline()
    tail.stdout.close()
    assert tail.wait(PATIENCE_S) == 0


def test_tail_prints_a_finished_jobs_checkpoint_once(perfweir):
    server = perfweir.serve()
    Job(perfweir.dir / "endpoint").past((5, 0)).end()
    stop(server)
    done = perfweir.run("tail")
    assert done.stdout.count("job ocean") == 1 and "last checkpoint" in done.stderr


def test_a_finding_is_told_as_it_begins_and_ends(perfweir):
    hooked = perfweir.home / "hooked"
    perfweir.serve("--windows", "2s", "--settle", "200ms", "--on-finding", "cat >> hooked")
    following = "--findings", "--window", "2s", "--settle", "200ms"
    as_json, as_text = start_tail(perfweir, *following, "--format", "json"), start_tail(perfweir, *following)
    job = Job(perfweir.dir / "endpoint").past((1, 0))

    def events(path):
        return [event for event in documents(path) if event["kind"] == "imbalance"]

    for delay, last, words in (0.6, "begin", "job ocean begins: solve_pressure is uneven"), (0, "end", "over after"):
        wait_for(lambda: job.go_on(delay) and words in as_text.output.read_text() and all(
            [event["event"] for event in events(path)][-1:] == [last] for path in (hooked, as_json.output)), last)
    for path in hooked, as_json.output:
        begin, end = events(path)[:2]
        assert (begin["event"], begin["job"], begin["to"]) == ("begin", "ocean", None)
        assert begin["time"] - begin["from"] >= 0.2 or path != hooked
        assert (end["event"], end["id"], end["from"]) == ("end", begin["id"], begin["from"])
        assert end["time"] - end["to"] >= 0.4 and "solve_pressure" in end["text"]


def test_findings_come_with_the_ledger_when_it_is_news(perfweir):
    perfweir.serve()
    thrice = "tail", "--findings", "--format", "json", "--count", "3", "--interval", "10ms"
    assert perfweir.run(*thrice).stderr == ""
    following = start_tail(perfweir, "--findings")
    for lost in 1, 2:
        send_hostile_names(perfweir.dir / "endpoint", ["no room"])
        says(following, f"{lost} lost: no room")
    done = perfweir.run(*thrice)
    assert done.stderr.count("2 lost: no room") == 1 and "lost" not in done.stdout


def test_a_command_that_hangs_or_fails_does_not_hold_up_the_aggregator(perfweir):
    server = perfweir.serve("--settle", "0", "--on-finding", "mkdir first || exit 7; mkfifo gate; read line < gate")
    job = Job(perfweir.dir / "endpoint", gpus=1).past((20, 0.6))
    wait_for((perfweir.home / "gate").exists, "the first command")
    records = perfweir.snapshot()["ledger"]["records"]
    job.go_on(0.6).end()
    assert perfweir.snapshot()["ledger"]["records"] > records
    (perfweir.home / "gate").write_text("\n")
    says(server, "ended with status 7")
    stop(server)
