"""What is left to report when the aggregator is killed, as a scheduler does with a whole job."""
import time

import pytest

from harness import wait_for
from senders import connect, kill, one_dispatch, stop
from wire import read_endpoint


def saved_age_s(perfweir, job_name):
    """How old the job was in the checkpoint, by the aggregator's clock; None if it is not there."""
    if (perfweir.dir / "checkpoint").exists():
        copy = perfweir.write("copy/checkpoint", (perfweir.dir / "checkpoint").read_bytes())
        snapshot = perfweir.snapshot("--dir", copy.parent)
        return next((snapshot["time"] - job["started"] for job in snapshot["jobs"] if job["name"] == job_name), None)


@pytest.mark.parametrize("follows_an_old_job", [False, True])
def test_a_young_job_is_saved_long_before_the_usual_ten_seconds(perfweir, follows_an_old_job):
    perfweir.serve()
    with connect(perfweir, clock=time.time_ns) as agent:
        stream = agent.open()
        if follows_an_old_job:
            stream.batch(one_dispatch(job="old"), to=agent.clock() - 3600 * 10**9)
            stream.save()
        stream.batch(one_dispatch(job="young"))
        assert wait_for(lambda: saved_age_s(perfweir, "young"), "a checkpoint") < 9


def test_the_report_of_a_killed_aggregator_says_where_it_ends(perfweir):
    server = perfweir.serve()
    with connect(perfweir) as agent:
        stream = agent.open()
        stream.batch(one_dispatch(700))
        stream.end()
    kill(server)
    assert "was killed; this ends at its last checkpoint, of 20" in perfweir.run("report").stdout
    assert perfweir.job()["summary"]["gpu_ns"] == 700
    stop(perfweir.serve())
    assert perfweir.snapshot()["warning"] is None


def test_without_a_checkpoint_report_says_that_the_aggregator_was_killed(perfweir):
    kill(perfweir.serve())
    assert "was killed before it saved" in perfweir.run("report", status=1).stderr


def test_an_aggregator_that_lives_out_of_reach_is_not_called_killed(perfweir):
    """As for a viewer on a login node, when the aggregator listens on another node's loopback."""
    stop(perfweir.serve())
    perfweir.serve("--listen", "127.0.0.2:0")
    endpoint = perfweir.dir / "endpoint"
    address = read_endpoint(endpoint)["address"]
    endpoint.write_text(endpoint.read_text().replace(address, address.replace("127.0.0.2", "127.0.0.3")))
    warning = perfweir.snapshot()["warning"]
    assert "no aggregator listens" in warning and "last checkpoint" in warning and "killed" not in warning
