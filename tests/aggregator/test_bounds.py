"""Floods of names, threads and jobs: memory stays under --memory, totals stay exact, and what is hot is listed."""
import random
from collections import Counter

import pytest

from batches import Part, column
from harness import SANITIZED, peak_resident_bytes
from senders import connect, stop
from simulation import SECOND, Simulation

MIB = 1 << 20
NAMES_IN_A_BATCH = 2000


class Sender:
    """A stream of one node, whose ids start afresh with each batch."""

    def __init__(self, connection, job="job"):
        self.stream, self.job = connection.open(), job
        self.times = Counter()

    def send(self, records, **thread_fields):
        part = Part(self.job)
        for tid, site, weight in records:
            part.add(part.thread(tid, **thread_fields), site, weight)
            self.times[site] += weight
        self.stream.batch([part.seal()], forget=True)


def check_sites(job, times):
    total = times.total()
    assert job["summary"]["cpu_ns"] == total
    listed = {row["name"]: row for row in job["functions"]}
    assert {site for site, time in times.items() if time > total / 100} <= listed.keys()
    for site, row in listed.items():
        assert site == "(other)" or row["time_ns"] <= times[site] <= row["time_ns"] + row["error_ns"], site


@pytest.fixture(params=[16, 32, 256])
def connection(request, perfweir, long_form):
    if request.param == 256 and not long_form:
        pytest.skip("the short floods do not fill it")
    server = perfweir.serve("--memory", f"{request.param}M")
    with connect(perfweir) as made:
        yield made
    peak = peak_resident_bytes(server.pid)
    print(f"{request.node.name}: peak of {peak / MIB:.1f} MiB")
    assert SANITIZED or peak <= request.param * MIB
    stop(server)


