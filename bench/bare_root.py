"""The README's two commands, by an ordinary user with sudo, in a minimal Debian: is packages.txt complete?

Needs root and 5 GB. It tries the last commit."""
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from bench.measure import ROOT

SUITE = "bookworm"
# Every test file is imported, and these use the programs that the others need.
TESTS = ("test_unit or installation_has_manual or each_alert_fires or names_stay_text or real_samples_add_up or "
         "same_loops_are_found or plain_parts_of_libc or stand_before_the_launcher or systemd_accepts or "
         "dev_uses_sudo or debian_package")


def isolated(*command: str | Path) -> None:
    """What the command mounts or leaves running ends with it, and never shows outside."""
    done = subprocess.run(["unshare", "--mount", "--pid", "--fork", "--kill-child", *command], stdin=subprocess.DEVNULL,
                          env={"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"})
    if done.returncode:
        sys.exit(f"this failed: {command[-1]}")


def inside(root: Path, user: str, script: str) -> None:
    mounts = 'mount --bind "$0" "$0"; cd "$0"; mount -t proc proc proc; mount -R /dev dev; mount -R /sys sys'
    isolated("sh", "-ec", f'{mounts}; chroot . runuser --login "$1" -c "$2"', root, user, script)


def bootstrap(root: Path) -> None:
    mirrors = subprocess.check_output(["apt-get", "indextargets", "--format", "$(REPO_URI)", "Origin: Debian",
                                       f"Codename: {SUITE}"], text=True).split()
    if not mirrors:
        sys.exit(f"apt knows no mirror of Debian {SUITE}")
    isolated("debootstrap", "--variant=minbase", "--include=sudo", SUITE, root, mirrors[0])
    (root / "etc/hosts").write_text(Path("/etc/hosts").read_text())
    (root / "etc/sudoers.d/newcomer").write_text("newcomer ALL=(ALL) NOPASSWD: ALL\n")
    policy = root / "usr/sbin/policy-rc.d"
    policy.write_text("#!/bin/sh\nexit 101 # start no service\n")
    policy.chmod(0o755)


def main() -> None:
    if os.geteuid() != 0:
        sys.exit("debootstrap needs root")
    with tempfile.TemporaryDirectory(prefix="perfweir-bare-") as scratch:
        root = Path(scratch) / "root"
        bootstrap(root)
        subprocess.run(["git", "clone", "--quiet", "--depth=1", ROOT.as_uri(), root / "srv/perfweir"], check=True)
        inside(root, "root", "useradd --create-home newcomer && chown -R newcomer: /srv/perfweir")
        inside(root, "newcomer", "/srv/perfweir/dev demo")
        inside(root, "newcomer", f"/srv/perfweir/dev test -q -rs -k '{TESTS}'")
    print("./dev demo and ./dev test work in a bare root")
