"""--memory 16M holds for the whole process of both daemons, with totals that stay exact."""
import subprocess

from harness import PATIENCE_S, SANITIZED, peak_resident_bytes, wait_for
from senders import Dispatches, connect, counted, says, stop


def check_peak(process):
    assert SANITIZED or peak_resident_bytes(process.pid) <= 16 << 20


def test_agents_with_more_names_than_fit_and_a_greedy_viewer(perfweir):
    server = perfweir.serve("--memory", "16M")
    dispatches = Dispatches(1, kernel_count=10**9, name_length=100)
    paths = [dispatches.append(perfweir.home / f"rank{rank}.csv", 25000) for rank in range(4)]
    agents = [perfweir.start("agent", "--follow", "--node", path.stem, path) for path in paths]
    with connect(perfweir) as viewer:
        wait_for(lambda: viewer.query()["ledger"]["records"] >= dispatches.index)
    for agent in agents:
        check_peak(agent)
        stop(agent)
    check_peak(server)
    stop(server)

    server = perfweir.serve("--memory", "16M")
    snapshot = perfweir.snapshot()
    assert snapshot["ledger"]["folded"] > 0
    dispatches.check_totals(snapshot)
    check_peak(server)


def test_an_agent_that_is_cut_off_stops_reading_at_its_ceiling(perfweir):
    dispatches = Dispatches(2, kernel_count=10**9, name_length=400)
    source = subprocess.Popen(["cat", dispatches.append(perfweir.home / "run.csv", 50000), "-"],
                              stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    perfweir.children.append(source)
    agent = perfweir.start("agent", "-", stdin=source.stdout)
    says(agent, "waiting for the aggregator")
    perfweir.serve()
    wait_for(lambda: counted(perfweir) == dispatches.index)
    check_peak(agent)
    source.stdin.close()
    assert agent.wait(PATIENCE_S) == 0
    dispatches.check_totals(perfweir.snapshot("--top", "1"))
