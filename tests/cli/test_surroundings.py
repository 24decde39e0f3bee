"""`perfweir run` where the machine is against it: old libraries, low limits, a full disk, no network."""
import re
import resource
import subprocess

import pytest

from harness import SANITIZED, wait_for
from machine import Machine, Resident
from sampling import finish, nudge, public_directory

RUN = ("perfweir", "run", "--")
plain = pytest.mark.skipif(SANITIZED, reason="the sanitizers need libraries and address space of their own")


def libraries(executable):
    return set(re.findall(r"(\S+) =>", subprocess.check_output(["ldd", executable], text=True)))


@plain
def test_what_stands_before_the_program_needs_libc_alone(installed):
    assert libraries(installed.bin / "perfweir") == {"libc.so.6"}


def test_other_libraries_on_the_users_path_disturb_neither_the_program_nor_the_report(user, installed):
    """Each lacks every symbol, as an old one lacks some."""
    empty = installed.compile("libempty.so", "/dev/null", "-shared", "-x", "c")
    for name in set.union(*map(libraries, installed.bin.glob("perfweir*"))) - {"libc.so.6"}:
        user.write(f"old/{name}", empty.read_bytes())
    user.env["LD_LIBRARY_PATH"] = str(user.home / "old")
    done = user.run("run", "--", "sh", "-c", f"echo $LD_LIBRARY_PATH; {installed.actor} work=0.1")
    assert done.stdout == f"{user.home}/old\n" and " work " in done.stderr
    assert " work " in user.run("report").stdout
    user.serve()


def test_a_group_for_every_command_may_stand_in_the_configuration(user):
    commands = [line.split("\t")[0] for line in user.run("--help=words").stdout.splitlines() if line[0] != "-"]
    assert "web" in commands
    user.write(".config/perfweir/perfweir.conf", "".join(f"{name} = {{}};\n" for name in commands))
    assert "the report is in" in user.run("run", "--", "true").stderr


MIB = 2 ** 20
LIMITS = [*((resource.RLIMIT_NOFILE, "n", count) for count in (8, 16, 24, 32, 48, 64)),
          *((resource.RLIMIT_NPROC, "u", count) for count in (2, 6, 12, 48)),
          *((resource.RLIMIT_AS, "v", size * MIB) for size in (16, 48, 96, 192, 256))]


@plain
@pytest.mark.parametrize("limit, letter, value", LIMITS, ids=[f"{letter}{value}" for _, letter, value in LIMITS])
def test_a_low_limit_gives_a_report_or_one_line_that_names_it(installed, limit, letter, value):
    machine = Machine("true")
    user = Resident(machine, installed, uid=61000 + value % 997)  # a limit on processes counts all of a user's
    try:
        done = user.execute("prlimit", f"--{ {'n': 'nofile', 'u': 'nproc', 'v': 'as'}[letter]}={value}", *RUN,
                            "sh", "-c", "/bin/echo forked; exit 3", status=3)
    finally:
        user.close()
        machine.close()
    assert done.stdout == "forked\n"
    assert "the report is in" in done.stderr or re.fullmatch(f"perfweir: ulimit -{letter} .*unmonitored\n", done.stderr)


@plain
def test_low_soft_limits_and_a_huge_stack_cost_no_report(user, installed):
    limits = ["--nofile=12:", f"--as={100 * MIB}:{1024 * MIB}", f"--stack={4096 * MIB}:"]
    assert " work " in user.execute("prlimit", *limits, *RUN, installed.actor, "work=0.1").stderr


@pytest.fixture
def small_disk(installed):
    """A user whose state directories are on a file system of 256 KiB."""
    disk = public_directory()
    machine = Machine("sh", "-c", f"mount -t tmpfs none /dev/shm; mount -t tmpfs -o size=256k,mode=777 none {disk}")
    user = Resident(machine, installed)
    user.env["XDG_STATE_HOME"] = str(disk)
    user.fill = lambda: user.execute("sh", "-c", f"cat /dev/zero >{disk}/ballast", status=1)
    yield user
    user.close()
    machine.close()
    disk.rmdir()


def test_a_state_directory_that_is_full_from_the_start_costs_no_report(small_disk, installed):
    small_disk.fill()
    said = small_disk.run("run", "--", installed.actor, "work=0.1").stderr
    assert " work " in said and "No space left" in said and "not waiting" not in said and "report is in" not in said
    assert small_disk.execute("ls", "/dev/shm").stdout == ""


def test_a_state_directory_that_fills_up_costs_no_report(small_disk, installed):
    run = small_disk.launch(*RUN, installed.actor, "pause", "work=0.1")
    wait_for(lambda: small_disk.run("report", status=None).returncode == 0)
    small_disk.fill()
    nudge(run)
    said = finish(run).stderr
    assert " work " in said and "No space left" in said and "not waiting" not in said and "report is in" not in said


@pytest.mark.parametrize("env", [{}, {"PALS_RANKID": "0", "PALS_APID": "1"}], ids=["one node", "several"])
def test_a_machine_without_loopback_gets_its_report(installed, env):
    machine = Machine("ip", "link", "set", "lo", "down")
    user = Resident(machine, installed)
    try:
        said = user.run("run", "--", installed.actor, "work=0.1", env=env).stderr
    finally:
        user.close()
        machine.close()
    assert " work " in said and "the report is in" in said
