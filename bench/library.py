"""What libperfweir's calls cost the program, through the shared library, with and without an agent."""
import subprocess
import sys
import tempfile
from pathlib import Path

from bench.measure import BUILD, PERFWEIR, built, snapshot

REGION_TARGET_NS, DISPATCH_TARGET_NS, CODE_TARGET_BYTES = 50, 200, 32_000


def alone(program: Path, kind: str) -> float:
    return float(subprocess.check_output([program, kind]).split()[0])


def monitored(program: Path, kind: str) -> float:
    """Only a run in which every call was counted stands; a busy machine gets three tries."""
    for _ in range(3):
        with tempfile.TemporaryDirectory() as directory:
            cost_ns, calls = subprocess.check_output([PERFWEIR, "run", "--dir", directory, "--", program, kind],
                                                     stderr=subprocess.DEVNULL).split()
            (job,) = snapshot("--dir", directory)["jobs"]
        if kind == "clock" or sum(row["calls"] for row in job["regions"] + job["kernels"]) == int(calls):
            return float(cost_ns)
    sys.exit(f"calls of kind {kind} were dropped, so their time means nothing")


def main() -> None:
    program = built("library")
    clock_ns, region_ns, dispatch_ns = (monitored(program, kind) for kind in ("clock", "region", "dispatch"))
    code_bytes = int(subprocess.check_output(["size", BUILD / "emit/libperfweir.so"]).splitlines()[1].split()[0])
    print(f"a region                  {region_ns - clock_ns:6.1f} ns beyond {clock_ns:.1f} ns for two clock readings "
          f"(target {REGION_TARGET_NS}); {alone(program, 'region'):.1f} ns with no agent")
    print(f"a dispatch of 128 values  {dispatch_ns:6.1f} ns (target {DISPATCH_TARGET_NS}); "
          f"{alone(program, 'dispatch'):.1f} ns with no agent")
    print(f"code                      {code_bytes:6} bytes (target {CODE_TARGET_BYTES})")
    if region_ns - clock_ns >= REGION_TARGET_NS or dispatch_ns >= DISPATCH_TARGET_NS or code_bytes > CODE_TARGET_BYTES:
        sys.exit("a target was missed")
