"""Runs the targets of tests/fuzz under libFuzzer, ASan and UBSan, for ten CPU-minutes each.

FUZZ_TARGETS='reader-vtune reader-perf_*' chooses among them, and FUZZ_SECONDS sets the time. What libFuzzer learns
stays in build/fuzz/corpus for the next run.
"""
import fnmatch
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SEEDS = ROOT / "tests/fuzz/seeds"
BUILD = ROOT / "build/fuzz"
SIDE_BY_SIDE = 2

# libFuzzer's limits are in wall time, so they leave room for a busy machine. The targets' own messages are dropped.
OPTIONS = ["-print_final_stats=1", "-timeout=300", "-report_slow_units=300", "-max_len=8192", "-close_fd_mask=2"]


def program_of(target: str) -> str:
    return "fuzz-" + target.partition("-")[0]


def build(programs: set[str], copies: Path) -> None:
    """Leaves copies, which a later build does not disturb."""
    if not (BUILD / "build.ninja").exists():
        subprocess.run(["meson", "setup", BUILD, ROOT, "-Dlibfuzzer=true", "-Dtests=enabled", "-Doptimization=1",
                        "-Db_sanitize=address,undefined", "-Db_lundef=false",
                        "-Dc_args=-fsanitize=fuzzer-no-link -fno-sanitize-recover=all"],
                       env=os.environ | {"CC": "clang", "CXX": "clang++"}, stdout=subprocess.DEVNULL, check=True)
    subprocess.run(["ninja", "-C", BUILD, "--quiet", *(f"tests/fuzz/{name}" for name in programs)], check=True)
    for name in programs:
        shutil.copy(BUILD / "tests/fuzz" / name, copies)


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def fuzz(target: str, seconds: float, scratch: Path) -> bool:
    """Prints the target's row, and returns whether it held."""
    corpus, log = BUILD / "corpus" / target, BUILD / f"{target}.log"
    corpus.mkdir(parents=True, exist_ok=True)
    command = [str(scratch / program_of(target)), *OPTIONS, f"-artifact_prefix={BUILD}/{target}-", str(corpus),
               str(SEEDS / target)]
    environment = os.environ | {"FUZZ_VARIANT": target.partition("-")[2], "TMPDIR": str(scratch)}
    with log.open("w") as output, subprocess.Popen(command, stderr=output, env=environment) as fuzzer:
        used = 0.0
        while fuzzer.poll() is None and (used := cpu_seconds(fuzzer.pid)) < seconds:
            time.sleep(1)
        fuzzer.send_signal(signal.SIGINT)

    said = log.read_text(errors="replace")
    runs = re.findall(r"number_of_executed_units: (\d+)", said) or ["0"]
    edges = re.findall(r" cov: (\d+)", said) or ["0"]
    held = "run interrupted" in said
    print(f"{target:24}{used:8.0f}{int(runs[-1]):13,}{int(edges[-1]):8,}  {'held' if held else f'FAILED: {log}'}",
          flush=True)
    return held


def main() -> None:
    known = sorted(path.name for path in SEEDS.iterdir())
    patterns = os.environ.get("FUZZ_TARGETS", "*").split()
    targets = list(dict.fromkeys(name for pattern in patterns for name in fnmatch.filter(known, pattern)))
    if not targets:
        sys.exit(f"FUZZ_TARGETS matches none of: {' '.join(known)}")
    seconds = float(os.environ.get("FUZZ_SECONDS", 600))
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(SIDE_BY_SIDE) as pool:
        build({program_of(target) for target in targets}, Path(scratch))
        print(f"{'TARGET':24}{'CPU s':>8}{'RUNS':>13}{'EDGES':>8}", flush=True)
        if not all(list(pool.map(lambda target: fuzz(target, seconds, Path(scratch)), targets))):
            sys.exit("once it is mended, keep the input that the log names in the target's directory of seeds")
