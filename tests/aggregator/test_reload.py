"""Whatever the model saves it can load, however it has dropped and renumbered its threads and sites."""
import gzip
import random
from collections import Counter

import pytest

from batches import Part, column
from harness import ROOT, causes, named
from senders import stop
from simulation import SECOND, Simulation

POOL = "(other threads)"


def send(simulation, *parts):
    """As one interval of no length, which leaves its slice open."""
    return simulation.command("repeat", batches=[
        simulation.batch(part, simulation.now, simulation.now, forget=True) for part in parts])


def ended_threads(tids):
    part = Part()
    for tid in tids:
        part.add(part.thread(tid, ended=True), "task", 1000)
    return part


def thread_times(job):
    return sum(row["cpu_ns"] for row in job["threads"])


def test_ended_threads_in_an_open_slice_survive_two_million_sites(perfweir):
    per_batch, batch_count = 10_000, 210
    with Simulation(budget=8 << 30, env=perfweir.env) as simulation:
        send(simulation, ended_threads(range(2, 3002)))
        batch = simulation.batch(Part(), simulation.now, simulation.now, forget=True)
        batch["parts"][0] |= {"threads": [{"id": 0, "tid": 1}], "tables": [{
            "kind": "threads", "rows": 1, "thread": b"\0", "site": b"\0", "weight": column([1])}]}
        for turn in range(batch_count):
            batch["parts"][0]["sites"] = [{"id": id, "name": f"{turn}_{id}"} for id in range(per_batch)]
            simulation.command("repeat", batches=[batch])
        simulation.command("reload")
        snapshot = simulation.command("query")
    (job,) = snapshot["jobs"]
    assert job["summary"]["cpu_ns"] == thread_times(job) == 3000 * 1000 + batch_count
    assert snapshot["ledger"]["folded"] == 3000 - 1024
    assert named(job["threads"], POOL)["cpu_ns"] == (3000 - 1024) * 1000


def test_the_first_releases_checkpoint_with_half_pooled_threads_is_opened(perfweir):
    """The aggregator of commit 274ab0e wrote it from batches like those of the test above. Never make it again."""
    perfweir.dir.mkdir(0o700)
    perfweir.write("state/checkpoint", gzip.decompress((ROOT / "tests/frozen/checkpoint-half-pooled.gz").read_bytes()))
    for _ in range(2):
        snapshot = perfweir.snapshot()
        (job,) = snapshot["jobs"]
        assert job["summary"]["cpu_ns"] == thread_times(job) == 3000 * 1000 + 211
        assert named(job["functions"], "task")["time_ns"] == 3000 * 1000
        assert named(job["threads"], POOL)["cpu_ns"] == (3000 - 1024) * 1000
        assert [count for cause, count in causes(snapshot).items() if "earlier release" in cause] == [1]
        server = perfweir.serve()
        perfweir.run("agent", "--job", "job", perfweir.write("a.csv", "Index,KernelName\n0,k\n"))
        stop(server)


def test_threads_are_pooled_before_a_node_runs_out_of_numbers(simulation):
    simulation.command("limit", count=8192)
    for first in range(1, 20_000, 1000):
        send(simulation, ended_threads(range(first, first + 1000)))
    job = simulation.job()
    assert len(job["threads"]) < 8192 and thread_times(job) == 20_000 * 1000


def test_a_job_whose_regions_take_every_number_is_refused_more(simulation):
    simulation.command("limit", count=1000)

    def regions(node):
        part = Part(node=f"node{node}")
        for number in range(400):
            part.define("sites", number, {"name": f"region {node} {number}", "kind": "region"})
        return part

    send(simulation, regions(0), regions(1))
    with pytest.raises(AssertionError, match="too many loops and regions"):
        send(simulation, regions(2))
    simulation.command("reload")
    assert simulation.command("query")["ledger"]["rejected"] == 1


class Churn:
    """Streams whose threads and names come and go. Some keep their ids, and so use those of what was dropped."""

    def __init__(self, simulation, draw):
        self.simulation, self.draw = simulation, draw
        self.totals, self.serial, self.heard = Counter(), 0, Counter()

    def recent(self):
        """Mostly a new number, and otherwise one that was in use not long ago."""
        self.serial += 1
        return self.serial if self.draw.random() < 0.7 else max(1, self.serial - self.draw.randrange(3000))

    def add_samples(self, part):
        draw = self.draw
        thread_count, site_count = draw.choice([(3, 3), (3, 300), (300, 3), (100, 100)])
        threads = [part.thread(self.recent(), ended=draw.random() < 0.8) for _ in range(thread_count)]
        sites = [f"site_{self.recent()}" for _ in range(site_count)]
        for number in range(max(thread_count, site_count)):
            weight = draw.randrange(1, 10**draw.randrange(1, 9))
            part.add(threads[number % thread_count], sites[number % site_count], weight, cpu=draw.randrange(4))
            self.totals[part.job, "cpu_ns"] += weight
        part.count(draw.choice(threads), "cycles", 5)
        parent, _ = part.ids["sites"][sites[0]]
        for kind in "loop", "loop", "region":
            parent = part.define("sites", name := f"{kind}_{self.recent()}",
                                 {"name": name, "kind": kind, "parent": parent})
            part.rows["threads", "details"].append({"thread": draw.choice(threads), "site": parent, "weight": 1})

    def add_dispatches(self, part):
        for _ in range(self.draw.choice([1, 100])):
            part.dispatch(self.draw.randrange(2), f"kernel_{self.recent()}", 7, TCC_HIT=[1, 2, 3])
            self.totals[part.job, "gpu_ns"] += 7

    def step(self):
        simulation, draw = self.simulation, self.draw
        part = simulation.node(f"node{draw.randrange(2)}", f"job{draw.randrange(5) // 4}")
        simulation.now += draw.choice([0, 0, 0, 1, 1, 30, 900]) * SECOND
        may_be_given_up = simulation.now - self.heard[part] >= 60 * SECOND
        self.heard[part] = simulation.now
        if forget := may_be_given_up or draw.random() < 0.3:
            part.forget()
        draw.choice([self.add_samples] * 3 + [self.add_dispatches])(part)
        end = simulation.now - draw.choice([0, 0, 0, 20, 700]) * SECOND
        length = draw.choice([0, 1, 4, 400]) * SECOND // 4
        simulation.command("repeat", batches=[
            simulation.batch(part, end - length, end, forget=forget, merged=length > SECOND)])
        if draw.random() < 0.03:
            simulation.end(part)


@pytest.mark.parametrize("budget_mib, number_count", [(256, 2048), (256, 8192), (2, 1 << 22), (3, 4096)])
@pytest.mark.parametrize("seed", range(3))
def test_whatever_is_saved_loads_with_its_totals(perfweir, long_form, seed, budget_mib, number_count):
    draw = random.Random(seed)
    with Simulation(budget=budget_mib << 20, env=perfweir.env) as simulation:
        simulation.command("limit", count=number_count)
        churn = Churn(simulation, draw)
        for _ in range(200 if long_form else 20):
            for _ in range(draw.randrange(1, 30)):
                churn.step()
            simulation.command("reload")
            snapshot = simulation.command("query", top=1)
            assert not [row for row in snapshot["ledger"]["causes"] if "earlier release" in row["cause"]]
            for job in snapshot["jobs"]:
                for key in "cpu_ns", "gpu_ns":
                    assert (job["summary"].get(key) or 0) == churn.totals[job["name"], key]
        assert any("threads were pooled" in row["cause"] for row in snapshot["ledger"]["causes"])
