"""What needs a real AArch64 kernel, hardware counters, Yama or a cgroup, as an ordinary user in a virtual machine."""
import json
import re

import pytest
from pytest import approx

from harness import SANITIZED, named
from known_stacks import SHAPES, Stacks, assert_shapes
from sampling import seconds_in
from virtual_machine import CYCLES_PER_INSTRUCTION, Guest

# The mark keeps them in one process, so that the machine boots once.
pytestmark = [pytest.mark.alone, pytest.mark.skipif(SANITIZED, reason="the guest's programs are never sanitized")]

IDLE_THREADS = 200
CGROUP_SIZE = 120e6
RAW_EVENTS = ["r8", "r08", "r008", "r0008", "r00008", "r000008"]  # each is Arm's code for instructions
SCRIPT = f"""
profile() {{
    name=$1
    shift
    perfweir run --dir $HOME/$name "$@"
    perfweir report --dir $HOME/$name --format json --top all >$name
}}
stacks() {{
    perfweir run --dir $HOME/$1 --events none --hz 299 -- $1 0.05 {" ".join(SHAPES)}
    perfweir report --dir $HOME/$1 --format folded >$1
}}
id -u >uid
grep -ow -m1 paca /proc/cpuinfo >authentication || true
stacks shapes
stacks signed
cat /proc/sys/kernel/yama/ptrace_scope >scope
profile phases -- phases 1
profile brief -- actor work=0.005
profile turns --events cycles,instructions,{",".join(f"{name}/1000003" for name in RAW_EVENTS)} -- actor work=1.5
profile forks -- sh -c 'readlink /proc/$PPID/exe >parent; actor fork=1 threads=1 work=0.2; exit'
profile idle -- sh -c 'actor threads={IDLE_THREADS} say=ready sleep=1 |
                       {{ head -n {IDLE_THREADS + 1} >/dev/null; grep "^perf_event " /proc/slabinfo >events; }}'
profile asleep --workers=actor -- sh -c 'actor sleep=1 say=done | actor pause; exit'
for calls in 1 130; do profile calls$calls --events none -- waits_in_call $calls; done
(echo 0 >/sys/fs/cgroup/limited/cgroup.procs
 rank="perfweir run --dir $HOME/greedy --events none -- actor"
 ! mpiexec.hydra -n 1 $rank sleep=60 : -n 1 $rank work=0.2 touch=15000 sleep=2 touch=15000 >/dev/null 2>&1)
until perfweir report --dir $HOME/greedy --format json >greedy && grep -q '"state": *"ended"' greedy; do sleep 1; done
perfweir serve --memory 16M --dir $HOME/lean --until-done 1 --quiet &
perfweir run --no-stacks --endpoint $HOME/lean/endpoint -- sh -c 'actor threads=3 work=0.1 sleep=2
    grep -h -e ^Name -e ^VmHWM /proc/[0-9]*/status >peaks; exit 0'
wait
export PYTHONHOME=/usr
profile python --hz 999 -- python3.11 -S /scripts/scenes.py bare_fork 0.4
python3.11 -S /scripts/scenes.py bare_fork 0.6 &
perfweir attach --pid $! >attached 2>refusal
"""


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    guest = Guest(tmp_path_factory.mktemp("guest"))
    guest.compile("actor")
    guest.compile("phases")
    guest.compile("waits_in_call")
    guest.compile("stacks/shapes", "-fomit-frame-pointer", called="shapes")
    guest.compile("stacks/shapes", "-mbranch-protection=standard", called="signed")
    guest.install_python()
    guest.install_mpiexec()
    guest.limit_memory(int(CGROUP_SIZE))
    guest.setup += "chmod a+r /proc/slabinfo\n"
    files = guest.run(SCRIPT)
    assert (files["uid"], files["scope"]) == ("1000\n", "1\n")
    return files


def whole_job(results, name):
    snapshot = json.loads(results[name])
    assert snapshot["ledger"]["causes"] == []
    (job,) = snapshot["jobs"]
    return job


def cpi(row):
    return row.get("metrics", {}).get("cpi")


def test_functions_are_sampled_live(results):
    job = whole_job(results, "phases")
    for name in "first_phase", "second_phase", "threaded_phase":
        assert seconds_in(job, name) == approx(1, abs=0.05)


def test_stacks_are_whole_without_frame_pointers(results):
    assert_shapes(Stacks(results["shapes"]))


def test_stacks_are_whole_with_signed_return_addresses(results):
    assert results["authentication"] == "paca\n"
    assert_shapes(Stacks(results["signed"]))


