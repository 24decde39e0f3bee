"""Long jobs on a made-up clock, through the model alone: a week of one node, and three days of 512.

The budget is what `serve` leaves the model by default, with that many agents connected.
"""
import subprocess
import sys
import time

from bench import measure
from batches import Part
from simulation import SAMPLE, SECOND, Simulation

MIB = 1 << 20
BUDGET, SITES, DAY_S = 165 * MIB, 16, 86_400


class Job:
    def __init__(self, simulation: Simulation, nodes: int, threads: int) -> None:
        self.simulation, self.threads = simulation, threads
        self.nodes = [simulation.node(f"node{number}", sample_weight=SAMPLE) for number in range(nodes)]
        self.records = self.cpu_ns = 0

    def fill(self, node: Part, rank: int, length_s: int) -> None:
        for tid in range(self.threads):
            for site in range(SITES):
                weight = (1 + (site + tid + rank) % 11) * length_s * SAMPLE
                node.add(node.thread(tid, rank=rank), f"site_{site}", weight, "app" if site else "mpi")

    def run(self, length_s: int, times: int) -> int:
        """Returns the bytes that the model uses afterwards."""
        for rank, node in enumerate(self.nodes):
            self.fill(node, rank, length_s)
            self.cpu_ns += times * sum(row["weight"] for rows in node.rows.values() for row in rows)
        self.records += times * len(self.nodes) * self.threads * SITES
        return int(self.simulation.tick(length_s * SECOND, times)["used"])


def live(nodes: int, threads: int, days: int, interval_s: int) -> bool:
    print(f"{nodes} x {threads} threads, a batch every {interval_s} s\n{'DAY':>6}{'ns/RECORD':>12}{'MODEL MiB':>12}")
    with Simulation(BUDGET) as simulation:
        job, pid, costs = Job(simulation, nodes, threads), simulation.process.pid, []
        job.run(1, 1)
        for day in range(1, days + 1):
            records, cpu_s = job.records, measure.cpu_seconds(pid)
            used = job.run(interval_s, DAY_S // interval_s)
            costs.append((measure.cpu_seconds(pid) - cpu_s) / (job.records - records) * 1e9)
            print(f"{day:6}{costs[-1]:12.1f}{used / MIB:12.2f}", flush=True)
        job.run(10, 70)
        job.run(1, 70)
        began = time.monotonic()
        figures = simulation.job(top=SITES)
        print(f"  a snapshot in {time.monotonic() - began:.3f} s, with {len(figures['history'])} steps of history")
        peak = simulation.command("repeat")["peak"]
        print(f"  the model's peak was {peak / MIB:.1f} MiB, and the process's {measure.memory_mib(pid):.1f} MiB")
        is_whole = all(row["threads"] == nodes * threads for row in figures["functions"])
        return figures["summary"]["cpu_ns"] == job.cpu_ns and is_whole and peak <= BUDGET and costs[-1] < 1.5 * costs[0]


def main() -> None:
    subprocess.run(["ninja", "-C", measure.BUILD, "--quiet", "tests/simulator"], check=True)
    if not all([live(1, 16, 7, 1), live(512, 96, 3, 300)]):
        sys.exit("a total is wrong, detail was lost, or memory or cost has grown")
