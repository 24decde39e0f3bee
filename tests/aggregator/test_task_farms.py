"""When rank 0 passes for the dispatcher of a task farm, so that its small load is no imbalance."""
import pytest

from simulation import SAMPLE, SECOND

MILLISECOND = SECOND // 1000
CATEGORIES = {"usleep": "system", "read": "io", "(unknown call)": "mpi"}
CUT_STACKS = {"usleep", "(unknown call)"}

# Each rank's milliseconds, from a farm of 2 s beside a busy process. Rank 0 yields its CPU as it listens, so no sample
# hits MPI_Recv. Its sleep has a stack that was cut short of the call into MPI.
DISPATCHER = {"(kernel)": 30, "MPI_Init": 170, "usleep": 40, "runqueue": 1900}
WORKERS = [{"work": 670, "MPI_Init": 160, "runqueue": 1310}, {"work": 1260, "MPI_Init": 230, "runqueue": 680}]
LISTENER = {"MPI_Init": 170, "runqueue": 1900}


def complaints(simulation, ranks, times=1):
    node = simulation.node(sample_weight=SAMPLE, off_cpu=True)
    for rank, spent in enumerate(ranks):
        thread = node.thread(100 + rank, pid=100 + rank, rank=rank)
        for name, milliseconds in spent.items():
            time_ns = milliseconds * MILLISECOND
            if name == "runqueue":
                node.add_off_cpu(thread, time_ns, asleep=False)
            elif name in CATEGORIES or name.startswith("MPI_"):
                node.add_off_cpu(thread, time_ns, name, CATEGORIES.get(name, "mpi"), has_caller=name not in CUT_STACKS)
            else:
                node.add(thread, name, time_ns, "system" if name == "(kernel)" else "app")
    simulation.tick(max(sum(spent.values()) for spent in ranks) * MILLISECOND, times)
    return [finding["text"] for finding in simulation.job()["findings"]
            if finding["kind"] in ("imbalance", "serial", "straggler")]


@pytest.mark.parametrize("dispatcher", [
    DISPATCHER,
    LISTENER | {"usleep": 200},
    LISTENER | {"read": 200},
    {"(unknown call)": 240, "runqueue": 1900},
    LISTENER | {"(kernel)": 100},
    LISTENER | {"MPI_Send": 90, "MPI_Recv": 20},
], ids=["as seen", "sleep at the start", "input at the start", "MPI_Init with a cut stack", "few samples of work",
        "few samples of calls"])
def test_a_short_farm_is_no_imbalance(simulation, dispatcher):
    assert complaints(simulation, [dispatcher, *WORKERS]) == []


@pytest.mark.parametrize("rank_0", [{"usleep": 200}, {"read": 200}, {"work": 100}, {"MPI_Send": 90, "MPI_Recv": 20}],
                         ids=["sleep", "input", "work", "calls"])
def test_the_same_shares_of_a_long_job_are_neither_its_start_nor_chance(simulation, rank_0):
    assert "work is uneven: rank 2" in complaints(simulation, [LISTENER | rank_0, *WORKERS], times=100)[0]


@pytest.mark.parametrize("times, is_uneven", [(1, False), (100, True)])
def test_workers_may_differ_by_chance(simulation, times, is_uneven):
    ranks = [{"MPI_Recv": 2000}, {"work": 500, "MPI_Recv": 1500}, {"work": 680, "MPI_Recv": 1320}]
    assert bool(complaints(simulation, ranks, times)) == is_uneven


@pytest.mark.parametrize("ranks, expected", [
    ([{"MPI_Barrier": 1000}, {"work": 1000}, {"work": 1000}], "work is uneven"),
    ([{"work": 300, "MPI_Recv": 700}, {"work": 1000}, {"work": 1000}], "work is uneven"),
    ([{"MPI_Recv": 1300}, {"work": 700, "MPI_Finalize": 600}, {"work": 1300}], "work is uneven: rank 2"),
    ([{"read": 240}, {"MPI_Bcast": 240}, {"MPI_Bcast": 240}], "rank 0 straggles"),
], ids=["idle at a barrier", "a small share of the work", "uneven workers", "the others wait for its input"])
def test_a_short_job_can_still_be_uneven(simulation, ranks, expected):
    assert expected in complaints(simulation, ranks)[0]
