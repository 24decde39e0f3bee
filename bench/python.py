"""Python's functions: their shares on every build of CPython, and the agent's cost beside Austin's and py-spy's.

Each tool samples the same PyTorch training loop at the same rate. No tool's start-up counts, nor the import of PyTorch.
"""
import contextlib
import json
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.measure import (PERFWEIR, ROOT, Command, conda_environment, cpu_seconds, memory_mib, running, snapshot,
                           wait_until)
from bench.real_programs import as_ordinary_user
from bench.stack_cost import agent_of, unseen_rings_mib

import pythons

HZ = 99
TRAINING_S = 60
FIRST_S = 10
PAIRING_S = 4
SHARES_S = 7
CHURN_S = 120
GROWTH_MAX_MIB = 1
AUSTIN_SHARE_MAX = 1 / 3
RESIDENT_MAX_MIB = 24
COMPLETE_MIN_PCT = 95
ONE_THREAD = ["env", "OPENBLAS_NUM_THREADS=1", "OMP_NUM_THREADS=1"]


@dataclass
class Usage:
    sample_us: float
    first_sample_us: float  # in the first FIRST_S
    resident_mib: float


def script(name: str, scratch: Path) -> Path:
    return Path(shutil.copy(pythons.SCRIPTS / name, scratch))


def job_in(scratch: Path, *options: str) -> Any:
    return snapshot("--dir", scratch / "state", "--top", "all", *options)["jobs"][0]


def worst_share_error(python: Path, scratch: Path) -> tuple[str, float, float]:
    """Also the percentage of whole stacks."""
    truth = subprocess.check_output(
        [*as_ordinary_user(scratch), PERFWEIR, "run", f"--dir={scratch}/state", "--hz=999", "--", python,
         script("shares.py", scratch), str(SHARES_S), "100"], stderr=subprocess.DEVNULL)
    job = job_in(scratch)
    errors: dict[str, float] = pythons.share_errors(job, json.loads(truth))
    name, error = max(errors.items(), key=lambda item: abs(item[1]))
    return name, error, job["summary"]["stacks_complete_pct"]


def training(scratch: Path) -> Command:
    return [*ONE_THREAD, "/usr/bin/python3", script("training.py", scratch), str(TRAINING_S)]


def await_ready(scratch: Path) -> str:
    wait_until(lambda: (scratch / "ready").exists() and (scratch / "ready").read_text(), "PyTorch", 600)
    return (scratch / "ready").read_text()


def while_training(tool: int, scratch: Path) -> tuple[float, float, float]:
    """The tool's CPU seconds in all and in the first FIRST_S on the clock, and all the seconds on the clock."""
    time.sleep(2)
    start_s, begun = cpu_seconds(tool), time.monotonic()
    (scratch / "begin").touch()
    time.sleep(FIRST_S)
    first_s = cpu_seconds(tool) - start_s
    wait_until((scratch / "end").exists, "the training", 900)
    return cpu_seconds(tool) - start_s, first_s, time.monotonic() - begun


def ours(scratch: Path) -> tuple[Usage, float]:
    """Also the percentage of whole stacks. Only time on a CPU, outside the kernel, gives a sample."""
    state = scratch / "state"
    command: Command = [*as_ordinary_user(scratch), PERFWEIR, "run", f"--dir={state}", "--", *training(scratch)]
    with running(command, cwd=scratch, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL) as job:
        await_ready(scratch)
        agent = agent_of(state)
        assert agent
        cpu_s, first_s, wall_s = while_training(agent, scratch)
        resident_mib = memory_mib(agent) + unseen_rings_mib(agent)
        job.communicate()
    report = job_in(scratch)
    kernel_pct = sum(row["coverage_pct"] for row in report["functions"] if row["name"] == "(kernel)")
    samples = HZ * TRAINING_S * (1 - kernel_pct / 100)
    usage = Usage(1e6 * cpu_s / samples, 1e6 * first_s / (samples * FIRST_S / wall_s), resident_mib)
    return usage, report["summary"]["stacks_complete_pct"]


