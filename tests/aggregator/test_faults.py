"""Totals stay exact whatever happens between source and model. `./dev bench faults` runs these at length."""
import itertools
import random
import signal
import subprocess
import time

import pytest

from harness import PATIENCE_S, wait_for
from hosts import can_make_hosts, join_hosts
from senders import Dispatches, Ticker, connect, counted, kill, says, stop


def test_an_agent_says_that_it_waits_and_gives_up_with_the_cause(perfweir):
    path = Dispatches(1).append(perfweir.home / "run.csv", 10)
    kill(perfweir.serve())
    said = perfweir.run("agent", "--patience", "1s", path, status=1).stderr
    assert "waiting for the aggregator" in said and "gave up" in said and "no aggregator listens at tcp://" in said


def test_several_agents_give_what_report_gives_for_their_files(perfweir):
    dispatches = Dispatches(7)
    paths = [dispatches.append(perfweir.home / f"rank{rank}.csv", 5000) for rank in range(4)]
    perfweir.serve()
    for agent in [perfweir.start("agent", path) for path in paths]:
        assert agent.wait(PATIENCE_S) == 0, agent.log.read_text()
    served, direct = perfweir.snapshot(), perfweir.snapshot(*paths)
    dispatches.check(served)
    for key in "summary", "kernels", "devices":
        assert served["jobs"][0][key] == direct["jobs"][0][key]


def test_an_agent_may_start_first_and_finds_a_restarted_aggregator(perfweir):
    dispatches = Dispatches(2)
    path = dispatches.append(perfweir.home / "run.csv", 1000)
    agent = perfweir.start("agent", "--follow", path)
    says(agent, "waiting for the aggregator")
    server = perfweir.serve("--listen", "127.0.0.1:0")
    wait_for(lambda: counted(perfweir) == 1000)
    kill(server)
    dispatches.append(path, 1000)
    perfweir.serve("--listen", "127.0.0.2:0")
    wait_for(lambda: counted(perfweir) >= 2000)
    dispatches.check(perfweir.snapshot())


@pytest.mark.alone
def test_a_record_is_in_tail_within_two_seconds_and_then_leaves_its_window(perfweir):
    perfweir.serve("--windows", "3s")
    dispatches = Dispatches(3)
    path = dispatches.append(perfweir.home / "run.csv", 0)
    perfweir.start("agent", "--follow", path)
    tail = perfweir.start("tail", "--window", "3s", "--format", "json", stdout=subprocess.PIPE)
    tail.stdout.readline()
    dispatches.append(path, 1)
    written = time.monotonic()
    (name,) = dispatches.calls
    wait_for(lambda: name in tail.stdout.readline())
    assert time.monotonic() - written < 2
    wait_for(lambda: name not in tail.stdout.readline())
    assert 2.5 < time.monotonic() - written < 7
    dispatches.check(perfweir.snapshot())


def test_totals_are_exact_through_sigkill_of_aggregator_and_agents(perfweir, long_form):
    """A round counts if it cuts off an agent that has more to send. Two of the three take their time."""
    rounds = 100 if long_form else 6
    chance, dispatches = random.Random(4), Dispatches(4, spacing_ns=100_000)
    options = {perfweir.home / f"rank{rank}.csv": ["--pace"] * (rank > 0) for rank in range(3)}
    server, agents = perfweir.serve(), dict.fromkeys(options)
    interrupted = 0

    def restart_agents():
        ended = [path for path, agent in agents.items() if not agent or agent.poll() is not None]
        for path in ended:
            if not agents[path] or agents[path].returncode != -signal.SIGKILL:
                assert not agents[path] or agents[path].returncode == 0, agents[path].log.read_text()
                dispatches.append(path, 20000 if options[path] else 4000)
        for path in ended:
            agents[path] = perfweir.start("agent", *options[path], path)

    for attempt in itertools.count(1):
        assert attempt < 10 * rounds, "the agents end too soon to be interrupted"
        with connect(perfweir) as viewer:
            seen = viewer.query(top=1)["ledger"]["records"]
            restart_agents()
            while (count := viewer.query(top=1)["ledger"]["records"]) == seen and any(
                    agent.poll() is None for agent in agents.values()):
                time.sleep(0.002)
        time.sleep(chance.uniform(0, 0.02))  # picks the moment
        victims = chance.sample([server, server, *agents.values()], chance.randint(1, 3))
        for victim in victims:
            kill(victim)
        cut_off = {-signal.SIGKILL, None} if server in victims else {-signal.SIGKILL}
        interrupted += count < dispatches.index and any(agent.poll() in cut_off for agent in agents.values())
        if server in victims:
            server = perfweir.serve()
        if interrupted == rounds:
            break
    for path, agent in agents.items():
        kill(agent)
        perfweir.run("agent", path)
    kill(server)
    dispatches.check(perfweir.snapshot())
    print(f"{attempt} rounds of SIGKILL, {rounds} of them in mid-stream: {dispatches.index} dispatches, all exact")


