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