def test_a_flood_of_names(connection, long_form):
    draw, sender = random.Random(1), Sender(connection)
    for first in range(0, 1_000_000 if long_form else 80_000, NAMES_IN_A_BATCH):
        cold = [(number % 8, f"generated::expression<{number}, double>::evaluate", draw.randrange(1, 2000))
                for number in range(first, first + NAMES_IN_A_BATCH)]
        sender.send(cold + [(tid, f"warm_{number}", 4000) for tid in range(8) for number in range(10)])
    sender.send([(1, "hot at last", sender.times.total() // 80)])
    for window in ("total", "10m"):
        (job,) = connection.query(window=window, top=50)["jobs"]
        check_sites(job, sender.times)
        assert sum(row["cpu_ns"] for row in job["threads"]) == sender.times.total()


def test_a_flood_of_more_names_than_a_job_has_numbers_for(perfweir, long_form):
    if not long_form:
        pytest.skip("it takes millions")
    per_batch, batch_count = 10_000, 440
    with Simulation(budget=8 << 30, env=perfweir.env) as simulation:
        node = simulation.node()
        batch = simulation.batch(node, simulation.now - SECOND, simulation.now, forget=True)
        batch["parts"][0] |= {"threads": [{"id": 0, "tid": 1}], "tables": [{
            "kind": "threads", "rows": per_batch, "thread": bytes(per_batch), "site": column(range(per_batch)),
            "weight": column([1] * per_batch)}]}
        for turn in range(batch_count):
            batch["parts"][0]["sites"] = [{"id": id, "name": f"{turn}_{id}"} for id in range(per_batch)]
            simulation.command("repeat", batches=[batch])
        simulation.command("reload")
        job = simulation.job(top=10)
    assert job["summary"]["cpu_ns"] == per_batch * batch_count
    assert {row["time_ns"] for row in job["functions"] if row["name"] != "(other)"} == {1}


def test_a_flood_of_threads(connection, long_form):
    sender, count = Sender(connection), 100_000 if long_form else 30_000
    for first in range(10, count + 10, 1000):
        sender.send([(tid, f"task_{tid % 20}", 1000) for tid in range(first, first + 1000)], ended=True)
        sender.send([(1, "main", 50_000)])
    (job,) = connection.query(top=50)["jobs"]
    check_sites(job, sender.times)
    assert [row["useful_ns"] for row in job["threads"] if row["tid"] == 1] == [sender.times["main"]]


@pytest.mark.parametrize("budget_kib", range(2500, 4500, 200))
def test_the_room_that_ended_threads_took_is_not_taken_from_hot_sites(perfweir, budget_kib):
    times = Counter()
    with Simulation(budget=budget_kib << 10, env=perfweir.env) as simulation:
        for first in range(1, 16000, 2000):
            part = Part("job")
            for tid in range(first, first + 2000):
                part.add(part.thread(tid, ended=True), f"task_{tid % 20}", 1000)
                times[f"task_{tid % 20}"] += 1000
            simulation.command("repeat", batches=[simulation.batch(part, simulation.now, simulation.now, forget=True)])
        check_sites(simulation.job(top=50), times)


def test_a_flood_of_jobs(connection, long_form):
    senders = []
    for number in range(1000 if long_form else 150):
        senders.append(Sender(connection, f"job {number}"))
        senders[-1].send([(tid, f"function_{number}_{site}", number + site + 1)
                          for tid in range(8) for site in range(80)])
        senders[-1].stream.end()
    assert connection.query(top=1)["ledger"]["records"] == len(senders) * 8 * 80
    for sender in senders:
        check_sites(connection.query(job=sender.job, top=100)["jobs"][0], sender.times)


@pytest.mark.parametrize("seed", range(2))
def test_error_is_a_true_bound_as_sites_come_and_go(perfweir, seed):
    draw, history = random.Random(seed), []
    with Simulation(budget=MIB, env=perfweir.env) as simulation:
        node = simulation.node()
        for second in range(0, 900, 9):
            history.append(Counter({f"site_{int(draw.paretovariate(0.25) + second // 100 * 37) % 20_000}":
                                    int(draw.paretovariate(1.5) * 1000) for _ in range(1500)}))
            history[-1][f"phase_{second // 90}"] = history[-1].total() // 4
            node.forget()
            for site, weight in history[-1].items():
                node.add(node.thread(draw.randrange(4)), site, weight)
            simulation.now += 9 * SECOND
            reply = simulation.command("repeat", batches=[
                simulation.batch(node, simulation.now - 9 * SECOND, simulation.now, forget=True)])
            assert reply["peak"] <= MIB
            if second % 225 == 216:
                check_sites(simulation.job(), sum(history, Counter()))
                check_sites(simulation.job(window="10s"), sum(history[-2:], Counter()))
        assert simulation.command("query")["ledger"]["folded"] > 0


def test_detail_goes_before_an_absent_agents_data(perfweir):
    with Simulation(budget=MIB, env=perfweir.env) as simulation:
        absent, greedy = simulation.node(job="absent"), simulation.node(job="greedy")

        def ledger_after_a_flood(seconds):
            for _ in range(10):
                greedy.forget()
                for number in range(NAMES_IN_A_BATCH):
                    greedy.add(greedy.thread(1), f"site_{simulation.now}_{number}", 1000)
                simulation.now += seconds * SECOND // 10
                simulation.command("repeat", batches=[
                    simulation.batch(greedy, simulation.now - SECOND, simulation.now, forget=True)])
            return simulation.command("query", top=1)["ledger"]

        absent.add(absent.thread(1), "work", 5)
        simulation.tick()
        simulation.command("reload")
        simulation.now += 86400 * SECOND
        ledger = ledger_after_a_flood(1800)
        assert ledger["folded"] > 0 == ledger["lost"]
        assert ledger_after_a_flood(7200)["lost"] == 1


def test_a_job_of_very_many_nodes_is_cut_down_gradually_and_within_the_budget(perfweir):
    with Simulation(budget=24 * MIB, env=perfweir.env) as simulation:
        for number in range(1100):
            node = simulation.node(f"node{number}")
            for site in range(40):
                node.add(node.thread(site % 2), f"site_{site}", 1000 // (1 + site))
        assert simulation.tick(100 * SECOND, times=60)["peak"] <= 24 * MIB
        snapshot = simulation.command("query", top=40)
        assert snapshot["ledger"]["folded"] > 0 and snapshot["ledger"]["rejected"] == 0
        check_sites(snapshot["jobs"][0], Counter({f"site_{site}": 66_000 * (1000 // (1 + site)) for site in range(40)}))


def test_a_week_takes_no_more_memory_than_its_first_days(simulation):
    node, site_count = simulation.node(), 40
    for tid in range(8):
        for site in range(site_count):
            node.add(node.thread(tid), f"site_{site}", (1 + site) * 10**7)
    simulation.tick(10 * SECOND)
    table = {"kind": "threads", "rows": 8 * site_count, "scale": 10**7, "site": column([*range(site_count)] * 8),
             "thread": column(sorted([*range(8)] * site_count)), "weight": column([*range(1, site_count + 1)] * 8)}
    peaks = []
    for _ in range(7):
        batch = simulation.batch(node, simulation.now, simulation.now + 10 * SECOND)
        batch["parts"][0]["tables"] = [table]
        simulation.now += 10 * SECOND
        peaks.append(simulation.command("repeat", batches=[batch], times=8640, every=10 * SECOND)["peak"])
        simulation.now += 8639 * 10 * SECOND
    assert peaks[-1] <= 1.05 * peaks[1]
    assert simulation.job()["summary"]["cpu_ns"] == (7 * 8640 + 1) * 8 * sum(range(site_count + 1)) * 10**7
