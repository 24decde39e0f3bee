"""What call stacks cost on real programs, beside `perf record --call-graph dwarf` and `perf script` at the same rate.

The ratio to perf is over the whole run, without either tool's start-up and without the helper, whose loops and lines
perf does not give. The share of the job is that of the run's second half, with the helper and the kernel. The first
half also pays for reading the modules' tables, symbols and loops, which is given apart, since a longer job does not do
it again. The kernel's part is the pause for a copy of the size that the program's samples have on average.
"""
import os
import re
import struct
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from bench.measure import PERFWEIR, Command, built, cpu_seconds, memory_mib, running, snapshot, timed, wait_until
from bench.real_programs import PROGRAMS, Program, as_ordinary_user

HZ = 99
LENGTH = 5
PERF_SHARE_MAX = 1 / 5
RESIDENT_MAX_MIB = 20
JOB_SHARE_MAX_PCT = 0.3
COPY_SIZE_MAX = 48 * 1024  # as the agent's
PERF_RECORD = ["perf", "record", "-q", "-N", "-B", "-m", "512", "-e", "task-clock:u", "-F", str(HZ),
               "--user-callchains", "--call-graph", "dwarf,65528"]


@dataclass
class Usage:
    sample_us: float
    resident_mib: float
    first_ms: float = 0  # what the first half cost beyond the second, with the helper
    later_sample_us: float = 0  # with the helper


def agent_of(state: Path) -> int | None:
    for process in Path("/proc").glob("[0-9]*"):
        try:
            is_agent = (process / "comm").read_text() == "perfweir-agent\n"
            if is_agent and f"={state}\0" in (process / "cmdline").read_text():
                return int(process.name)
        except OSError:
            continue
    return None


def unseen_rings_mib(pid: int) -> float:
    """Newer kernels leave the rings out of the resident size."""
    mappings = Path(f"/proc/{pid}/smaps").read_text()
    rings = re.findall(r"\[perf_event\]\nSize: +(\d+).*?\nRss: +(\d+)", mappings, re.DOTALL)
    return sum(int(size) - int(resident) for size, resident in rings) / 1024


def helper_seconds(agent: int) -> float:
    fields = Path(f"/proc/{agent}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")


