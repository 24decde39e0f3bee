"""Call stacks of real programs, against perf's DWARF unwinding of the same run and Quantum ESPRESSO's own clocks."""
import bisect
import math
import re
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

from bench.measure import PERFWEIR, snapshot
from bench.real_programs import PROGRAMS, Program, as_ordinary_user

HZ = 99  # the default
PERF_HZ = 211  # another rate, so that the two sets of samples are independent
COMPARED_COUNT = 20
COMPLETE_PCT_MIN = 95
DEVIATIONS_MAX = 3
CLOCK_POINTS_MAX = 5

# Quantum ESPRESSO's clocks, and the functions that each times.
CLOCKS = {"fftw": ("invfft_y_", "fwfft_y_"), "h_psi": ("h_psi_",)}

Name = tuple[str, str]


def name_of(module: str, function: str) -> Name:
    """What both tools agree on. perf has the file's whole version and no parameters, and may prefer another alias."""
    function = re.sub(r"^_*(GI_+)?(libc_)?P?|_impl$|@.*", "", function.replace("(anonymous namespace)", ""))
    return Path(module).name.partition(".so")[0], re.sub(r"<.*>", "", function.partition("(")[0]).rpartition(" ")[2]


def run(program: Program, scratch: Path) -> tuple[Any, str]:
    """Our job and the program's output. perf samples the same run. It starts each rank itself, since it keeps the
    mappings from before an exec, and then cannot unwind through the libraries that the launcher had too."""
    record = ["sh", "-c", 'exec perf record -o perf.$$.data "$@"', "sh", "-q", "-N", "-m", "256", "-e", "task-clock:u",
              "-c", str(10**9 // PERF_HZ), "--user-callchains", "--call-graph", "dwarf,65528"]
    ours = [str(PERFWEIR), "run", f"--hz={HZ}", f"--dir={scratch}/state", "--"]
    command = [*as_ordinary_user(scratch), *program.launcher, *ours, *record, *program.command]
    log = subprocess.run(command, cwd=scratch, capture_output=True, text=True, check=True).stdout
    return snapshot("--dir", scratch / "state", "--top", "all")["jobs"][0], log


def functions_of_program(scratch: Path, job: Any) -> list[Any]:
    """The rows of each thread but perf's own."""
    threads = [f"--tid={thread['tid']}" for thread in job["threads"] if thread["name"] != "perf" and thread["weight"]]
    jobs = [snapshot("--dir", scratch / "state", "--top=all", thread)["jobs"][0] for thread in threads]
    return [row for one in jobs for row in one["functions"]]


def our_shares(rows: list[Any]) -> tuple[dict[Name, float], float]:
    """Inclusive shares of the sampled time, and the number of samples. Neither tool samples the kernel."""
    functions = [row for row in rows if row["module"]]
    total_ns = sum(row["time_ns"] for row in functions)
    shares: dict[Name, float] = defaultdict(float)
    for row in functions:
        shares[name_of(row["module"], row["name"])] += row["inclusive_ns"] / total_ns
    return shares, total_ns / 1e9 * HZ


def perf_shares(scratch: Path, job: Any) -> tuple[dict[Name, float], float]:
    """perf gives an address where it has no symbol. That goes to our last nameless function that starts before it."""
    starts: dict[str, list[int]] = defaultdict(list)
    for row in job["functions"]:
        if nameless := re.fullmatch(r".*\+(0x[0-9a-f]+)", row["name"]):
            bisect.insort(starts[row["module"]], int(nameless[1], 16))
    modules = {name_of(module, "")[0]: module for module in starts}
    script = ["perf", "script", "-f", "--no-inline", "-F", "ip,sym,dso", "-i"]
    samples = [sample for path in scratch.glob("perf.*.data") for sample in
               subprocess.run([*script, str(path)], capture_output=True, text=True).stdout.strip().split("\n\n")]
    counts: Counter[Name] = Counter()
    for sample in samples:
        names = set()
        for address, function, path in re.findall(r"^\s*([0-9a-f]+) (.*) \((.*)\)$", sample, re.MULTILINE):
            module = modules.get(name_of(path, "")[0])
            is_nameless = function in ("[unknown]", "_start")  # the latter's symbol may lack a size
            if is_nameless and module and (index := bisect.bisect(starts[module], int(address, 16))):
                function = f"{module}+{starts[module][index - 1]:#x}"
            if function != "[unknown]":
                names.add(name_of(path, function))
        counts.update(names)
    return defaultdict(float, {name: count / len(samples) for name, count in counts.items()}), len(samples)


def worst_deviation(scratch: Path, job: Any, rows: list[Any]) -> float:
    """Over each tool's largest shares. A name that several static functions have cannot be compared."""
    uses = Counter(name_of(row["module"], row["name"]) for row in job["functions"] if row["module"])
    (ours, our_count), (theirs, their_count) = our_shares(rows), perf_shares(scratch, job)
    largest = [name for tool in (ours, theirs)
               for name in sorted((name for name in tool if uses[name] <= 1), key=tool.__getitem__)[-COMPARED_COUNT:]]
    print(f"{'FUNCTION':56}{'PERFWEIR %':>12}{'PERF %':>9}{'DEVIATIONS':>12}")
    deviations = []
    for name in dict.fromkeys(largest):
        mean = (ours[name] * our_count + theirs[name] * their_count) / (our_count + their_count)
        deviation = math.sqrt(max(mean * (1 - mean), 1 / their_count) * (1 / our_count + 1 / their_count))
        deviations.append(abs(ours[name] - theirs[name]) / deviation)
        print(f"{name[1]:56.55}{100 * ours[name]:12.1f}{100 * theirs[name]:9.1f}{deviations[-1]:12.1f}")
    return max(deviations)


def clocks_agree(rows: list[Any], log: str) -> bool:
    def seconds(clock: str) -> float:
        return float(re.findall(rf"^ +{clock} +: +([\d.]+)s CPU", log, re.MULTILINE)[-1])

    differences = []
    for clock, functions in CLOCKS.items():
        inclusive_ns = sum(row["inclusive_ns"] for row in rows if row["name"] in functions)
        ours = 100 * inclusive_ns / sum(row["time_ns"] for row in rows)
        theirs = 100 * seconds(clock) / seconds("PWSCF")
        print(f"{clock}: {ours:.1f}% of the job; by the program's clock {theirs:.1f}%")
        differences.append(abs(ours - theirs))
    return bool(max(differences) <= CLOCK_POINTS_MAX)


def misses(label: str) -> list[str]:
    with tempfile.TemporaryDirectory() as directory:
        scratch = Path(directory)
        if not (program := PROGRAMS[label](scratch, 1)):
            return [f"{label}, which micromamba has not installed"]
        job, log = run(program, scratch)
        rows = functions_of_program(scratch, job)
        complete_pct = job["summary"]["stacks_complete_pct"]
        print(f"\n{label}: {complete_pct:.1f}% of the sampled time has a whole stack", flush=True)
        targets = {"whole stacks": complete_pct >= COMPLETE_PCT_MIN,
                   "agreement with perf": worst_deviation(scratch, job, rows) <= DEVIATIONS_MAX,
                   "agreement with its clocks": "with symbols" not in label or clocks_agree(rows, log)}
    return [f"{label}: {target}" for target, is_met in targets.items() if not is_met]


def main() -> None:
    if missed := [miss for label in PROGRAMS for miss in misses(label)]:
        sys.exit(f"missed {'; '.join(missed)}")
