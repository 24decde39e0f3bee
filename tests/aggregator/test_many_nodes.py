"""The paths that large jobs take through the model: dense rows of sample counts, and rules that stand."""
import random
from collections import Counter

import pytest

import reference
from harness import named
from simulation import SAMPLE, SECOND, Simulation
from test_bounds import MIB, check_sites
from test_model import assert_job


def send_counts(simulation, nodes, length, times=1):
    """What the nodes have gathered is counts of samples."""
    simulation.now += length
    batches = [simulation.batch(node, simulation.now - length, simulation.now) for node in nodes]
    for batch in batches:
        batch["parts"][0]["tables"][0]["scale"] = SAMPLE
    reply = simulation.command("repeat", batches=batches, times=times, every=length)
    simulation.now += length * (times - 1)
    return reply


def test_dense_rows_of_counts_equal_the_naive_reference(simulation):
    draw, samples, nodes = random.Random(1), [], [simulation.node(f"n{number}") for number in range(2)]
    workers = [(node.node, rank, tid) for rank, node in enumerate(nodes) for tid in range(1, 71)]
    sites = {"always": ("app", 1, 200), "mostly": ("app", 0, 40), "long": ("system", 1, 900), "seldom": ("mpi", -9, 3)}
    for _ in range(6):
        for rank, node in enumerate(nodes):
            for tid in range(1, 71):
                for site, (category, least, most) in sites.items():
                    if (count := draw.randrange(least, most)) > 0:
                        node.add(node.thread(tid, rank=rank, role="worker"), site, count, category)
                        samples.append(
                            reference.Sample(simulation.now, node.node, rank, tid, site, category, count * SAMPLE))
        send_counts(simulation, nodes, SECOND)
    job = simulation.job()
    assert_job(job, reference.cpu_figures(samples, workers, 6 * SECOND))
    for step, instant in zip(job["history"], sorted({sample.end for sample in samples}), strict=True):
        summary = reference.cpu_figures([each for each in samples if each.end == instant], workers, SECOND)["summary"]
        for key in "cpu_ns", "useful_ns", "load_balance":
            assert step[key] == pytest.approx(summary[key]), key


def test_a_job_of_many_nodes_keeps_the_spread_of_what_is_hot_also_if_it_turns_hot_later(perfweir):
    node_count, thread_count, budget = 300, 16, 6 * MIB
    counts = {f"hot_{number}": 40 for number in range(12)} | {f"cold_{number}": 1 for number in range(30)}
    times = Counter()
    with Simulation(budget=budget, env=perfweir.env) as simulation:
        nodes = [simulation.node(f"n{number}") for number in range(node_count)]

        def run(rounds, length):
            for node in nodes:
                for tid in range(1, thread_count + 1):
                    thread = node.thread(tid, role="worker")
                    for site, count in counts.items():
                        if count > 1 or tid == 1:
                            node.add(thread, site, count)
                            times[site] += rounds * count * SAMPLE
            assert send_counts(simulation, nodes, length, rounds)["peak"] <= budget

        run(60, 20 * SECOND)
        assert simulation.command("query", top=1)["ledger"]["folded"] > 0
        simulation.command("reload")
        counts["late"] = 100
        run(20, 5 * SECOND)
        job = simulation.job(top=50)
    check_sites(job, times)
    for site in "hot_0", "hot_11", "late":
        row = named(job["functions"], site)
        assert (row["threads"], row["max_ns"]) == (node_count * thread_count, times[site] / node_count / thread_count)


def test_cold_loops_of_many_nodes_keep_their_time_and_add_none_to_the_job(perfweir):
    node_count, thread_count, rounds = 300, 16, 60
    counts = {"hot": 500} | {f"cold_{number}": 10 for number in range(30)}
    with Simulation(budget=16 * MIB, env=perfweir.env) as simulation:
        nodes = [simulation.node(f"n{number}") for number in range(node_count)]
        for node in nodes:
            for tid in range(1, thread_count + 1):
                thread = node.thread(tid, role="worker")
                for site, count in counts.items():
                    node.add(thread, site, count)
                    loop = node.define("sites", f"in {site}",
                                       {"name": f"in {site}", "kind": "loop", "parent": node.ids["sites"][site][0]})
                    node.rows["threads", "details"].append(
                        {"thread": thread, "site": loop, "weight": count * SAMPLE * 9 // 10})
        send_counts(simulation, nodes, 20 * SECOND, rounds)
        job = simulation.job(top=50)
    each_ns = node_count * thread_count * rounds * SAMPLE
    assert job["summary"]["cpu_ns"] == sum(counts.values()) * each_ns
    for site, count in counts.items():
        function = named(job["functions"], site)
        assert (function["time_ns"], function["loops"][0]["time_ns"]) == (count * each_ns, count * each_ns * 9 // 10)
    assert named(job["functions"], "hot")["loops"][0]["threads"] == node_count * thread_count
    assert not all(function["threads"] for function in job["functions"])


def run_wide_nodes(simulation, node_count, worker_count, rounds):
    """Each worker has a helper beside it, and all have a counter. Returns the peak of memory."""
    nodes = [simulation.node(f"n{number}", sample_weight=SAMPLE) for number in range(node_count)]
    for number, node in enumerate(nodes):
        for pid in range(2, 2 + 2 * worker_count, 2):
            rank = number * worker_count + pid // 2
            worker = node.thread(pid, pid=pid, rank=rank)
            helper = node.thread(pid + 1, pid=pid, rank=rank, role="helper")
            node.add(worker, "solve", 100 + pid)
            node.add(helper, "listen", 1)
            node.count(worker, "page_faults", 3)
            node.count(helper, "page_faults", 1)
    return send_counts(simulation, nodes, 20 * SECOND, rounds)["peak"]


@pytest.mark.parametrize("budget, keeps_workers", [(5 * MIB, True), (MIB, False)])
def test_agents_that_were_let_in_stay_within_the_budget_with_exact_totals(perfweir, budget, keeps_workers):
    node_count, worker_count, rounds = 100, 80, 40
    with Simulation(budget=budget, env=perfweir.env) as simulation:
        nodes = [simulation.node(f"n{number}", sample_weight=SAMPLE) for number in range(node_count)]
        simulation.tick()
        assert run_wide_nodes(simulation, len(nodes), worker_count, rounds) <= budget
        simulation.command("reload")
        job, of_rank = simulation.job(top=5), simulation.job(rank=worker_count)
    samples = sum(100 + pid for pid in range(2, 2 + 2 * worker_count, 2))
    assert named(job["functions"], "solve")["time_ns"] == node_count * rounds * samples * SAMPLE
    assert job["summary"]["cpu_ns"] == node_count * rounds * (samples + worker_count) * SAMPLE
    assert job["summary"]["counters"]["page_faults"] == node_count * rounds * worker_count * 4
    assert (job["summary"]["threads"] == node_count * worker_count) == keeps_workers
    assert job["summary"]["load_balance_estimated"] != keeps_workers
    assert of_rank["summary"]["cpu_ns"] == rounds * (100 + 2 * worker_count) * SAMPLE
    assert not of_rank["summary"]["counters"] and not job["threads"][0].get("counters")
