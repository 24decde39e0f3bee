"""Real launchers, on one node. The last of two ranks has four times the work of the first."""
import pytest
from pytest import approx

from harness import wait_for
from sampling import MPIRUN, finish, needs_two_cpus, seconds_in, workers

pytestmark = needs_two_cpus

RUN = ["perfweir", "run", "--"]
SCRIPT = ["sh", "-c", 'date >/dev/null; "$@"; exit $?', "script"]


def assert_rank_1_is_slow(job):
    assert job["summary"]["load_balance"] == approx(0.625, abs=0.05)
    assert [thread["rank"] for thread in workers(job)] == [1, 0]
    assert job["ranks"][0]["rank"] == 1
    assert any(finding["kind"] == "imbalance" and "rank 1" in finding["text"] for finding in job["findings"])


@pytest.mark.alone
@pytest.mark.parametrize("mpi", MPIRUN)
def test_ranks_that_poll_show_as_uneven(user, installed, mpi):
    said = user.execute(*MPIRUN[mpi], *RUN, installed.ranks(mpi), 1.6).stderr
    assert said.count("load balance") == 1
    assert len(list(user.states.iterdir())) == 1
    snapshot = user.snapshot()
    assert snapshot["agents"]["ended"] == 1
    assert_rank_1_is_slow(*snapshot["jobs"])


@pytest.mark.alone
@pytest.mark.parametrize("mpi", MPIRUN)
def test_progress_threads_loaders_and_a_script_change_nothing(user, installed, mpi):
    """The lighter rank's work must be far more than 20 times what the library's own threads spend on starting."""
    user.execute(*MPIRUN[mpi], "perfweir", "run", "--hz=499", *SCRIPT, installed.ranks(mpi), 1.6, "helpers")
    job = user.job()
    assert_rank_1_is_slow(job)
    assert seconds_in(job, "load_data") == approx(0.8, abs=0.05)


@pytest.mark.alone
def test_polling_in_the_kernel_is_not_work(user, installed):
    user.execute(*MPIRUN["openmpi"], "--mca", "mpi_yield_when_idle", 1, *RUN, installed.ranks("openmpi"), 1.6)
    job = user.job()
    assert_rank_1_is_slow(job)
    # It has no samples if another process takes the CPU that it yields.
    assert {row["category"] for row in job["functions"] if row["name"] == "sched_yield"} <= {"mpi"}


@pytest.mark.parametrize("mpi", MPIRUN)
def test_run_can_stand_before_the_launcher(user, installed, mpi):
    """A child's rank is read once a second."""
    job = user.profile(*MPIRUN[mpi], installed.actor, "work=0.2", "sleep=3")
    assert sorted(thread["rank"] for thread in workers(job)) == [0, 1]


@pytest.mark.parametrize("mpi", MPIRUN)
def test_two_launches_at_once_are_two_runs(user, installed, mpi):
    script = f"{installed.actor} work=0.1; until [ -e go ]; do sleep 0.1; done"
    launches = [user.launch(*MPIRUN[mpi], *RUN, "sh", "-c", script) for _ in range(2)]
    states = wait_for(lambda: len(found := list(user.states.glob("*/endpoint"))) == 2 and found)
    user.write("go", "")
    for launch in launches:
        finish(launch)
    assert [user.job("--dir", state.parent)["summary"]["ranks"] for state in states] == [2, 2]


def test_a_failing_rank_ends_the_job_with_its_status_and_a_report(user, installed):
    script = f"{installed.actor} work=0.2; [ $OMPI_COMM_WORLD_RANK = 1 ] && exit 9; exec sleep 100"
    user.execute(*MPIRUN["openmpi"], *RUN, "sh", "-c", script, status=9)
    wait_for(lambda: not user.processes())
    assert " work " in next(user.states.glob("*/report.txt")).read_text()
