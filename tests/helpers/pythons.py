"""The builds of CPython that tests and benchmarks sample, and what the scripts in python/ must show on each."""
import fcntl
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

SCRIPTS = Path(__file__).parent / "python"
DEBIAN, NEWEST, FREE_THREADED = "debian", "3.15", "3.14t"
BUILDS = [DEBIAN, "3.9", "3.10", "3.11", "3.12", "3.13", "3.14", NEWEST]
SHARE_ERROR_MAX = 3  # in points


def executable(build: str) -> Path | None:
    """conda-forge's builds are kept where any user can run them. None without micromamba."""
    if build == DEBIAN:
        return Path("/usr/bin/python3")
    home = Path(tempfile.gettempdir()) / f"perfweir-pythons-{os.geteuid()}"
    home.mkdir(mode=0o755, exist_ok=True)
    assert home.lstat().st_uid == os.geteuid(), f"{home} is another user's"
    with (home / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (home / build / "ready").exists():
            if not shutil.which("micromamba"):
                return None
            packages = [f"python={build.rstrip('t')}", *["python-freethreading"] * build.endswith("t")]
            shutil.rmtree(home / build, ignore_errors=True)
            subprocess.run(["micromamba", "create", "-qy", "-p", home / build, "-c", "conda-forge", *packages],
                           stdout=subprocess.DEVNULL, check=True)
            (home / build / "ready").touch()
    return home / build / "bin/python3"


def share_errors(job: dict[str, Any], truth: dict[str, float]) -> dict[str, float]:
    """For shares.py: how many points each function's own and inclusive share of `main` is off."""
    rows = {row["name"].removeprefix("Solver."): row for row in job["functions"] if row["module"] == "shares.py"}
    # Samples that lost their name or their callers count against the shares.
    lost_ns = sum(row["inclusive_ns"] for row in job["functions"] if row["name"] == "(unknown Python function)")
    leaves = {path.split()[1] for path in truth}
    whole_ns = max(rows["main"]["inclusive_ns"], sum(rows[leaf]["inclusive_ns"] for leaf in leaves)) + lost_ns
    errors = {"main, inclusive": 100 * (rows["main"]["inclusive_ns"] / whole_ns - 1)}
    for name in sorted({name for path in truth for name in path.split()}):
        true = sum(share for path, share in truth.items() if name in path.split())
        errors[f"{name}, inclusive"] = 100 * (rows[name]["inclusive_ns"] / whole_ns - true)
        errors[f"{name}, own"] = 100 * (rows[name]["time_ns"] / whole_ns - (true if name in leaves else 0))
    return errors


def pairing_weights(folded: str) -> dict[str, int]:
    """Of the scene `two_libraries`: the libraries' time under the right caller, the wrong one and none."""
    weights = {"right": 0, "wrong": 0, "none": 0}
    for line in folded.splitlines():
        if re.search("deflate|(?i:md5)", line):
            is_right = ("deflate" in line) == ("by_zlib" in line)
            outcome = "none" if not re.search("by_zlib|by_hash", line) else "right" if is_right else "wrong"
            weights[outcome] += int(line.rpartition(" ")[2])
    return weights
