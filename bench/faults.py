"""The tests of faults and idle connections at length: 100 rounds of SIGKILL, partitions of over a minute, 5,000 idle
connections. The partitions need the right to make network namespaces."""
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def main() -> None:
    tests = ["tests/aggregator/test_faults.py", "tests/aggregator/test_pending_connections.py"]
    if subprocess.run([sys.executable, "-m", "pytest", "-qsrs", "--long", *tests], cwd=ROOT).returncode:
        sys.exit("a promise was broken")
