"""Finding jobs among the user's state directories, and deleting old ones."""
import json
import os
import time

import pytest

from made_up import Job, send_hostile_names
from senders import stop

DAY_S = 86400


@pytest.fixture
def root(perfweir):
    del perfweir.env["PERFWEIR_DIR"]
    return perfweir.home / ".local/state/perfweir"


def monitor(perfweir, directory, name, age_days=None):
    """A job that has ended so long ago, or else one whose aggregator still runs."""
    perfweir.dir = directory
    server = perfweir.serve("--dir", directory)
    Job(directory / "endpoint", name).past((3, 0)).end()
    if age_days is not None:
        stop(server)
        make_old(directory, age_days)
    return directory


def make_old(directory, days):
    for path in directory, *directory.iterdir():
        os.utime(path, (time.time() - days * DAY_S,) * 2)


def test_viewers_take_the_newest_directory_or_the_one_with_the_job(perfweir, root):
    assert "no jobs yet" in perfweir.run("jobs").stdout
    assert "nothing has been monitored" in perfweir.run("report", status=1).stderr
    monitor(perfweir, root / "a", "middle", 2)
    monitor(perfweir, root / "b", "oldest", 3)
    monitor(perfweir, root / "c", "newest")

    listed = json.loads(perfweir.run("jobs", "--format", "json").stdout)["jobs"]
    assert [(job["name"], job["dir"], job["served"]) for job in listed] == [
        ("newest", f"{root}/c", True), ("middle", f"{root}/a", False), ("oldest", f"{root}/b", False)]
    assert [line.split()[:2] for line in perfweir.run("jobs", "--top", "2").stdout.splitlines()] == [
        ["JOB", "STATE"], ["newest", "ended"], ["middle", "ended"], ["…", "and"]]
    assert perfweir.job()["name"] == "newest"
    assert perfweir.job("--job", "oldest")["name"] == perfweir.job(root / "b")["name"] == "oldest"
    assert perfweir.run("compare", "oldest", "a", cwd=root).stdout.startswith("a against oldest")
    assert "'perfweir jobs' lists them" in perfweir.run("report", "--job", "absent", status=1).stderr


def test_a_directory_with_lost_data_is_marked(perfweir, root):
    monitor(perfweir, root / "a", "sound", 2)
    send_hostile_names(monitor(perfweir, root / "b", "lossy") / "endpoint", ["x"])
    ledger, place = perfweir.run("jobs", env={"COLUMNS": "160"}).stdout.split("\n\n")[0].splitlines()
    assert ledger.startswith("! ledger") and ledger.endswith("1 lost") and place.endswith(f"{root}/b")
    listed = json.loads(perfweir.run("jobs", "--format", "json").stdout)["directories"]
    assert [(each["dir"], each["ledger"]["lost"]) for each in listed] == [(f"{root}/b", 1), (f"{root}/a", 0)]


def test_a_damaged_directory_is_named_and_the_others_are_listed(perfweir, root):
    monitor(perfweir, root / "a", "sound", 2)
    (monitor(perfweir, root / "b", "lost", 1) / "checkpoint").write_text("junk")
    done = perfweir.run("jobs", status=3)
    assert "sound" in done.stdout and f"{root}/b" in done.stderr


def test_prune_deletes_only_old_idle_state_of_its_own(perfweir, root):
    outside = monitor(perfweir, perfweir.home / "outside", "elsewhere", 40)
    (monitor(perfweir, root / "old", "old", 0) / "link").symlink_to(outside)
    make_old(root / "old", 40)
    monitor(perfweir, root / "young", "young", 20)
    make_old(monitor(perfweir, root / "served", "served"), 40)
    (root / "linked").symlink_to(outside)
    make_old(perfweir.write(root / "notes/todo", "").parent, 40)

    assert "never deletes" in perfweir.run("jobs", "--prune", "30d", "--dir", outside, status=2).stderr
    assert perfweir.run("jobs", "--prune", "30d").stderr == f"perfweir: deleted {root}/old\n"
    assert sorted(path.name for path in root.iterdir()) == ["linked", "notes", "served", "young"]
    assert perfweir.job(outside)["name"] == "elsewhere"
