"""An ordinary user who samples programs, also when the tests run as root."""
import contextlib
import functools
import json
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from harness import BUILD, PATIENCE_S, ROOT, Perfweir, wait_for

PROGRAMS = ROOT / "tests/helpers/programs"
NOBODY = 65534
IS_ROOT = os.geteuid() == 0
CPUS = sorted(os.sched_getaffinity(0))
needs_two_cpus = pytest.mark.skipif(len(CPUS) < 2, reason="needs two CPUs")

# Everything stays in shared memory and on loopback.
MPIRUN = {
    "openmpi": ["mpirun.openmpi", "--oversubscribe", "--bind-to", "none", "--mca", "btl", "self,vader", "--mca", "pml",
                "ob1", "--mca", "oob_tcp_if_include", "lo", "-n", 2],
    "mpich": ["mpirun.mpich", "-hosts", "127.0.0.1", "-genv", "UCX_TLS", "self,sm", "-n", 2],
}


def public_directory():
    """Neither the checkout nor pytest's directories need be open to others."""
    path = Path(tempfile.mkdtemp(prefix="perfweir-test-"))
    path.chmod(0o755)
    return path


class Installation:
    """The executables, and the programs to be sampled, where anybody can run them."""

    def __init__(self):
        self.bin = public_directory()
        for path in BUILD.glob("*perfweir*"):
            if path.is_file():
                shutil.copy(path, self.bin)

    @functools.cache
    def compile(self, name, source, *flags, compiler="cc"):
        subprocess.run([compiler, "-O2", "-D_GNU_SOURCE", "-pthread", *flags, PROGRAMS / source, "-o", self.bin / name],
                       check=True)
        return self.bin / name

    @property
    def actor(self):
        return self.compile("actor", "actor.c")

    @property
    def forbid(self):
        return self.compile("forbid", "forbid.c")

    @property
    def plugin(self):
        return self.compile("libplugin.so", "plugin.cc", "-shared", "-fPIC", "-Wl,--build-id", compiler="c++")

    def ranks(self, mpi):
        return self.compile(f"ranks-{mpi}", "ranks.c", compiler=f"mpicc.{mpi}")


class User(Perfweir):
    """Has the default state directories, as a new user does."""

    def __init__(self, installed, uid=NOBODY):
        super().__init__(public_directory())
        self.identity = {"user": uid, "group": uid, "extra_groups": []} if IS_ROOT else {}
        if IS_ROOT:
            os.chown(self.home, uid, uid)
        self.env["PATH"] = f"{installed.bin}:/usr/bin:/bin:/usr/sbin:/sbin"
        self.env["HWLOC_COMPONENTS"] = "-gl"  # or the launchers look for X displays
        del self.env["PERFWEIR_DIR"]
        self.states = self.home / ".local/state/perfweir"
        self.dir = self.states / "default"

    def options(self, env, options):
        return super().options(env, self.identity | options)

    def launch(self, *command, env=None, **options):
        """Starts any command, on pipes and in a session of its own."""
        usual = {name: subprocess.PIPE for name in ("stdin", "stdout", "stderr")} | {"start_new_session": True}
        child = subprocess.Popen(list(map(str, command)), **self.options(env, usual | options))
        self.children.append(child)
        return child

    def execute(self, *command, status=0, **options):
        """Runs any command to its end."""
        return finish(self.launch(*command, **options), status)

    def profile(self, *command, options=("--hz", 999), **more):
        """The job of one `perfweir run`, of which nothing was lost."""
        self.run("run", *options, "--", *command, **more)
        snapshot = self.snapshot()
        assert snapshot["ledger"]["causes"] == []
        (job,) = snapshot["jobs"]
        return job

    def live_job(self, condition, *args):
        """Waits until there is a job that meets the condition."""
        def look():
            found = self.run("report", "--format", "json", "--top", "all", *args, status=None)
            return found.returncode == 0 and next(filter(condition, json.loads(found.stdout)["jobs"]), None)
        return wait_for(look, "the job")

    def processes(self, name=None):
        """The ids of those that run with this user's home, by which they are known to be the test's own."""
        found = []
        for process in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                is_ours = f"HOME={self.home}".encode() in (process / "environ").read_bytes().split(b"\0")
                if is_ours and name in (None, Path((process / "exe").readlink()).name):
                    found.append(int(process.name))
        return found

    def close(self):
        """Nothing that perfweir starts may outlast the job."""
        try:
            super().close()
            wait_for(lambda: not self.processes(), "perfweir's daemons to end")
        finally:
            for pid in self.processes():
                os.kill(pid, signal.SIGKILL)
            shutil.rmtree(self.home)


def process_state(pid):
    """As ps shows it: T is stopped. None once the process has ended."""
    with contextlib.suppress(OSError):
        state = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
        return None if state in "ZX" else state


def nudge(child):
    """Ends one `pause` of an actor."""
    child.stdin.write("\n")
    child.stdin.flush()


def finish(child, status=0):
    """Closes a launched command's input and waits for its end."""
    stdout, stderr = child.communicate(timeout=2 * PATIENCE_S)
    assert status in (None, child.returncode), f"exit status {child.returncode}: {stderr}"
    return subprocess.CompletedProcess(child.args, child.returncode, stdout, stderr)


def seconds_in(job, name):
    return sum(row["time_ns"] for row in job["functions"] if row["name"] == name) / 1e9


def workers(job):
    return [thread for thread in job["threads"] if thread["worker"]]
