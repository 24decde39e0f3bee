"""A machine of the test's own: namespaces with no way out, in which everything ends when the test does."""
import os
import signal
import subprocess
from pathlib import Path

import pytest

from harness import PATIENCE_S
from sampling import IS_ROOT, NOBODY, User

NAMESPACES = ["--net", "--mount", "--uts", "--pid"]


def child_of(process):
    """unshare and nsenter stay outside, and fork what runs within."""
    return int(Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text())


class Machine:
    def __init__(self, *setup):
        if not IS_ROOT:
            pytest.skip("needs root, to make namespaces and be several users")
        script = 'ip link set lo up && timeout $0 "$@" >&2 && echo ready && read -r line'
        self.holder = subprocess.Popen(["unshare", *NAMESPACES, "--mount-proc", "--kill-child", "sh", "-c", script,
                                        str(PATIENCE_S), *setup], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self.holder.stdout.readline() == b"ready\n"
        self.pid = child_of(self.holder)

    def close(self):
        self.holder.communicate()


class Resident(User):
    """A user all of whose commands run on that machine, perhaps with some capabilities."""

    def __init__(self, machine, installed, uid=NOBODY):
        super().__init__(installed, uid)
        self.identity = {}
        self.way_in = ["nsenter", *NAMESPACES, f"--target={machine.pid}", f"--wdns={self.home}", "setpriv",
                       f"--reuid={uid}", f"--regid={uid}", "--clear-groups"]

    def launch(self, *command, capabilities=(), **options):
        granted = ",".join(["-all", *(f"+{name}" for name in capabilities)])
        return super().launch(*self.way_in, f"--inh-caps={granted}", f"--ambient-caps={granted}", *command, **options)

    def run(self, *args, **options):
        return self.execute("perfweir", *args, **options)

    def interrupt(self, launched):
        os.kill(child_of(launched), signal.SIGINT)
