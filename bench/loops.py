"""The hottest loops of Debian's GraphicsMagick beside `perf annotate`, and what the helper that finds them costs."""
import math
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bench.annotation import Loop, annotate, natural_loops
from bench.measure import BUILD, PERFWEIR, ROOT, Cost, snapshot, timed

LIBRARY = Path("/usr/lib/libGraphicsMagick-Q16.so.3").resolve()
WORK = ("gm convert -size 1200x900 plasma:fractal -blur 0x8 -resize 200% -rotate 7 -modulate 110,90 -resize 30% "
        "-sharpen 0x1 -median 1 -despeckle -paint 1 null:").split()
HZ, PERF_HZ = 2000, 2111
HOT_FROM_PCT = 1.5
DEVIATIONS_MAX = 4
HELPER_MAX_MIB = 256
HUGE_DEBUG_SIZE = 2**30


def perf_loops(data: Path) -> Iterator[tuple[str, Loop, int]]:
    """Each with its function, and the samples of the whole library."""
    report = subprocess.check_output(["perf", "report", "-i", data, "--stdio", "-n", "--sort", "dso,symbol"], text=True)
    rows = re.findall(rf"(\d+)\s+{re.escape(LIBRARY.name)}\s+\[\.\] (\S+)", report)
    total = sum(int(samples) for samples, _ in rows)
    for samples, function in rows:
        if 100 * int(samples) / total >= HOT_FROM_PCT / 2:
            yield from ((function, loop, total) for loop in natural_loops(annotate(data, function)))


def holds_hottest_line(ours: Any, loop: Loop) -> bool:
    """The line of the loop's hottest instruction, or of a call that it was inlined through."""
    address = max(loop.own, key=lambda instruction: instruction.samples).address
    frames = subprocess.check_output(["addr2line", "-s", "-i", "-e", LIBRARY, f"{address:x}"], text=True)
    file, first, last = re.split("[:-](?=[0-9])", ours["source"])
    return any(int(first) <= int(line) <= int(last) for line in re.findall(rf"{re.escape(file)}:(\d+)", frames))


def agrees_with_perf(scratch: Path) -> bool:
    """Both sample the same run. Shares are of the time in the library."""
    data, state = scratch / "perf.data", scratch / "state"
    record = ["perf", "record", "-q", "-N", "-e", "cpu-clock:u", "-F", str(PERF_HZ), "-o", str(data)]
    subprocess.run([PERFWEIR, "run", "--dir", state, "--hz", str(HZ), "--", *record, *WORK], check=True,
                   stderr=subprocess.DEVNULL)
    functions = [row for row in snapshot("--dir", state, "--top", "all")["jobs"][0]["functions"]
                 if LIBRARY.name.startswith(row["module"] or "?")]
    total_ns = sum(row["time_ns"] for row in functions)
    ours = [loop | {"function": row["name"], "pct": 100 * loop["time_ns"] / total_ns}
            for row in functions for loop in row["loops"]]

    print(f"{'FUNCTION':32}{'LINES':26}{'DEPTH':>6}{'PERFWEIR':>10}{'PERF':>8}{'DEVIATIONS':>12}")
    distances = []
    for function, loop, total in sorted(perf_loops(data), key=lambda found: -found[1].samples()):
        pct = 100 * loop.samples() / total
        if pct < HOT_FROM_PCT / 2:
            break
        size = sum("nop" not in each.mnemonic and each.operand not in ("%ax,%ax", "nopw", "cs") for each in loop.own)
        alike = [row for row in ours if (row["function"], row["depth"], row["instructions"]) ==
                 (function, loop.depth, size) and holds_hottest_line(row, loop)]
        match = min(alike, key=lambda row: float(abs(row["pct"] - pct))) if alike else {"source": "(none)", "pct": 0}
        ours = [row for row in ours if row is not match]
        if max(pct, match["pct"]) >= HOT_FROM_PCT:
            deviation = math.sqrt(pct * (100 - pct) * (1 / total + 1e9 / HZ / total_ns))
            distances.append(abs(match["pct"] - pct) / deviation if alike else math.inf)
            print(f"{function:32}{match['source']:26}{loop.depth:6}{match['pct']:9.1f}%{pct:7.1f}%"
                  f"{distances[-1]:12.1f}")
    unmatched = [row for row in ours if row["pct"] >= HOT_FROM_PCT]
    for row in unmatched:
        print(f"{row['function']:32}{row['source']:26}{row['depth']:6}{row['pct']:9.1f}%  not found")
    return max(distances, default=math.inf) <= DEVIATIONS_MAX and not unmatched


def build_huge_program(scratch: Path) -> Path:
    """The loop's own unit comes after many that describe the C++ library."""
    types, program = scratch / "types.o", scratch / "huge"
    subprocess.run(["g++", "-std=c++20", "-g", "-fno-eliminate-unused-debug-types", "-femit-class-debug-always", "-c",
                    "-x", "c++", "-", "-o", types], input=b"#include <bits/stdc++.h>", check=True)
    sections = subprocess.check_output(["size", "-A", types], text=True)
    unit_size = int(re.findall(r"\.debug_info +(\d+)", sections)[0])
    subprocess.run(["g++", "-fuse-ld=gold", "-g", "-O2", *[types] * (HUGE_DEBUG_SIZE // unit_size + 1), "-x", "c",
                    ROOT / "tests/helpers/loops/scale.c", "-o", program], check=True)
    return program


def helper_cost(scratch: Path, path: Path, symbols: Path, function: str) -> Cost:
    """In these files a function's address is its offset."""
    listing = subprocess.check_output(["nm", "-S", symbols], text=True)
    address, size = re.findall(rf"(\w+) (\w+) [tT] {re.escape(function)}\n", listing)[0]
    cost = timed(["sh", "-c", 'exec "$0" 0 "$1" "$2" <"$1"', BUILD / "perfweir-loops", path, f"0x{address}+0x{size}"],
                 scratch / "answers")
    if b".c:" not in (scratch / "answers").read_bytes():
        sys.exit(f"no lines were found for {function}")
    print(f"perfweir-loops on {function}, {symbols.stat().st_size / 2**20:.0f} MiB with debug information: "
          f"{1000 * cost.cpu_s:.0f} ms of CPU, {cost.peak_mib:.0f} MiB resident")
    return cost


def debug_file_of(path: Path) -> Path:
    build_id = subprocess.check_output(["readelf", "-n", path], text=True).split("Build ID: ")[1].split()[0]
    return Path(f"/usr/lib/debug/.build-id/{build_id[:2]}/{build_id[2:]}.debug")


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        scratch = Path(directory)
        targets = {"agreeing with perf annotate": agrees_with_perf(scratch)}
        huge = build_huge_program(scratch)
        costs = [helper_cost(scratch, LIBRARY, debug_file_of(LIBRARY), "ConvolveImage._omp_fn.0"),
                 helper_cost(scratch, huge, huge, "scale")]
        targets[f"a helper of {HELPER_MAX_MIB} MiB"] = all(cost.peak_mib <= HELPER_MAX_MIB for cost in costs)
    if missed := [target for target, is_met in targets.items() if not is_met]:
        sys.exit(f"missed: {'; '.join(missed)}")
