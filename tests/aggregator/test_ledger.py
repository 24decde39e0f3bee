"""Each loss has its unit and its job, from the batch to the views."""
import csv
import json

from batches import Part
from senders import connect, one_dispatch


def loss(cause, count, **keys):
    return {"kind": "lost", "cause": cause, "count": count, **keys}


def send(simulation, job, *losses):
    simulation.command("repeat", batches=[simulation.batch(Part(job), simulation.now, simulation.now, losses=losses)])


def test_a_job_shows_its_own_losses_and_those_of_no_job(simulation):
    send(simulation, "a", loss("ring", 7, job="a"), loss("ring", 2, job="a", unit="thread"), loss("old client", 1))
    send(simulation, "b", loss("ring", 30, job="b"), loss("new client", 4, job="b", unit="frame"))
    simulation.command("reload")

    def totals(**query):
        ledger = simulation.command("query", **query)["ledger"]
        assert ledger["lost"] == sum(row.get("count", 0) for row in ledger["causes"])
        return {row["unit"]: row["count"] for row in ledger["totals"]}

    assert totals(job="a") == {"record": 8, "thread": 2}
    assert totals(job="b") == {"record": 31, "item": 4}
    assert totals() == {"record": 38, "thread": 2, "item": 4}


def test_a_ledger_of_many_jobs_is_bounded_and_keeps_the_newest_apart(simulation):
    send(simulation, "new", *(loss("ring", 1, job=f"old{number}") for number in range(1000)))
    send(simulation, "new", *(loss(f"cause {number}", 1, job="new") for number in range(100)))
    ledger = simulation.command("query")["ledger"]
    assert ledger["lost"] == 1100 and len(ledger["causes"]) <= 256
    ledger = simulation.command("query", job="new")["ledger"]
    assert (ledger["lost"], len(ledger["causes"])) == (100, 65)


def test_an_agent_names_the_job_of_its_losses(perfweir):
    perfweir.serve()
    bad = perfweir.write("bad.csv", "Index,KernelName\n0,k\n1,k,extra\n2,k\n")
    perfweir.run("agent", "--job", "bad", bad, status=None)
    perfweir.run("agent", "--job", "good", perfweir.write("good.csv", "Index,KernelName\n0,k\n"))
    assert perfweir.snapshot("--job", "good")["ledger"]["causes"] == []
    (row,) = perfweir.snapshot("--job", "bad")["ledger"]["causes"]
    assert (row["kind"], row["count"], row["unit"], row["job"]) == ("rejected", 1, "record", "bad")


def test_views_keep_units_apart(perfweir):
    perfweir.serve()
    with connect(perfweir) as agent:
        agent.open().batch(one_dispatch(job="a"), losses=[loss("ring", 7), loss("spool", 2, unit="batch", job="a")])
        text, table, document = (perfweir.run("report", "--format", form).stdout for form in ("text", "csv", "json"))
    assert "7 lost · 2 batches lost" in text and "2 batches lost in job a: spool" in text
    rows = [row for row in csv.DictReader(table.splitlines()) if row["kind"] == "loss"]
    assert [(row["value"], row["unit"], row["job"]) for row in rows] == [("7", "record", ""), ("2", "batch", "a")]
    assert json.loads(document)["ledger"]["lost"] == 9