def test_cpi_is_exact_wherever_it_is_shown(results):
    job = whole_job(results, "phases")
    required = [job["summary"], named(job["functions"], "first_phase"), named(job["functions"], "second_phase")]
    shown = [row for row in job["functions"] + job["threads"] if cpi(row) is not None]
    for row in required + shown:
        assert cpi(row) == approx(CYCLES_PER_INSTRUCTION, rel=0.02), row.get("name")


def test_a_thread_that_turns_busy_gets_counters(results):
    counters = named(whole_job(results, "phases")["functions"], "threaded_phase")["counters"]
    assert counters["cycles"] / counters["instructions"] == approx(CYCLES_PER_INSTRUCTION, rel=0.02)
    assert counters["cycles"] == approx(counters["counted_ns"], rel=0.03)
    assert counters["counted_ns"] > 0.5e9


def test_functions_that_take_turns_between_samples_get_no_cpi(results):
    job = whole_job(results, "phases")
    assert [cpi(named(job["functions"], name)) for name in ("tick", "tock")] == [None, None]


def test_a_run_shorter_than_a_sample_has_its_counts(results):
    counters = whole_job(results, "brief")["summary"]["counters"]
    assert 5e6 <= counters["cycles"] < 10e6
    assert counters["cycles"] / counters["instructions"] == approx(CYCLES_PER_INSTRUCTION, rel=0.02)


def test_more_counters_than_the_processor_has_take_turns_and_are_scaled(results):
    counters = whole_job(results, "turns")["summary"]["counters"]
    for name in "instructions", *RAW_EVENTS:
        assert counters[name] == approx(1.5e9 / CYCLES_PER_INSTRUCTION, rel=0.05), name


def test_a_new_thread_inherits_the_clock_alone(results):
    """The kernel's count of its perf events, on one CPU."""
    assert IDLE_THREADS < int(results["events"].split()[1]) < 1.5 * IDLE_THREADS


def test_under_yama_the_profile_is_whole_and_the_programs_parent_is_ours(results):
    job = whole_job(results, "forks")
    assert seconds_in(job, "work") == approx(0.8, abs=0.08)
    assert named(job["functions"], "work")["threads"] == 4
    assert results["parent"].startswith("/bin/perfweir")


def test_under_yama_the_programs_children_have_stacks_while_they_sleep(results):
    calls = {(row["name"], row["caller"], row["category"]): row["asleep_ns"]
             for row in whole_job(results, "asleep")["call_sites"]}
    assert calls.get(("read", "await_input", "system")) == approx(1e9, rel=0.2), calls


def test_under_yama_a_forked_python_worker_has_its_functions(results):
    job = whole_job(results, "python")
    (worker,) = [row for row in job["functions"] if row["name"] == "in_child"]
    assert worker["language"] == "python"
    assert worker["inclusive_ns"] > 0.3e9 and seconds_in(job, "spin") > 0.3


def test_under_yama_attach_keeps_native_stacks_and_says_why(results):
    assert results["refusal"].count("ptrace_scope is 1") == 1
    assert "_PyEval_EvalFrameDefault" in results["attached"] and "scenes.py" not in results["attached"]


def test_one_long_call_is_a_hang_and_many_from_one_place_are_none(results):
    logs = [whole_job(results, name)["events"] for name in ("calls1", "calls130")]
    assert [any(event["kind"] == "stalled" for event in log) for log in logs] == [True, False]


def test_the_rank_that_its_cgroup_kills_is_named_with_the_limit(results):
    (job,) = json.loads(results["greedy"])["jobs"]
    first = job["processes"][0]
    assert (job["outcome"], first["rank"], first["signal"], first["ended_by"]) == ("killed", 1, 9, "oom_killer")
    assert 0.8 * CGROUP_SIZE < first["peak_resident_bytes"] < 1.05 * CGROUP_SIZE
    assert "oom_killer" not in [row.get("ended_by") for row in job["processes"][1:]]
    assert re.match(r"rank 1 was killed by the kernel's OOM killer with \S+ MB, against the cgroup's limit of 120 MB",
                    job["findings"][0]["text"])


def test_a_lean_agent_and_its_aggregator_fit_a_small_board(results):
    peaks_kib = dict(re.findall(r"Name:\s+(\S+)\nVmHWM:\s+(\d+)", results["peaks"]))
    assert int(peaks_kib["perfweir-agent"]) < 9 * 1024 and int(peaks_kib["perfweir-aggreg"]) < 16 * 1024
