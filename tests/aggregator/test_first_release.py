"""Every release opens the state directory that the first one wrote. See first-release/README.md."""
import json
import re
import shutil
import subprocess

import pytest

from dispatch_files import totals
from harness import PATIENCE_S, ROOT, named
from senders import connect, one_dispatch, stop

FROZEN = ROOT / "tests/frozen/first-release"
QUERIES = {"total": [], "window": ["--window", "1m"], "stretch": ["--job", "ocean", "--from", "200s", "--to", "700s"]}
FILES = ["sent.csv", "half-sent.csv"]
SENT_FROM = "/var/spool"


@pytest.fixture(autouse=True)
def frozen_state(perfweir):
    shutil.copytree(FROZEN / "state", perfweir.dir)
    perfweir.dir.chmod(0o700)


def printed(query):
    return json.loads((FROZEN / f"{query}.json").read_text())


def differences(old, new, path=""):
    """Where `new` lacks a key or a value of `old`. It may have more keys and findings, and word a finding anew."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key, value in old.items():
            if key not in new:
                yield f"{path}.{key} is missing"
            elif key == "findings":
                yield from differences(*({row["id"]: row for row in rows} for rows in (value, new[key])), path)
            elif key != "text":
                yield from differences(value, new[key], f"{path}.{key}")
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new)):
            yield from differences(*pair, f"{path}[{index}]")
    elif new != (pytest.approx(old, rel=1e-12) if isinstance(old, float) else old):
        yield f"{path} was {old}, and is {new}"


def timeless(snapshot):
    """Leaves out what follows the clock of a running aggregator: silences grow, and old slices merge."""
    del snapshot["time"]
    for agent in snapshot["agents"]["list"]:
        del agent["silent_ns"]
    for job in snapshot["jobs"]:
        job["history"] = {key: sum(row[key] or 0 for row in job["history"])
                          for key in ("cpu_ns", "useful_ns", "wait_ns", "gpu_ns")}
        job["summary"].pop("slice_balance", None)
        if job["state"] != "ended":
            del job["window"]["to"]
    return snapshot


def check_as_time_goes_on(perfweir):
    for query in "total", "stretch":
        assert list(differences(timeless(printed(query)), timeless(perfweir.snapshot(*QUERIES[query])))) == []


@pytest.mark.parametrize("query", QUERIES)
def test_report_prints_every_key_and_value_that_it_did(perfweir, query):
    assert list(differences(printed(query), perfweir.snapshot(*QUERIES[query]))) == []


def test_the_text_report_keeps_its_names_and_percentages(perfweir):
    def facts(text):
        return set(re.findall(r"\b\d+\.\d%|\b\w+_\w+|\bnode\d+|\w+\.c:\d+-\d+|archived|ocean|crowded", text))

    old = facts((FROZEN / "report.txt").read_text())
    assert {"archived", "time_step", "pressure.c:61-66", "TCC_ATOMIC", "29.9%"} <= old
    assert old <= facts(perfweir.run("report", "--top", "all").stdout)


def test_serve_opens_it_whole_and_writes_it_again_whole(perfweir):
    server = perfweir.serve()
    check_as_time_goes_on(perfweir)
    with connect(perfweir) as agent:
        agent.open().end()
    stop(server)
    assert (perfweir.dir / "checkpoint").read_bytes() != (FROZEN / "state/checkpoint").read_bytes()
    check_as_time_goes_on(perfweir)
    perfweir.serve()
    check_as_time_goes_on(perfweir)


def test_the_archived_job_takes_more_records(perfweir):
    perfweir.serve()
    with connect(perfweir) as agent:
        agent.open().batch(one_dispatch(700, job="archived"))
    old, new = named(printed("total")["jobs"], "archived"), perfweir.job("--job", "archived")
    assert new["summary"]["gpu_ns"] == old["summary"]["gpu_ns"] + 700
    assert new["summary"]["cpu_ns"] == old["summary"]["cpu_ns"]


def send_from_the_same_path(perfweir):
    """The first release knew a file by its absolute path. A private mount gives each test that path for itself."""
    script = f'mount --bind files {SENT_FROM} && exec perfweir agent --job files --node node00 "$@"'
    done = subprocess.run(
        ["unshare", "--map-current-user", "--keep-caps", "--mount", "sh", "-c", script, "sh",
         *(f"{SENT_FROM}/{name}" for name in FILES)],
        capture_output=True, timeout=PATIENCE_S, **perfweir.options({}, {}))
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("is_written_again", [False, True])
def test_the_half_sent_file_is_resumed_and_no_row_counts_twice(perfweir, is_written_again):
    paths = [perfweir.write(f"files/{name}", (FROZEN / name).read_bytes()) for name in FILES]
    server = perfweir.serve()
    if is_written_again:
        with connect(perfweir) as agent:
            agent.open().batch(one_dispatch())
        stop(server)
        perfweir.serve()
    assert perfweir.job("--job", "files")["summary"]["dispatches"] == 20 + 60
    for _ in range(2):
        send_from_the_same_path(perfweir)
        job = perfweir.job("--job", "files")
        assert (job["summary"]["dispatches"], job["state"]) == (20 + 100, "ended")
        assert totals(job) == totals(perfweir.job(*paths))