def theirs(tool: Command, scratch: Path) -> Usage:
    """These sample by the clock, whether the program runs or not. The pid follows the command."""
    with running(training(scratch), cwd=scratch, stdin=subprocess.PIPE) as job:
        pid = await_ready(scratch)
        with running([*tool, pid], cwd=scratch, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as sampler:
            cpu_s, first_s, wall_s = while_training(sampler.pid, scratch)
            resident_mib = memory_mib(sampler.pid)
            sampler.send_signal(signal.SIGINT)
        job.communicate()
    return Usage(1e6 * cpu_s / (wall_s * HZ), 1e6 * first_s / (FIRST_S * HZ), resident_mib)


def check_shares() -> list[str]:
    missed = []
    print("BUILD    WHOLE STACKS   LARGEST ERROR, IN POINTS")
    for build in pythons.BUILDS:
        if not (python := pythons.executable(build)):
            missed.append(f"{build}, which needs micromamba")
            continue
        with tempfile.TemporaryDirectory() as directory:
            name, error, complete_pct = worst_share_error(python, Path(directory))
        print(f"{build:9}{complete_pct:11.1f}%{error:+8.1f}  {name}", flush=True)
        missed += [f"{build}: {name}"] * (abs(error) > pythons.SHARE_ERROR_MAX)
    return missed


def show_pairing() -> None:
    """Two processes, in each of which two callers reach different libraries through one line."""
    print("\nµs A CALL   WRONG CALLER   NO CALLER")
    for call_us in 10000, 1000, 100:
        with tempfile.TemporaryDirectory() as directory:
            scratch = Path(directory)
            subprocess.run([*as_ordinary_user(scratch), PERFWEIR, "run", f"--dir={scratch}/state", "--", "sh", "-c",
                            '"$@" & "$@"; wait', "sh", "/usr/bin/python3", script("scenes.py", scratch),
                            "two_libraries", str(PAIRING_S), str(call_us)], stderr=subprocess.DEVNULL, check=True)
            folded = subprocess.check_output([PERFWEIR, "report", f"--dir={scratch}/state", "--format=folded"],
                                             text=True)
        weights = pythons.pairing_weights(folded)
        total = sum(weights.values())
        print(f"{call_us:9}{weights['wrong'] / total:15.1%}{weights['none'] / total:12.1%}", flush=True)


def check_cost() -> list[str]:
    if not (peers := conda_environment("python-peers", "austin", "py-spy")):
        return ["the cost, which needs micromamba"]
    spy: Command = [peers / "py-spy", "record", "-r", str(HZ), "-f", "raw", "-o", "profile"]
    tools: dict[str, Command] = {"Austin": [peers / "austin", "-i", str(10**6 // HZ), "-o", "profile", "-p"],
                                 "py-spy --nonblocking": [*spy, "--nonblocking", "-p"],
                                 "py-spy --native": [*spy, "--native", "-p"]}
    with tempfile.TemporaryDirectory() as directory:
        our, complete_pct = ours(Path(directory))
    print(f"\n{'':22}µs A SAMPLE  AT FIRST     MiB\n{'perfweir':22}{our.sample_us:11.1f}{our.first_sample_us:10.1f}"
          f"{our.resident_mib:8.1f}   {complete_pct:.1f}% of stacks whole", flush=True)
    usages = {}
    for label, tool in tools.items():
        with tempfile.TemporaryDirectory() as directory:
            usages[label] = usage = theirs(tool, Path(directory))
        print(f"{label:22}{usage.sample_us:11.1f}{usage.first_sample_us:10.1f}{usage.resident_mib:8.1f}", flush=True)
    targets = {"a third of Austin's CPU": our.sample_us <= AUSTIN_SHARE_MAX * usages["Austin"].sample_us,
               f"{RESIDENT_MAX_MIB} MiB": our.resident_mib <= RESIDENT_MAX_MIB,
               f"{COMPLETE_MIN_PCT}% whole stacks": complete_pct >= COMPLETE_MIN_PCT}
    return [target for target, is_met in targets.items() if not is_met]


def check_growth() -> list[str]:
    """The agent's private memory, while a program makes and frees functions as fast as it can. The agent's caches
    must fill within the first half, which takes some 150,000 samples."""
    with tempfile.TemporaryDirectory() as directory:
        scratch = Path(directory)
        state, sizes = scratch / "state", []
        with running([*as_ordinary_user(scratch), PERFWEIR, "run", f"--dir={state}", "--hz=4999", "--",
                      "/usr/bin/python3", script("hostile.py", scratch), "churn", str(CHURN_S)],
                     stderr=subprocess.DEVNULL) as job:
            wait_until(lambda: agent_of(state), "the agent")
            agent = agent_of(state)
            assert agent
            with contextlib.suppress(OSError, IndexError):
                while job.poll() is None:
                    sizes.append(memory_mib(agent, "RssAnon"))
                    time.sleep(0.5)
            job.wait()
    earlier, later = max(sizes[:len(sizes) // 2]), max(sizes)
    print(f"\nunder churn: {earlier:.1f} MiB private at most in the first half, and {later:.1f} in all", flush=True)
    return ["no growth under churn"] * (later > earlier + GROWTH_MAX_MIB)


def main() -> None:
    missed = check_shares() + check_cost() + check_growth()
    show_pairing()
    tests = [sys.executable, "-m", "pytest", "-q", "--long", "tests/agent/test_python.py", "-k", "not their_shares"]
    missed += ["the tests on every build"] * bool(subprocess.run(tests, cwd=ROOT).returncode)
    if missed:
        sys.exit(f"missed {'; '.join(missed)}")
