"""Cross-builds the minimal programs for ARM, and under qemu-user streams a file between them and this machine's."""
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from bench.measure import PERFWEIR, Command, running, snapshot, wait_until
from cross_build import MACHINES, cross_build, library_directories, quietly

ROWS, KERNELS, CHANNELS = 20_000, 7, 32


def write_dispatches(path: Path) -> dict[str, object]:
    """Returns the totals, several of which pass 2^32 and 2^53."""
    times = [1000 + row * 123_457 for row in range(ROWS)]
    header = ",".join(f"TCC_HIT[{channel}]" for channel in range(CHANNELS))
    with path.open("w") as file:
        print(f"Index,KernelName,gpu-id,BeginNs,EndNs,{header}", file=file)
        for row, time in enumerate(times):
            hits = ",".join(str((channel << 40) + row) for channel in range(CHANNELS))
            print(f"{row},kernel_{row % KERNELS},0,{1 << 60},{(1 << 60) + time},{hits}", file=file)
    return {"dispatches": ROWS, "kernels": {f"kernel_{i}": sum(times[i::KERNELS]) for i in range(KERNELS)},
            "channels": [ROWS * (channel << 40) + sum(range(ROWS)) for channel in range(CHANNELS)], "lost": 0}


def streams_exactly(agent: Command, aggregator: Command) -> bool:
    with tempfile.TemporaryDirectory() as directory:
        state, endpoint, dispatches = (Path(directory) / name for name in ("state", "endpoint", "dispatches.csv"))
        expected = write_dispatches(dispatches)
        with running([*aggregator, "--dir", state], stderr=subprocess.DEVNULL):
            wait_until((state / "endpoint").exists, "the aggregator")
            shutil.copy(state / "endpoint", endpoint)
            quietly([*agent, "--endpoint", endpoint, dispatches])
            found = snapshot("--dir", state, "--top", "all")
    (job,) = found["jobs"]
    return expected == {"dispatches": job["summary"]["dispatches"],
                        "kernels": {kernel["name"]: kernel["time_ns"] for kernel in job["kernels"]},
                        "channels": job["devices"][0]["channels"]["TCC_HIT"]["totals"],
                        "lost": found["ledger"]["lost"] + found["ledger"]["rejected"]}


def main() -> None:
    results = []
    for machine in MACHINES:
        root, directory = cross_build(machine)
        libraries = ":".join(map(str, library_directories(machine, root)))
        emulator = [f"qemu-{machine}", "-L", root, "-E", f"LD_LIBRARY_PATH={libraries}"]
        agent = [*emulator, directory / "perfweir-agent"]
        aggregators: dict[str, Command] = {
            "this machine's serve --memory 16M": [PERFWEIR, "serve", "--memory", "16M"],
            "its own aggregator": [*emulator, directory / "perfweir-aggregator"]}  # the emulator's memory would count
        for name, aggregator in aggregators.items():
            results.append(streams_exactly(agent, aggregator))
            print(f"{machine} agent to {name}: {ROWS} dispatches, totals {'exact' if results[-1] else 'WRONG'}")
    if not all(results):
        sys.exit("totals differ")
