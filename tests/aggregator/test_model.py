"""The model's figures, on a made-up clock."""
import random

import pytest

import reference
from batches import column
from harness import named
from simulation import EPOCH, SAMPLE, SECOND

CATEGORIES = ["app", "app", "app", "math", "system", "openmp", "mpi"]
KEYS = {
    "functions": lambda row: row["name"], "kernels": lambda row: row["name"], "categories": lambda row: row["name"],
    "threads": lambda row: (row["node"], row["rank"], row["tid"]), "devices": lambda row: (row["node"], row["device"]),
}


def assert_holds(actual, expected, path):
    """Integers are exact; floats may be rounded, each thread's to a nanosecond."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_holds(actual[key], value, f"{path}.{key}")
    elif isinstance(expected, float):
        assert actual == pytest.approx(expected, rel=1e-7, abs=2 if path.endswith("_ns") else 1e-9), path
    else:
        assert actual == expected, path


def assert_job(job, figures):
    for name, expected in figures.items():
        actual = job[name] if name == "summary" else {KEYS[name](row): row for row in job[name]}
        assert name == "summary" or actual.keys() == expected.keys(), name
        assert_holds(actual, expected, name)


class RandomJob:
    """Nodes of unlike sizes, whose batches come out of step and sometimes late."""

    def __init__(self, simulation, seed):
        self.simulation, self.random = simulation, random.Random(seed)
        self.samples, self.dispatches, self.ends, self.held = [], [], [], []
        self.largest = self.random.choice([100, SECOND, 1 << 63])
        self.channel_count = self.random.choice([4, 32, 70])
        self.nodes = [simulation.node(f"n{number}") for number in range(3)]
        self.workers = [(node.node, 2 * number + tid % 2, tid) for number, node in enumerate(self.nodes)
                        for tid in range(self.random.choice([2, 5, 70]))]
        self.devices = [(node.node, str(device)) for node in self.nodes for device in range(2)]

    def fill(self, node, end):
        draw = self.random
        for name, rank, tid in self.workers:
            if name != node.node:
                continue
            thread = node.thread(tid, rank=rank, role="worker")
            for site in [0] * (tid == 0) + draw.sample(range(1, 21), draw.choice([0, 0, 1, 3])):
                sample = reference.Sample(end, name, rank, tid, f"f{site}", CATEGORIES[site % len(CATEGORIES)],
                                          draw.randrange(1, self.largest) + 10**8)
                node.add(thread, sample.site, sample.weight, sample.category)
                self.samples.append(sample)
        for device in "01":
            kernel = draw.randrange(5)
            channels = {name: [draw.randrange(1, self.largest) for _ in range(self.channel_count)]
                        for name in ("TCC_HIT", "TCC_MISS")}
            dispatch = reference.Dispatch(end, node.node, device, f"k{kernel}", "app" if kernel else "gpu",
                                          draw.randrange(self.largest), channels)
            node.dispatch(device, dispatch.kernel, dispatch.duration, dispatch.category, **channels)
            self.dispatches.append(dispatch)

    def advance(self):
        start = self.simulation.now
        self.simulation.now = end = start + self.random.choice([SECOND // 2, SECOND, 3 * SECOND, 7 * SECOND])
        self.ends.append((start, end))
        for node in self.nodes:
            self.fill(node, end)
            self.held.append(self.simulation.batch(node, start, end))
        if self.random.random() < 0.7:
            self.deliver()

    def deliver(self):
        self.simulation.command("repeat", batches=self.held)
        self.held = []

    def check(self, job, start=0, end=1 << 63):
        def inside(records):
            return [record for record in records if start <= record.end < end]
        elapsed = sum(to - since for since, to in self.ends if start <= to < end)
        assert_job(job, reference.cpu_figures(inside(self.samples), self.workers, elapsed))
        assert_job(job, reference.gpu_figures(inside(self.dispatches), self.devices))


def instant(seconds):
    return round(seconds * 1000) * 10**6


@pytest.mark.parametrize("seed", range(4))
def test_every_figure_of_every_window_equals_the_naive_reference(simulation, seed):
    job = RandomJob(simulation, seed)
    for step in range(1, 301):
        job.advance()
        if step % 75 and step != 5:
            continue
        job.deliver()
        if step == 150:
            simulation.command("reload")
        job.check(simulation.job())
        for name, length in {"10s": 10 * SECOND, "1m": 60 * SECOND, "10m": 600 * SECOND}.items():
            window = simulation.job(window=name)
            start = instant(window["window"]["from"])
            assert instant(window["window"]["to"]) == simulation.now
            assert min(length, simulation.now - EPOCH) <= simulation.now - start <= length + length // 6
            job.check(window, start)


def test_a_stretch_of_the_history_is_exact_and_names_what_was_hot_then(simulation):
    node = simulation.node()
    for site in ["early", "middle", "late"]:
        node.add(node.thread(1), site, 60 * SECOND)
        simulation.tick(60 * SECOND, times=10 * 60)
    job = simulation.job(**{"from": 19 * 3600 * SECOND, "to": 20 * 3600 * SECOND})
    assert [job["window"][edge] - EPOCH / SECOND for edge in ("from", "to")] == [19 * 3600, 20 * 3600]
    assert [(row["name"], row["time_ns"]) for row in job["functions"]] == [("middle", 3600 * SECOND)]


def test_sums_pass_64_bits(simulation):
    node = simulation.node()
    node.add(node.thread(1), "f", (1 << 64) - 1)
    node.dispatch(0, "k", (1 << 64) - 1, TCC_HIT=[(1 << 64) - 1, 1])
    simulation.tick(times=1000)
    job = simulation.job()
    assert job["summary"]["cpu_ns"] == job["summary"]["gpu_ns"] == 1000 * ((1 << 64) - 1)
    assert job["kernels"][0]["counters"]["TCC_HIT"] == 1000 << 64


def test_a_late_node_is_no_straggler(simulation):
    prompt, late = simulation.node("prompt"), simulation.node("late")
    for second in range(8):
        for node in (prompt, late):
            node.add(node.thread(1), "f", SECOND)
        simulation.tick(silent=[late] if second >= 4 else [])
    assert simulation.job(window="10s")["summary"]["load_balance"] == pytest.approx(1)


def test_nodes_that_run_one_after_another_are_no_more_than_fully_efficient(simulation):
    for name in "abcd":
        node = simulation.node(name)
        node.add(node.thread(1), "f", SECOND)
        simulation.tick(times=20)
        simulation.end(node)
    summary = simulation.job()["summary"]
    assert summary["elapsed_ns"] == 80 * SECOND
    assert summary["parallel_efficiency"] <= summary["communication_efficiency"] <= 1


def test_a_merged_batch_counts_only_in_windows_that_hold_all_of_it(simulation):
    node = simulation.node()
    simulation.tick()
    simulation.now += 30 * SECOND
    node.add(node.thread(1), "f", 30 * SECOND)
    simulation.command("repeat", batches=[simulation.batch(node, EPOCH + SECOND, simulation.now, merged=True)])
    short, long = simulation.job(window="10s"), simulation.job(window="1m")
    assert (short["summary"]["cpu_ns"], short["window"]["incomplete_nodes"]) == (0, 1)
    assert (long["summary"]["cpu_ns"], long["window"]["incomplete_nodes"]) == (30 * SECOND, 0)


def test_a_worker_that_sleeps_still_counts_and_a_progress_thread_does_not(simulation):
    node = simulation.node(sample_weight=SAMPLE)
    busy, sleeper, progress = (node.thread(tid) for tid in (1, 2, 3))
    for second in range(30):
        node.add(busy, "f", SECOND)
        node.add(progress, "opal_progress", SECOND, "mpi")
        if second < 5:
            node.add(sleeper, "f", SECOND)
        simulation.tick()
    summary = simulation.job(window="10s")["summary"]
    assert (summary["threads"], summary["helpers"], summary["load_balance"]) == (2, 1, 0.5)


def test_the_slow_one_of_eight_gpus_is_named_though_all_are_busy(simulation):
    node = simulation.node()
    for device in range(8):
        node.dispatch(device, "gemm", SECOND if device == 5 else SECOND // 2)
        if device != 5:
            node.dispatch(device, "ncclAllReduce", SECOND // 2, "gpu")
    simulation.tick(times=20)
    job = simulation.job()
    assert {row["time_ns"] for row in job["devices"]} == {20 * SECOND}
    assert job["summary"]["gpu_load_balance"] == 4.5 / 8
    assert job["findings"][0]["text"].startswith("gpu 5 straggles")


@pytest.mark.parametrize("slow_share", [0.1, 0.13])
def test_50000_sampled_threads_are_within_noise_only_if_they_are_even(simulation, slow_share):
    draw, sample_count = random.Random(1), 60 * 99
    for number in range(500):
        node = simulation.node(f"n{number}", sample_weight=SECOND // 99)
        for tid in range(100):
            share = slow_share if (number, tid) == (77, 7) else 0.1
            useful = round(draw.gauss(share * sample_count, (share * (1 - share) * sample_count) ** 0.5))
            node.add(node.thread(tid), "work", useful * (SECOND // 99))
            node.add(node.thread(tid), "barrier", (sample_count - useful) * (SECOND // 99), "openmp")
    simulation.tick(60 * SECOND)
    job, is_even = simulation.job(top=5), slow_share == 0.1
    summary = job["summary"]
    assert summary["threads"] == 50_000 and summary["load_balance"] < 0.9
    assert summary["load_balance_even"] == pytest.approx(0.86, abs=0.01)
    assert summary["load_balance_within_noise"] == named(job["functions"], "work")["imbalance_within_noise"] == is_even
    assert ({finding["kind"] for finding in job["findings"]} == {"waiting"}) == is_even


@pytest.mark.parametrize("fault, message", [
    ({"site": column([9])}, "id 9 is not among the `sites`"),
    ({"weight": b"123"}, "column `weight` must hold 1 integers"),
    ({"scale": 1 << 63}, "must fit 64 bits"),
    ({"kind": "other"}, "kind"),
])
def test_a_malformed_batch_changes_no_figure(simulation, fault, message):
    node = simulation.node()
    node.add(node.thread(1), "f", 5)
    simulation.tick()
    node.add(node.thread(1), "f", 7)
    batch = simulation.batch(node, simulation.now, simulation.now)
    tables = batch["parts"][0]["tables"]
    tables.append(tables[0] | fault)
    with pytest.raises(AssertionError, match=message):
        simulation.command("repeat", batches=[batch])
    snapshot = simulation.command("query")
    assert (snapshot["ledger"]["records"], snapshot["ledger"]["rejected"]) == (1, 1)
    assert snapshot["jobs"][0]["summary"]["cpu_ns"] == 5
