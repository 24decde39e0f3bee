"""The systemd units of configs/: their commands, as their user and with their capabilities."""
import shlex
import subprocess

import pytest
from pytest import approx

from batches import Part
from harness import ROOT, wait_for
from machine import Machine, Resident
from sampling import finish, nudge, seconds_in, workers
from senders import Dispatches, connect, says, stop

SERVICE_UID = 65533
UNITS = sorted((ROOT / "configs").glob("*.service"))


def start_unit(service, name, *more):
    lines = (ROOT / f"configs/perfweir-{name}.service").read_text().splitlines()
    unit = dict(line.split("=", 1) for line in lines if "=" in line and not line.startswith("#"))
    command = unit["ExecStart"]
    for directory in "/var/lib/perfweir", "/etc/perfweir":
        command = command.replace(directory, str(service.dir))
    capabilities = unit.get("AmbientCapabilities", "").lower().replace("cap_", "").split()
    return service.launch(*shlex.split(command), *more, capabilities=capabilities)


@pytest.fixture
def people(installed):
    machine = Machine("true")
    residents = Resident(machine, installed, SERVICE_UID), Resident(machine, installed)
    yield residents
    machine.close()
    for resident in residents:
        resident.close()


@pytest.mark.parametrize("unit", UNITS, ids=lambda path: path.name)
def test_systemd_accepts_the_unit(unit, installed, tmp_path):
    copy = tmp_path / unit.name
    copy.write_text(unit.read_text().replace("ExecStart=", f"ExecStart={installed.bin}/"))
    done = subprocess.run(["systemd-analyze", "verify", copy], capture_output=True, text=True)
    assert done.returncode == 0 and unit.name not in done.stderr, done.stderr


def test_the_service_sees_each_job_apart_and_forgets_ended_ones(people, installed):
    service, user = people
    private = user.write("private/solver", installed.actor.read_bytes())
    private.chmod(0o755)
    user.home.chmod(0o700)
    start_unit(service, "aggregator", "--keep=3s")
    wait_for((service.dir / "endpoint").exists)
    start_unit(service, "agent")
    programs = {job: user.launch(private, "pause", f"work={seconds}", "pause", env=env) for job, seconds, env in [
        ("7", 0.2, {"SLURM_JOB_ID": "7", "SLURM_PROCID": "3"}),
        ("8.server", 0.4, {"PBS_JOBID": "8.server"}),
        ("none", 0, {})]}
    for name, seconds, rank in ("7", 0.2, 3), ("8.server", 0.4, None):
        service.live_job(lambda job: job["name"] == name)
        nudge(programs[name])
        job = service.live_job(lambda job: seconds_in(job, "work") == approx(seconds, abs=0.05), "--job", name)
        assert [thread["rank"] for thread in workers(job)] == [rank]

    assert "Permission denied" in user.run("report", "--dir", service.dir, status=1).stderr
    finish(programs["7"])
    wait_for(lambda: [job["name"] for job in service.snapshot()["jobs"]] == ["8.server"])


def test_a_job_that_is_refused_does_not_take_its_agent_from_the_others(user, installed):
    user.serve()
    with connect(user) as other:
        part = Part("7", unit="cycles")
        part.add(part.thread(1), "solve", 5)
        other.open().batch([part.seal()])
    refused, good = (user.launch(installed.actor, "say=ready", "pause", "work=0.2", "pause",
                                 env={"SLURM_JOB_ID": job}) for job in "78")
    assert refused.stdout.readline() == good.stdout.readline() == "ready\n"
    agent = user.start("agent", "--pid", refused.pid, "--pid", good.pid)
    says(agent, "attached")
    nudge(refused)
    says(agent, "job 7 is weighed in cycles")
    nudge(good)
    user.live_job(lambda job: seconds_in(job, "work") > 0.1, "--job", "8")


def test_jobs_that_were_moved_to_disk_expire_too(perfweir):
    server, shelf = perfweir.serve("--memory=16M"), perfweir.dir / "shelf"
    path = Dispatches(1, kernel_count=10**9, name_length=100).append(perfweir.home / "kernels.csv", 500)
    for number in range(200):
        perfweir.run("agent", "--job", number, path)
        if any(shelf.glob("*")):
            break
    stop(server)
    server = perfweir.serve("--memory=16M", "--keep=1h")
    assert any(shelf.glob("*")) and perfweir.job("--job", 0)["summary"]["dispatches"] == 500
    stop(server)
    server = perfweir.serve("--memory=16M", "--keep=1s")
    wait_for(lambda: not perfweir.snapshot()["jobs"])
    stop(server)
    assert not any(shelf.glob("*"))