def ours(program: Program, scratch: Path) -> Usage:
    """The job waits before and after the program, so that the agent can be read."""
    state = scratch / "state"
    command: Command = [*as_ordinary_user(scratch), PERFWEIR, "run", f"--dir={state}", "--", "sh", "-c",
                        ': >ready; read line; "$@" </dev/null || exit; : >done; read line', "sh", *program.launcher,
                        *program.command]
    with running(command, cwd=scratch, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL,
                 stderr=subprocess.DEVNULL) as job:
        wait_until((scratch / "ready").exists, "the agent")
        agent = agent_of(state)
        assert agent and job.stdin
        time.sleep(0.5)
        own_s, all_s = [cpu_seconds(agent)], [cpu_seconds(agent)]
        os.write(job.stdin.fileno(), b"\n")
        while not (scratch / "done").exists():
            time.sleep(0.25)
            own_s.append(cpu_seconds(agent))
            all_s.append(own_s[-1] + helper_seconds(agent))
        resident_mib = memory_mib(agent) + unseen_rings_mib(agent)
        job.communicate(b"\n")
    report = snapshot("--dir", state, "--top", "all")
    if report["ledger"]["causes"]:
        sys.exit(f"the agent lost records: {report['ledger']['causes']}")
    sampled_s = sum(row["time_ns"] for row in report["jobs"][0]["functions"] if row["module"]) / 1e9
    later_s = all_s[-1] - all_s[len(all_s) // 2]
    return Usage(1e6 * (own_s[-1] - own_s[0]) / (sampled_s * HZ), resident_mib,
                 1000 * (all_s[-1] - all_s[0] - 2 * later_s), 2e6 * later_s / (sampled_s * HZ))


def perf_run(command: Command, scratch: Path) -> tuple[float, float, int]:
    """CPU seconds of perf alone, its peak size and its number of samples."""
    data, own = scratch / "perf.data", scratch / "own"
    script = f'"$@" >/dev/null 2>&1; cat /proc/$PPID/task/*/schedstat >{own}'
    subprocess.run([*as_ordinary_user(scratch), *PERF_RECORD, "-o", data, "sh", "-c", script, "sh", *command],
                   cwd=scratch, check=True)
    record_s = sum(int(line.split()[0]) for line in own.read_text().splitlines()) / 1e9
    text = scratch / "perf.txt"
    cost = timed(["perf", "script", "-f", "-i", data, "--no-inline", "-F", "ip,sym,dso"], text)
    return record_s + cost.cpu_s, cost.peak_mib, text.read_text().count("\n\n")


def mean_copy_size(data: Path) -> int:
    """Of the stacks in a perf.data. A sample ends with the size that was used, and then perhaps a data source."""
    record_sample, sample_data_source = 9, 1 << 15
    content = data.read_bytes()
    attributes_at, _, at, size = struct.unpack_from("4Q", content, 24)
    (sample_type,) = struct.unpack_from("Q", content, attributes_at + 24)
    end = at + size
    sizes: list[int] = []
    while at < end:
        kind, _, length = struct.unpack_from("IHH", content, at)
        at += length
        if kind == record_sample and length > COPY_SIZE_MAX:
            sizes += struct.unpack_from("Q", content, at - (16 if sample_type & sample_data_source else 8))
    assert 0 < max(sizes) < 1 << 16
    return sum(min(size, COPY_SIZE_MAX) for size in sizes) // len(sizes)


def pause_us(copy_size: int) -> float:
    return float(subprocess.check_output([built("sample_pause"), str(copy_size)]))


def theirs(program: Program, scratch: Path) -> Usage:
    start_s, _, _ = perf_run(["true"], scratch)
    cpu_s, peak_mib, count = perf_run([*program.launcher, *program.command], scratch)
    return Usage(1e6 * (cpu_s - start_s) / count, peak_mib)


def main() -> None:
    print(f"without a stack, a sample holds the job up for {pause_us(0):.1f} µs")
    print(f"{'':30}  µs A SAMPLE     PERF   RATIO     MiB   PERF  ONCE ms  COPY KiB  PAUSE µs  LATER µs  % OF JOB",
          flush=True)
    missed = []
    for label, prepare in PROGRAMS.items():
        with tempfile.TemporaryDirectory() as directory:
            if not (program := prepare(Path(directory), LENGTH)):
                missed.append(f"{label}, which micromamba has not installed")
                continue
            our, their = ours(program, Path(directory)), theirs(program, Path(directory))
            copy_size = mean_copy_size(Path(directory) / "perf.data")
        kernel_us = pause_us(copy_size)
        ratio, job_pct = our.sample_us / their.sample_us, (our.later_sample_us + kernel_us) * HZ / 1e4
        print(f"{label:30}{our.sample_us:13.1f}{their.sample_us:9.1f}{ratio:8.2f}{our.resident_mib:8.1f}"
              f"{their.resident_mib:7.0f}{our.first_ms:9.0f}{copy_size / 1024:10.1f}{kernel_us:10.1f}"
              f"{our.later_sample_us:10.1f}{job_pct:10.2f}", flush=True)
        targets = {"a fifth of perf's CPU": ratio <= PERF_SHARE_MAX,
                   f"{RESIDENT_MAX_MIB} MiB": our.resident_mib <= RESIDENT_MAX_MIB,
                   f"{JOB_SHARE_MAX_PCT}% of the job": job_pct <= JOB_SHARE_MAX_PCT}
        missed += [f"{label}: {target}" for target, is_met in targets.items() if not is_met]
    if missed:
        sys.exit(f"missed {'; '.join(missed)}")
