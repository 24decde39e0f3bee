"""What every benchmark needs: the executables, and the CPU time and memory of a process."""
import contextlib
import json
import os
import pty
import select
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build"
PERFWEIR = BUILD / "perfweir"
PATIENCE_S = 120

sys.path.append(str(ROOT / "tests/helpers"))  # for its clients of the protocol and of the simulator

Command = Sequence[str | Path]


@dataclass
class Cost:
    cpu_s: float
    peak_mib: float
    wall_s: float = 0


def timed(command: Command, output: Path, environment: Mapping[str, str] = {}) -> Cost:
    """Runs a command to its end. Through GNU time, because a direct child's peak would start at this process's."""
    peak = output.with_suffix(".peak")
    start = time.monotonic()
    with output.open("w") as file:
        child = subprocess.Popen(["time", "-f", "%M", "-o", peak, *command], stdout=file,
                                 env={**os.environ, **environment})
    _, child.returncode, usage = os.wait4(child.pid, 0)
    if child.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed")
    return Cost(usage.ru_utime + usage.ru_stime, int(peak.read_text()) / 1024, time.monotonic() - start)


def cpu_seconds(pid: int) -> float:
    """Of a running process, with all its threads: the kernel's CPU clock for it."""
    return time.clock_gettime((~pid << 3) | 2)


def memory_mib(pid: int, field: str = "VmHWM") -> float:
    """A line of /proc/PID/status; by default the peak resident size."""
    return int(Path(f"/proc/{pid}/status").read_text().split(f"{field}:")[1].split()[0]) / 1024


def wait_until(condition: Callable[[], object], what: str, patience_s: float = PATIENCE_S) -> None:
    deadline = time.monotonic() + patience_s
    while not condition():
        if time.monotonic() > deadline:
            sys.exit(f"gave up waiting for {what}")
        time.sleep(0.02)


@contextlib.contextmanager
def running(command: Command, **options: Any) -> Iterator["subprocess.Popen[bytes]"]:
    """A process that ends with the block."""
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


def until_it_shows(command: Command, words: bytes) -> Cost:
    """Of a command that goes on running, on a terminal."""
    screen, terminal = pty.openpty()
    with running(command, stdin=terminal, stdout=terminal, stderr=terminal,
                 env=os.environ | {"TERM": "xterm"}) as process:
        os.close(terminal)
        shown = b""
        while words not in shown:
            if not select.select([screen], [], [], PATIENCE_S)[0]:
                sys.exit(f"{command[1]} never showed {words.decode()}")
            shown += os.read(screen, 65536)
        cost = Cost(cpu_seconds(process.pid), memory_mib(process.pid))
    os.close(screen)
    return cost


@contextlib.contextmanager
def serving(directory: Path, *options: str) -> Iterator["subprocess.Popen[bytes]"]:
    """An aggregator on a new state directory."""
    with running([PERFWEIR, "serve", "--dir", directory, *options], stderr=subprocess.DEVNULL) as server:
        wait_until((directory / "endpoint").exists, "the aggregator")
        yield server


def snapshot(*arguments: str | Path) -> Any:
    return json.loads(subprocess.check_output([PERFWEIR, "report", "--format", "json", *arguments]))


def built(target: str) -> Path:
    """A program of bench/meson.build."""
    subprocess.run(["ninja", "-C", BUILD, "--quiet", f"bench/{target}"], check=True)
    return BUILD / "bench" / target


def conda_environment(name: str, *packages: str) -> Path | None:
    """The directory of executables of these packages from conda-forge, or None unless micromamba installs them."""
    prefix = BUILD / name
    if not (prefix / "bin").exists() and shutil.which("micromamba"):
        subprocess.run(["micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", *packages],
                       stdout=subprocess.DEVNULL, check=False)
    return prefix / "bin" if (prefix / "bin").exists() else None


def debian_root(name: str, *packages: str) -> Path:
    """These packages, with what this machine lacks for them, unpacked and not installed: no service starts."""
    root = BUILD / name
    if not (root / "usr").exists():
        root.mkdir(exist_ok=True)
        plan = subprocess.check_output(["apt-get", "install", "-s", "--no-install-recommends", *packages], text=True)
        needed = {line.split()[1] for line in plan.splitlines() if line.startswith("Inst ")}
        subprocess.run(["apt-get", "download", "-qq", *needed, *packages], cwd=root, stderr=subprocess.DEVNULL,
                       check=True)
        for archive in root.glob("*.deb"):
            subprocess.run(["dpkg-deb", "-x", archive, root], check=True)
            archive.unlink()
    return root


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])
