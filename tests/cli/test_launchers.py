"""What `run` makes of each launcher's environment, and what `doctor` says."""
import shutil

import pytest

from sampling import finish, workers

BATCH = {"SLURM_JOB_ID": "81723", "SLURM_PROCID": "0"}


@pytest.mark.parametrize("env, said", [
    ({}, "none"),
    ({"RANK": "5"}, "none"),
    ({"SLURM_PROCID": "-1"}, "none"),
    ({"SLURM_JOB_ID": "81723", "SLURM_PROCID": "5"}, "rank 5 of job 81723"),
    (BATCH | {"OMPI_COMM_WORLD_RANK": "5", "PMIX_NAMESPACE": "77"}, "rank 5 of job 81723"),
    (BATCH | {"PMI_RANK": "5"}, "rank 5 of job 81723"),
    (BATCH | {"MV2_COMM_WORLD_RANK": "5"}, "rank 5 of job 81723"),
    (BATCH | {"RANK": "5", "WORLD_SIZE": "8"}, "rank 5 of job 81723"),
    ({"RANK": "5", "WORLD_SIZE": "8", "TORCHELASTIC_RUN_ID": "none"}, "rank 5\n"),
    ({"PBS_JOBID": "123[4].server", "PALS_RANKID": "5"}, "rank 5 of job 123[4].server"),
    ({"LSB_JOBID": "9", "JSM_NAMESPACE_RANK": "5"}, "rank 5 of job 9"),
    ({"LSB_JOBID": "9", "LSB_JOBINDEX": "0", "JSM_NAMESPACE_RANK": "5"}, "rank 5 of job 9\n"),
    ({"LSB_JOBID": "9", "LSB_JOBINDEX": "3", "JSM_NAMESPACE_RANK": "5"}, "rank 5 of job 9[3]"),
    ({"FLUX_ENCLOSING_ID": "ƒD2e", "FLUX_JOB_ID": "ƒ9", "FLUX_TASK_RANK": "5"}, "rank 5 of job ƒD2e"),
    ({"PMIX_NAMESPACE": "prterun@1", "PMIX_RANK": "5"}, "rank 5 of job prterun@1"),
])
def test_the_innermost_launcher_gives_the_rank_and_the_scheduler_the_job(user, env, said):
    assert f"launcher     {said}" in user.run("doctor", env=env).stdout


def rank_of_step(job, step, rank):
    return {"SLURM_JOB_ID": job, "SLURM_STEP_ID": str(step), "SLURM_PROCID": str(rank), "SLURM_STEP_NUM_TASKS": "3",
            "SLURM_STEP_NUM_NODES": "1", "SLURM_STEP_TASKS_PER_NODE": "3"}


def test_a_nodes_ranks_share_one_agent_which_outlives_the_first(user, installed):
    def start(rank, *actions):
        run = user.launch("perfweir", "run", "--", installed.actor, "work=0.1", "say=ready", *actions,
                          env=rank_of_step("../a b", 2, rank))
        assert run.stdout.readline() == "ready\n"
        return run

    runs = [start(0), start(1, "pause"), start(2, "pause", "work=0.2")]
    assert len(user.processes("perfweir-agent")) == 1
    assert ["load balance" in finish(run).stderr for run in reversed(runs)] == [False, False, True]
    assert [path.name for path in user.states.iterdir()] == ["%2E.%2Fa%20b.2"]
    ranks = [thread["rank"] for thread in workers(user.job("--job", "../a b"))]
    assert (ranks[0], len(ranks)) == (2, 3)


def test_ranks_that_end_before_their_samples_are_read_keep_their_numbers(user, installed):
    def start(rank, action):
        return user.launch("perfweir", "run", "--hz=999", "--", installed.actor, action, env=rank_of_step("5", 0, rank))

    first = start(0, "pause")
    user.live_job(lambda job: job["name"] == "5")
    for rank in 1, 2:
        finish(start(rank, "work=0.02"))
    finish(first)
    assert {row["rank"] for row in user.job()["ranks"]} >= {1, 2}


def test_a_step_that_lacks_a_node_neither_awaits_nor_disturbs_another_run_in_its_directory(user, installed):
    env = {"PERFWEIR_DIR": str(user.dir), "PERFWEIR_LISTEN": "127.0.0.1:0"}
    of_two_nodes = {"SLURM_STEP_NUM_NODES": "2", "SLURM_STEP_TASKS_PER_NODE": "1,2"}
    command = "perfweir", "run", "--", installed.actor, "work=0.1", "pause"
    step = user.launch(*command, env=env | rank_of_step("5", 0, 0) | of_two_nodes)
    user.live_job(lambda job: job["name"] == "5")
    other = user.launch(*command, env=env)
    user.live_job(lambda job: job["name"] != "5")
    said = finish(step).stderr
    assert "job 5" in said and "lost" not in said
    assert user.snapshot()["agents"]["live"] == 1
    finish(other)


def test_only_one_rank_warns(user, installed):
    runs = [user.launch(installed.forbid, "perfweir", "run", "--", "true", env=rank_of_step("1", 0, rank))
            for rank in range(3)]
    assert sum(finish(run).stderr.count("cannot sample") for run in runs) == 1


def test_doctor_finds_a_good_machine_well(user):
    user.serve()
    said = user.run("doctor").stdout
    assert "ok       sampling" in said and "ok       topology" in said and "it answers" in said


def test_doctor_names_each_fault_with_its_fix(user, installed):
    shutil.copy(installed.bin / "perfweir-viewer", user.home)
    lone = shutil.copy(installed.bin / "perfweir", user.home)
    said = user.execute(installed.forbid, lone, "doctor", "--dir", user.write("file", ""), status=1).stdout
    said = " ".join(said.split())
    assert "BROKEN daemons perfweir-agent is missing; install it beside perfweir" in said
    assert "BROKEN sampling a seccomp filter refuses perf_event_open; in a container, allow that call" in said
    assert "is not a directory; choose another with --dir" in said