def check_ticks(snapshot, made):
    (job,) = snapshot["jobs"]
    assert (snapshot["ledger"]["records"], snapshot["ledger"]["lost"], job["summary"]["cpu_ns"]) == (made, 0, made)


def test_an_outage_longer_than_the_spool_costs_resolution_and_no_data(perfweir, long_form):
    ticks = Ticker.SPOOL_TICKS * (100 if long_form else 10)
    server = perfweir.serve()
    ticker = Ticker(perfweir)
    wait_for(lambda: counted(perfweir))
    kill(server)
    says(ticker, f"held {ticks}\n")
    server = perfweir.serve()
    made = ticker.finish()
    stop(server)
    check_ticks(perfweir.snapshot(), made)
    print(f"an outage of {ticks // Ticker.SPOOL_TICKS} spools: {made} records, all exact")


def test_a_pipe_waits_out_an_outage(perfweir):
    dispatches = Dispatches(5, kernel_count=5000)
    source = subprocess.Popen(["cat", dispatches.append(perfweir.home / "run.csv", 300000)], stdout=subprocess.PIPE)
    perfweir.children.append(source)
    agent = perfweir.start("agent", "-", stdin=source.stdout)
    says(agent, "waiting for the aggregator")
    perfweir.serve()
    assert agent.wait(PATIENCE_S) == 0
    dispatches.check(perfweir.snapshot())


@pytest.mark.skipif(not can_make_hosts(), reason="needs the right to make namespaces")
def test_totals_are_exact_through_partitions_loss_and_delay_with_a_clock_an_hour_off(perfweir, long_form):
    near, far = join_hosts(perfweir, delay_ms=20 if long_form else 4)
    server = perfweir.serve(preexec_fn=near.enter, env={"SLURM_JOB_NUM_NODES": "2"})
    assert f"listening on tcp://{near.address}:" in server.log.read_text()
    ticker = Ticker(perfweir, ["unshare", "--time", "--monotonic", "3600"], preexec_fn=far.enter)
    dispatches = Dispatches(6)
    path = dispatches.append(perfweir.home / "run.csv", 1000)
    agent = perfweir.start("agent", "--follow", path, preexec_fn=far.enter)

    def ask(*args):
        return perfweir.snapshot(*args, preexec_fn=near.enter)

    wait_for(lambda: len(ask()["jobs"]) == 2)
    chance = random.Random(6)
    faults = ["drop", "numgen random mod 100 lt 20 drop", "meta l4proto tcp reject with tcp reset"]
    lengths_s = [1, 3, 15, 3, 1, 70] if long_form else [0.4]
    for length_s in lengths_s:
        for fault in faults[:1] if length_s > 60 else faults:
            host = chance.choice([near, far])
            host.filter(fault)
            dispatches.append(path, 3000)
            time.sleep(length_s)  # is the fault
            host.filter("accept")
    made = ticker.finish()
    wait_for(lambda: ask()["ledger"]["records"] >= made + dispatches.index)
    stop(agent)
    snapshot = ask("--window", "10m")
    ticks, files = sorted(snapshot["jobs"], key=lambda job: job["name"] != "ticks")
    assert snapshot["ledger"]["records"] == made + dispatches.index and snapshot["ledger"]["lost"] == 0
    assert ticks["summary"]["cpu_ns"] == made and files["summary"]["gpu_ns"] == dispatches.time_ns.total()
    reconnects = sum(each.log.read_text().count("reached the aggregator") for each in (ticker, agent))
    print(f"partitions of up to {max(lengths_s)} s, resets and 20% loss, {reconnects} reconnects: "
          f"{made + dispatches.index} records, all exact")
