"""One aggregator on one core with --memory 2G, and 10,000 made-up nodes on loopback that replay a real program's
batches: its load, every view while they send, a restart, 20 viewers during a flood, and exact totals. All that runs on
4 nodes as well. Then come as many nodes that are twice as wide, for which only totals, memory and the warning count.

FLEET_NODES sets another number, with memory in proportion, and FLEET_PROGRAM another of replay.py's programs. A view's
time is from its start until it is drawn. Viewers share a core with the made-up nodes.
"""
import contextlib
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from bench.measure import PERFWEIR, cpu_seconds, memory_mib, running, serving, snapshot, until_it_shows, wait_until
from bench.replay import WORKERS, Script, script_of

NODES_PER_PROCESS = 2500  # of four descriptors each
JOB, HOT_PCT = "fleet", 2
AGE_S = 800  # so that every window is full
WINDOWS = ["10s", "1m", "10m", "total"]
VIEWERS, ROUNDS, STRETCH_S = 20, 3, 10
LOAD_S = 100  # so that slices of every length age meanwhile
FLOOD_NODES = 2
FLOOD_ROUNDS = 5  # since a checkpoint falls into some
LOAD_MAX_PCT, DRAW_MAX_MS, RECONNECT_MAX_S, SLOWING_MAX_PCT = 60, 250, 30, 10


