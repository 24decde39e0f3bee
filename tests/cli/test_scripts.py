"""Ranks that are scripts, which may call `perfweir run` many times and go on afterwards."""
import pytest
from pytest import approx

from harness import wait_for
from sampling import MPIRUN, finish, seconds_in

RANK = "${OMPI_COMM_WORLD_RANK:-$PMI_RANK}"


def until(name):
    return f"until [ -e {name} ]; do sleep 0.05; done"


@pytest.mark.parametrize("mpi", MPIRUN)
@pytest.mark.parametrize("first", [0, 1])
def test_a_script_does_not_wait_for_another_ranks_program(user, installed, mpi, first):
    """`first` says which rank's wrapper starts the node's daemons."""
    user.write("rank", f"""
        [ {RANK} = {first} ] || {until("began")}
        if [ {RANK} = 0 ]; then
            perfweir run --hz=999 -- sh -c 'touch began 0; {until(1)}; {installed.actor} work=0.2'; touch done
        else
            exec perfweir run --hz=999 -- sh -c 'touch began 1; {until("done")}; {installed.actor} work=0.4'
        fi""")
    said = user.execute(*MPIRUN[mpi], "sh", "rank").stderr
    job, (state,) = user.job(), user.states.iterdir()
    assert (job["summary"]["ranks"], seconds_in(job, "work")) == (2, approx(0.6, abs=0.06))
    assert said.count("the report is in") == 1 and (state / "report.txt").read_text() in said


@pytest.mark.parametrize("mpi", MPIRUN)
def test_many_runs_beside_another_ranks_one_are_each_their_own(user, installed, mpi):
    user.write("rank", f"""
        if [ {RANK} = 0 ]; then
            {until("began")}
            for each in 1 2 3 4; do perfweir run --hz=999 -- {installed.actor} work=0.1; done; touch done
        else
            perfweir run --hz=999 -- sh -c 'touch began; {until("done")}; {installed.actor} work=0.3'; true
        fi""")
    assert user.execute(*MPIRUN[mpi], "sh", "rank").stderr.count("the report is in") == 4
    jobs = [user.job("--dir", state) for state in sorted(user.states.iterdir())]
    assert [seconds_in(job, "work") for job in jobs] == approx([0.4, 0.1, 0.1, 0.1], abs=0.04)


@pytest.mark.parametrize("options", ["", "--dir shared"])
def test_ranks_that_never_overlap_make_one_whole_report(user, installed, options):
    user.write("rank", f"""
        [ {RANK} = 0 ] || {until("done")}
        perfweir run {options} --hz=999 -- {installed.actor} work=0.2; touch done""")
    user.execute(*MPIRUN["mpich"], "sh", "rank")
    (report,) = user.home.rglob("report.txt")
    job = user.job("--dir", report.parent)
    assert (job["summary"]["ranks"], seconds_in(job, "work")) == (2, approx(0.4, abs=0.05))
    assert report.read_text() == user.run("report", "--dir", report.parent).stdout


def test_a_script_that_sets_its_ranks_variables_itself_does_not_wait_either(user):
    def start(rank, program, then):
        script = (f"export RANK={rank} WORLD_SIZE=2 LOCAL_WORLD_SIZE=2 TORCHELASTIC_RUN_ID=a; "
                  f"perfweir run -- sh -c '{program}'; {then}")
        return user.launch("sh", "-c", script)

    first = start(0, f"touch 0; {until(1)}", "touch done")
    wait_for((user.home / "0").exists)
    second = start(1, f"touch 1; {until('done')}", "true")
    assert sum(finish(rank).stderr.count("the report is in") for rank in (first, second)) == 1


def test_of_many_nodes_only_that_of_rank_0_bids_for_the_directory(user, installed):
    """Each supervisor stands for a node, since its state directory is named differently."""
    log = user.write("bids", "")
    log.chmod(0o666)
    for path in installed.bin.glob("perfweir*"):
        user.write(f"bin/{path.name}", path.read_bytes()).chmod(0o755)
    user.write("bin/perfweir-aggregator", f'#!/bin/sh\necho $SLURM_PROCID >>{log}\n'
               f'exec {installed.bin}/perfweir-aggregator --listen 127.0.0.1:0 "$@"\n')

    def start(rank):
        env = {"SLURM_JOB_ID": "5", "SLURM_STEP_ID": "0", "SLURM_PROCID": str(rank), "SLURM_STEP_NUM_TASKS": "4",
               "SLURM_STEP_NUM_NODES": "4", "SLURM_STEP_TASKS_PER_NODE": "1(x4)"}
        return user.launch("bin/perfweir", "run", "--dir", "./" * rank + "state", "--", "cat", env=env)

    ranks = [start(0)]
    wait_for((user.home / "state/endpoint").exists)
    ranks += [start(rank) for rank in range(1, 4)]
    wait_for(lambda: user.snapshot("--dir", "state")["agents"]["live"] == 4)
    assert log.read_text() == "0\n"
    for rank in ranks:
        rank.terminate()


def test_a_run_inside_another_is_a_run_of_its_own(user, installed):
    user.execute(*MPIRUN["mpich"], *2 * ["perfweir", "run", "--hz=999", "--"], installed.actor, "work=0.2")
    jobs = [user.job("--dir", state) for state in user.states.iterdir()]
    assert [seconds_in(job, "work") for job in jobs] == approx([0.4, 0.4], abs=0.05)
