"""Runs the real executables for the tests."""
import json
import os
import subprocess
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("PERFWEIR_BUILD", "build")
SANITIZED = "sanitize" in BUILD.name
PATIENCE_S = 60


def wait_for(condition, what="the condition", patience_s=PATIENCE_S):
    """Returns the first true value of `condition()`."""
    deadline = time.monotonic() + patience_s
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return value


def named(rows, name):
    """The one row of a snapshot's list that has this name."""
    (row,) = [row for row in rows if row["name"] == name]
    return row


def causes(snapshot):
    """How much the ledger has under each cause, over all units and jobs."""
    rows = snapshot["ledger"]["causes"]
    return {row["cause"]: sum(other["count"] for other in rows if other["cause"] == row["cause"]) for row in rows}


def peak_resident_bytes(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) * 1024


class Perfweir:
    """One user's perfweir, with a home and a state directory of its own."""

    def __init__(self, home):
        self.home = home
        self.dir = home / "state"
        self.children = []
        self.env = {
            "PATH": f"{BUILD}:/usr/bin:/bin:/usr/sbin:/sbin",
            "HOME": str(home),
            "LANG": "C.UTF-8",
            "PERFWEIR_DIR": str(self.dir),
            "ASAN_OPTIONS": f"log_path={home}/sanitizer",
            "UBSAN_OPTIONS": f"log_path={home}/sanitizer:halt_on_error=1:print_stacktrace=1",
        }

    def options(self, env, options):
        return {"cwd": self.home, "env": self.env | (env or {}), "text": True, "errors": "replace"} | options

    def run(self, *args, status=0, env=None, **options):
        """Runs a command to its end, and checks its exit status unless that is None."""
        if "input" not in options:
            options.setdefault("stdin", subprocess.DEVNULL)
        done = subprocess.run(["perfweir", *map(str, args)], capture_output=True, timeout=2 * PATIENCE_S,
                              **self.options(env, options))
        assert status in (None, done.returncode), f"exit status {done.returncode}: {done.stderr}"
        return done

    def start(self, *args, env=None, **options):
        """Starts a command that the test's end will stop. Its standard error goes to the file `log` of the result."""
        log = self.home / f"{args[0]}-{len(self.children)}.log"
        with log.open("w") as stderr:
            options = {"stdin": subprocess.DEVNULL, "stderr": stderr} | options
            child = subprocess.Popen(["perfweir", *map(str, args)], **self.options(env, options))
        child.log = log
        self.children.append(child)
        return child

    def serve(self, *args, **options):
        """Starts an aggregator and waits until it has published its endpoint."""
        endpoint = self.dir / "endpoint"

        def identity():
            return endpoint.exists() and (endpoint.stat().st_ino, endpoint.stat().st_mtime_ns)

        before = identity()
        server = self.start("serve", *args, **options)
        wait_for(lambda: server.poll() is not None or identity() not in (False, before), "the endpoint")
        assert server.poll() is None, server.log.read_text()
        return server

    def snapshot(self, *args, **options):
        return json.loads(self.run("report", "--format", "json", "--top", "all", *args, **options).stdout)

    def job(self, *args, **options):
        (job,) = self.snapshot(*args, **options)["jobs"]
        return job

    def write(self, name, content):
        path = self.home / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def close(self):
        for child in reversed(self.children):
            child.terminate()
            try:
                child.wait(10)
            except subprocess.TimeoutExpired:
                child.kill()
                child.wait()
        reports = [path.read_text() for path in self.home.glob("sanitizer.*")]
        assert not reports, reports[0]