class Trial:
    def __init__(self, stack: contextlib.ExitStack, node_count: int, workers: int = WORKERS) -> None:
        self.stack, self.node_count, self.memory_mib = stack, node_count, max(256, node_count * 2048 // 10000)
        self.script: Script = script_of(os.environ.get("FLEET_PROGRAM", "gromacs"), workers)
        self.directory = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "state"
        self.fleets: list[subprocess.Popen[bytes]] = []
        self.misses: list[str] = []
        self.peak_mib = 0.0
        self.start_server()
        print(f"{node_count:,} nodes of {self.script.threads} threads, --memory {self.memory_mib}M", flush=True)

    def start_server(self) -> None:
        self.server = self.stack.enter_context(serving(self.directory, "--memory", f"{self.memory_mib}M"))
        for task in Path(f"/proc/{self.server.pid}/task").iterdir():
            os.sched_setaffinity(int(task.name), [max(os.sched_getaffinity(0))])

    def start_fleet(self, first: int, count: int, age: str) -> None:
        command = self.script.command(self.directory, first, count, age)
        self.fleets.append(self.stack.enter_context(running(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)))

    def keep_batches(self, is_wanted: bool) -> None:
        for fleet in self.fleets:
            if fleet.stdin and not fleet.stdin.closed:
                os.write(fleet.stdin.fileno(), b"%d" % is_wanted)

    def await_checkpoint(self) -> None:
        """A node that ends asks for one. That node came first, since a full aggregator takes no newcomer."""
        first = self.fleets[0]
        assert first.stdin
        first.stdin.close()
        first.wait()

    def command(self, *words: str) -> list[str]:
        return [str(PERFWEIR), *words, "--dir", str(self.directory)]

    def glance(self) -> Any:
        """The ledger and the agents, with next to no work."""
        return snapshot("--dir", self.directory, "--node", "node00000", "--top", "1")

    def check(self, what: str, value: float, unit: str, limit: float, note: str = "") -> None:
        print(f"  {what:34}{value:8.1f} {unit:4} at most {limit:<6}{note}", flush=True)
        if value > limit:
            self.misses.append(f"{what} on {self.node_count} nodes")


def gather(trial: Trial, age_s: int = AGE_S) -> None:
    trial.start_fleet(trial.node_count + FLOOD_NODES, 1, str(age_s))
    for first in range(0, trial.node_count, NODES_PER_PROCESS):
        trial.start_fleet(first, min(NODES_PER_PROCESS, trial.node_count - first), str(age_s))
    for fleet in trial.fleets:
        assert fleet.stdout and fleet.stdout.readline() == b"caught up\n"


def await_present(trial: Trial) -> None:
    def is_current() -> bool:
        time.sleep(5 if trial.node_count > 100 else 1)
        if trial.glance()["warning"]:
            return False
        job = snapshot("--dir", trial.directory, "--window", "10s", "--top", "1")["jobs"][0]
        return bool(sum(job["summary"]["states"].values()) > 8e9 * trial.script.workers * trial.node_count)

    wait_until(is_current, "the nodes to catch up", patience_s=600)


def ingest(trial: Trial, length_s: float = STRETCH_S) -> tuple[float, float]:
    """Records, and the aggregator's CPU time, in a second."""
    def read() -> tuple[float, float, float]:
        seen = trial.glance()
        return seen["ledger"]["records"], cpu_seconds(trial.server.pid), seen["time"]

    before = read()
    time.sleep(length_s)
    records, cpu_s, wall_s = (after - earlier for after, earlier in zip(read(), before))
    return records / wall_s, cpu_s / wall_s


@contextlib.contextmanager
def views(trial: Trial) -> Iterator[dict[str, Callable[[], object]]]:
    """A way to draw each view."""
    def run(line: str) -> object:
        return subprocess.run(trial.command(*line.split()), stdout=subprocess.DEVNULL, check=True)

    def fetch(address: str) -> object:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(address) as reply:
            return reply.read()

    lines = [f"report --window {window}" for window in WINDOWS]
    lines += ["report --format json --top 20", "report --format csv --top 20", "report --format html", "tail --count 1",
              "report --from 5m --to 10m", "jobs", "stacks", f"compare {JOB}@0..5m {JOB}@5m..10m"]
    with running(trial.command("web"), stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as web:
        assert web.stdout
        url = web.stdout.readline().decode().strip()
        top = partial(until_it_shows, trial.command("top"), b"balance")
        yield {line: partial(run, line) for line in lines} | {"top": top} | {
            f"web /{path}": partial(fetch, url.replace("/?", f"/{path}?")) for path in ("api/snapshot", "metrics")}


def drawing_ms(draw: Callable[[], object]) -> float:
    time.sleep(1.1)  # so that nothing is cached
    start_s = time.monotonic()
    draw()
    return 1000 * (time.monotonic() - start_s)


def time_views(trial: Trial) -> None:
    with views(trial) as drawers:
        for name, draw in drawers.items():
            trial.check(name, statistics.median(drawing_ms(draw) for _ in range(ROUNDS)), "ms", DRAW_MAX_MS)


def restart(trial: Trial) -> None:
    trial.keep_batches(True)
    time.sleep(3)  # a busy fleet reads that late, and must not drop what the checkpoint lacks
    trial.await_checkpoint()
    time.sleep(STRETCH_S)
    trial.peak_mib = memory_mib(trial.server.pid)
    trial.server.kill()
    trial.server.wait()
    (trial.directory / "endpoint").unlink()
    start_s = time.monotonic()
    trial.start_server()

    def are_back() -> bool:
        time.sleep(0.5)
        return bool(trial.glance()["agents"]["gone"] == 0)

    wait_until(are_back, "the nodes to reconnect")
    trial.check("all back after SIGKILL", time.monotonic() - start_s, "s", RECONNECT_MAX_S,
                f"CPU {cpu_seconds(trial.server.pid):.1f}")
    trial.keep_batches(False)
    await_present(trial)


def check_detail(trial: Trial) -> None:
    for window in "1m", "total":
        functions = snapshot("--dir", trial.directory, "--window", window, "--top", "50")["jobs"][0]["functions"]
        hot = [row for row in functions if row["coverage_pct"] > HOT_PCT and row["name"] != "(other)"]
        trial.check(f"hot functions without spread, {window}", sum(not row["threads"] for row in hot), "", 0,
                    f"of {len(hot)}")


def flood_among_viewers(trial: Trial) -> None:
    trial.start_fleet(trial.node_count, FLOOD_NODES, "flood")
    alone, watched = [], []
    for _ in range(FLOOD_ROUNDS):
        alone.append(ingest(trial))
        with contextlib.ExitStack() as viewers:
            for window in WINDOWS * (VIEWERS // len(WINDOWS)):
                viewers.enter_context(running(trial.command("tail", "--window", window), stdout=subprocess.DEVNULL))
            watched.append(ingest(trial))
    rates = [statistics.median(records / cpu_s for records, cpu_s in each) / 1e6 for each in (alone, watched)]
    trial.check(f"a flood is slowed by {VIEWERS} viewers", 100 - 100 * rates[1] / rates[0], "%", SLOWING_MAX_PCT,
                f"from {rates[0]:.1f} to {rates[1]:.1f} M records a CPU-second")


def check_totals(trial: Trial) -> None:
    for fleet in trial.fleets:
        assert fleet.stdin
        fleet.stdin.close()
    sent = [[int(word) for word in fleet.stdout.read().split() if word.isdigit()] for fleet in trial.fleets
            if fleet.stdout]
    records, weights = 0, Counter[str]()
    for count, batch_records, batch_weights in zip(map(sum, zip(*sent)), trial.script.records, trial.script.weights):
        records += count * batch_records
        weights.update({name: count * weight for name, weight in batch_weights.items()})
    seen = snapshot("--dir", trial.directory, "--top", "1000")
    (job,) = seen["jobs"]
    shown, errors = Counter[str](), Counter[str]()
    for row in job["functions"]:
        shown[row["name"]] += row["time_ns"]
        errors[row["name"]] += row["error_ns"]
    wrong = sum(not shown[name] <= weights[name] <= shown[name] + errors[name] for name in shown.keys() - {"(other)"})
    totals = seen["ledger"]["records"], seen["ledger"]["lost"], job["summary"]["cpu_ns"]
    trial.check("wrong functions", wrong, "", 0, f"of {len(shown)}")
    trial.check("wrong totals", totals != (records, 0, weights.total()), "", 0,
                f"{totals[0]:,} of {records:,} records, {totals[2]:,} of {weights.total():,} ns")
    trial.check("fleets that failed", sum(fleet.wait() != 0 for fleet in trial.fleets), "", 0)
    trial.check("peak resident size", max(trial.peak_mib, memory_mib(trial.server.pid)), "MiB", trial.memory_mib)


def misses(node_count: int) -> list[str]:
    with contextlib.ExitStack() as stack:
        trial = Trial(stack, node_count)
        gather(trial)
        await_present(trial)
        records, share = ingest(trial, min(LOAD_S, node_count))
        trial.check("load on its core", 100 * share, "%", LOAD_MAX_PCT, f"{records / 1e6:.2f} M records a second")
        time_views(trial)
        restart(trial)
        check_detail(trial)
        flood_among_viewers(trial)
        check_totals(trial)
    return trial.misses


def misses_at_twice_the_load(node_count: int) -> list[str]:
    with contextlib.ExitStack() as stack:
        trial = Trial(stack, node_count, 2 * WORKERS)
        gather(trial, 1)  # an aggregator that is behind would never take in a long past
        time.sleep(LOAD_S)
        _, share = ingest(trial)
        seen = snapshot("--dir", trial.directory, "--window", "10s", "--top", "1")
        covered_pct = sum(seen["jobs"][0]["summary"]["states"].values()) / (1e8 * trial.script.workers * node_count)
        trial.check("behind without saying so", covered_pct < 50 and not seen["warning"], "", 0,
                    f"load {share:.0%}, {covered_pct:.0f}% of the last 10 s is in; {seen['warning']}")
        check_totals(trial)
    return trial.misses


def try_small_and_large(*trials: Callable[[int], list[str]]) -> None:
    """Only the first runs small too."""
    descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (descriptors, descriptors))
    node_count = int(os.environ.get("FLEET_NODES", 10000))
    if missed := trials[0](4) + [miss for trial in trials for miss in trial(node_count)]:
        sys.exit("missed: " + "; ".join(missed))


def main() -> None:
    try_small_and_large(misses, misses_at_twice_the_load)
