"""libperfweir under `perfweir run`: built for this machine, and cross-built and run by qemu-user."""
import fcntl
import os
import re
import signal
import struct
import subprocess
from pathlib import Path

import pytest

from harness import BUILD, ROOT, SANITIZED, causes, named, peak_resident_bytes, wait_for

TRIPLETS = {"aarch64": "aarch64-linux-gnu", "arm": "arm-linux-gnueabihf"}
EMITTER = BUILD / "tests/emit/emitter"
THREADS = 4
RING_COUNT = max(128, 8 * len(os.sched_getaffinity(0)))


def output(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def build_for(machine):
    if machine == "native":
        return BUILD
    directory = BUILD / "cross" / f"library-{machine}"
    directory.mkdir(parents=True, exist_ok=True)
    with (directory / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (directory / "build.ninja").exists():
            output("meson", "setup", directory, ROOT, "-Dprograms=false", "-Dwerror=true", "--cross-file",
                   ROOT / f"configs/cross/{machine}.ini")
        output("ninja", "-C", directory)
    return directory


@pytest.fixture(scope="module", params=["native"] + ([] if SANITIZED else list(TRIPLETS)))
def machine(request):
    return request.param


@pytest.fixture(scope="module")
def emitter(machine):
    emulator = [f"qemu-{machine}", "-L", f"/usr/{TRIPLETS[machine]}"] if machine in TRIPLETS else []
    return [*emulator, build_for(machine) / "tests/emit/emitter"]


class Scene:
    """The emitter under `perfweir run`, for a test that acts while it runs."""

    def __init__(self, perfweir, *command):
        self.wrapper = perfweir.start("run", "--", *command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def await_turn(self):
        assert self.wrapper.stdout.readline() == "yours\n"

    def go_on(self):
        self.wrapper.stdin.write("\n")
        self.wrapper.stdin.flush()

    def finish(self, status=0):
        self.wrapper.communicate(timeout=60)
        assert self.wrapper.returncode == status

    def process(self, pattern):
        """The pid of the wrapper's descendant whose name matches."""
        pids = [self.wrapper.pid]
        for pid in pids:
            pids += map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split())
        (pid,) = [pid for pid in pids if re.match(pattern, Path(f"/proc/{pid}/comm").read_text())]
        return pid


def calls(job, key="regions"):
    return {row["name"]: row["calls"] for row in job[key]}


def dropped(snapshot):
    """The sampler has losses of its own on a machine that is busy."""
    return sum(cause["count"] for cause in snapshot["ledger"]["causes"]
               if cause["kind"] == "lost" and "samples" not in cause["cause"])


def accounted_for(snapshot):
    (job,) = snapshot["jobs"]
    return sum(calls(job).values()) + job["summary"]["dispatches"] + dropped(snapshot)


def live_job(perfweir):
    done = perfweir.run("report", "--format", "json", status=None)
    return perfweir.job() if '"regions"' in done.stdout else {"regions": []}


def attempts(perfweir):
    path = perfweir.home / "attempts"
    return sum(count for count, in struct.iter_unpack("Q", path.read_bytes())) if path.exists() else 0


def test_a_million_regions_and_dispatches_are_each_counted_or_dropped(perfweir, emitter):
    perfweir.run("run", "--", *emitter, "flood", 1_000_000 // THREADS)
    snapshot = perfweir.snapshot()
    assert accounted_for(snapshot) == 2_000_000 and snapshot["ledger"]["rejected"] == 0
    kernel = named(snapshot["jobs"][0]["kernels"], "add()")
    count = kernel["calls"]
    assert count >= THREADS * 2000 and kernel["time_ns"] == 1000 * count and kernel["counters"]["WAVES"] == 64 * count
    assert kernel["channels"]["TCC_HIT"]["totals"] == [value * count for value in (0, 1, 2, 3, 4, 5, 6, 1 << 40)]
    assert named(snapshot["jobs"][0]["regions"], "work")["threads"] == THREADS


def test_all_that_was_written_before_a_crash_arrives(perfweir, emitter):
    perfweir.run("run", "--", *emitter, "crash", 1000, status=-signal.SIGKILL)
    job = perfweir.job()
    assert calls(job) == {"work": 4000, "unfinished": 1} and calls(job, "kernels") == {"add()": 4000}


def test_a_kill_in_mid_flood_loses_at_most_the_call_that_each_thread_was_in(perfweir, emitter):
    scene = Scene(perfweir, *emitter, "flood", 2_000_000_000)
    wait_for(lambda: attempts(perfweir) >= 1_000_000)
    os.kill(scene.process("emitter|qemu"), signal.SIGKILL)
    scene.finish(-signal.SIGKILL)
    assert attempts(perfweir) - THREADS <= accounted_for(perfweir.snapshot()) <= attempts(perfweir)


def test_a_full_ring_counts_what_it_drops_and_keeps_ends_with_their_begins(perfweir, emitter):
    scene = Scene(perfweir, *emitter, "unread", 50_000)
    scene.await_turn()
    agent = scene.process("perfweir-agent")
    os.kill(agent, signal.SIGSTOP)
    try:
        wait_for(lambda: ") T " in Path(f"/proc/{agent}/stat").read_text())
        scene.go_on()
        scene.await_turn()
    finally:
        os.kill(agent, signal.SIGCONT)
    kept = wait_for(lambda: (count := calls(live_job(perfweir)).get("inner", 0)) > 16_300 and count)
    scene.finish()
    snapshot = perfweir.snapshot()
    assert calls(snapshot["jobs"][0]) == {"outer": 1, "inner": kept, "afterwards": 1}
    assert dropped(snapshot) == 50_000 - kept + 1 and any("faster than the agent" in text for text in causes(snapshot))


def test_a_forked_child_writes_as_itself(perfweir, emitter):
    perfweir.run("run", "--", *emitter, "fork", 5000)
    job = perfweir.job()
    assert calls(job) == {"both": 10_000, "parent": 1} and named(job["regions"], "both")["threads"] == 2


def test_threads_past_the_last_ring_are_dropped_until_others_have_gone(perfweir, emitter):
    scene = Scene(perfweir, *emitter, "crowd", RING_COUNT + 5)
    scene.await_turn()
    # An update that began after the threads' end has freed their rings.
    for _ in range(2):
        before = wait_for(lambda: live_job(perfweir).get("summary"))["elapsed_ns"]
        wait_for(lambda: perfweir.job()["summary"]["elapsed_ns"] > before)
    scene.finish()
    snapshot = perfweir.snapshot()
    assert calls(snapshot["jobs"][0]) == {"visit": RING_COUNT + THREADS} and dropped(snapshot) == 5


def test_recursion_counts_its_time_once_and_has_a_limit(perfweir, emitter):
    perfweir.run("run", "--", *emitter, "deep", 70)
    snapshot = perfweir.snapshot()
    (job,) = snapshot["jobs"]
    assert calls(job) == {"recursion": 64, "afterwards": 1}
    assert causes(snapshot)["regions were nested more than 64 deep"] == 6
    assert 50e6 <= named(job["regions"], "recursion")["time_ns"] <= 2 * job["summary"]["elapsed_ns"]


def test_signal_handlers_may_call_it(perfweir, emitter):
    count = int(perfweir.run("run", "--", *emitter, "signals", 200).stdout)
    snapshot = perfweir.snapshot()
    assert accounted_for(snapshot) == count and snapshot["ledger"]["rejected"] == 0


def test_threads_that_race_for_long_names_agree_on_them(perfweir, emitter):
    perfweir.run("run", "--", *emitter, "names", 800)
    assert calls(perfweir.job(), "kernels") == {f"kernel_{i}_{0:0900}": 1 for i in range(800)}


def test_kernels_past_the_room_for_names_keep_their_totals(perfweir):
    perfweir.run("run", "--", EMITTER, "names", 10_000)
    snapshot = perfweir.snapshot()
    (job,) = snapshot["jobs"]
    assert (job["summary"]["dispatches"], job["summary"]["gpu_ns"]) == (10_000, 100_000)
    assert named(job["kernels"], "(other)")["calls"] > 0 and any("8 MiB" in text for text in causes(snapshot))


def test_mistakes_are_in_the_ledger(perfweir, emitter):
    assert "\033" not in perfweir.run("run", "--", *emitter, "mistakes").stderr
    snapshot = perfweir.snapshot()
    assert causes(snapshot) == {
        "libperfweir was given an id that is not of the right kind": 2,
        "the counters of a dispatch came to libperfweir without a valid counter set": 2,
        "the sensor's queue overflowed": 7}
    (job,) = snapshot["jobs"]
    assert calls(job, "kernels") == {"(unnamed)": 2} and calls(job) == {"\033[2J?": 1}


def test_it_attaches_only_to_its_own_run_and_leaves_errno_alone(perfweir, emitter):
    assert output(*emitter, "quiet", env=perfweir.env) == "alone\n"
    script = 'for PERFWEIR_RING in $PERFWEIR_RING ${PERFWEIR_RING%:*}:1 2${PERFWEIR_RING#1} 1:-1 x ""; do "$@"; done'
    said = perfweir.run("run", "--", "sh", "-c", script, "sh", *emitter, "quiet").stdout
    assert said.split() == ["monitored"] + 5 * ["alone"]


def test_the_shared_memory_is_private_and_leaves_nothing_behind(perfweir):
    def segments():
        rows = [line.split() for line in Path("/proc/sysvipc/shm").read_text().splitlines()[1:]]
        return [row for row in rows if int(row[4]) == scene.wrapper.pid]

    scene = Scene(perfweir, EMITTER, "linger")
    scene.await_turn()
    assert [int(row[2], 8) & 0o777 for row in segments()] == [0o600]
    scene.wrapper.kill()
    scene.finish(-signal.SIGKILL)
    wait_for(lambda: not segments())
    wait_for(lambda: (perfweir.dir / "report.txt").exists())


def test_open_regions_counters_and_steps_show_while_the_program_runs(perfweir):
    scene = Scene(perfweir, EMITTER, "linger", 3)
    scene.await_turn()
    (region,) = wait_for(lambda: live_job(perfweir)["regions"])
    assert region["calls"] == 0 and region["time_ns"] > 0
    summary = perfweir.job()["summary"]
    counters = summary["counters"]
    assert (counters["steps"], counters["bytes"]) == (3, 3 * (2**64 - 1)) and "calls" not in counters
    assert summary["metrics"]["steps_per_s"] == pytest.approx(3e9 / counters["stepping_ns"])
    wait_for(lambda: perfweir.job()["summary"]["metrics"]["steps_per_s"] < summary["metrics"]["steps_per_s"])
    scene.finish()
    job = perfweir.job()
    assert calls(job) == {"lingering": 1}
    assert job["summary"]["cpu_ns"] == sum(function["time_ns"] for function in job["functions"])
    assert job["summary"]["counters"]["stepping_ns"] >= job["regions"][0]["time_ns"] > region["time_ns"]


def test_cpu_time_in_a_waiting_region_is_not_useful(perfweir):
    perfweir.run("run", "--hz", 2000, "--", EMITTER, "waiting", 120)
    job = perfweir.job()
    assert {region["name"]: region["waiting"] for region in job["regions"]} == {"working": False, "barrier": True}
    if job["summary"]["cpu_time_only"]:
        pytest.skip("this machine does not allow sampling")
    assert named(job["functions"], "(waiting in barrier)")["threads"] == 1
    assert job["summary"]["load_balance"] == pytest.approx(0.625, abs=0.08)


def test_a_device_belongs_to_the_rank_that_uses_it(perfweir):
    scene = Scene(perfweir, "env", "PMI_RANK=3", EMITTER, "linger")
    wait_for(lambda: live_job(perfweir)["regions"])
    scene.finish()
    assert [(device["device"], device["rank"]) for device in perfweir.job()["devices"]] == [("gpu", 3)]


@pytest.mark.parametrize("seed", [1, 2])
def test_the_agent_survives_any_bytes(perfweir, seed):
    done = perfweir.run("run", "--", EMITTER, "vandal", seed)
    snapshot = perfweir.snapshot()
    assert snapshot["jobs"][0]["state"] == "ended" and snapshot["agents"]["gone"] == 0, done.stderr
    assert any("no record" in text for text in causes(snapshot)) and "a batch was" not in str(causes(snapshot))


@pytest.mark.skipif(SANITIZED, reason="the sanitizers take memory")
def test_reading_many_rings_keeps_the_agent_within_its_memory(perfweir):
    script = 'for i in $(seq 24); do "$0" flood 2500; done; "$0" linger'
    scene = Scene(perfweir, "sh", "-c", script, EMITTER)
    scene.await_turn()
    wait_for(lambda: "lingering" in calls(live_job(perfweir)))
    assert peak_resident_bytes(scene.process("perfweir-agent")) <= 16 << 20
    scene.finish()
    assert accounted_for(perfweir.snapshot()) == 24 * THREADS * 5000 + 2


@pytest.mark.skipif(SANITIZED, reason="the sanitizers add code and libraries")
def test_it_is_small_and_needs_only_the_plain_parts_of_libc(machine):
    library = build_for(machine) / "emit/libperfweir.so"
    needed = set(re.findall(r"NEEDED.*\[(.*)\]", output("readelf", "-d", library)))
    assert {name for name in needed if not name.startswith("ld-linux")} == {"libc.so.6"}
    assert int(output("size", library).splitlines()[1].split()[0]) <= 32_000
    symbols = [line.split()[-2:] for line in output("nm", "-D", "--without-symbol-versions", library).splitlines()]
    assert {name for kind, name in symbols if kind == "U"} <= {
        "__errno_location", "__getauxval", "__register_atfork", "__stack_chk_fail", "__stack_chk_guard",
        "clock_gettime", "geteuid", "getpid", "madvise", "memcmp", "memcpy", "memset", "prctl", "secure_getenv",
        "shmat", "shmctl", "shmdt", "stat64", "strlen", "strnlen", "strtoull", "syscall"}
    declared = set(re.findall(r"(perfweir_\w+)\(", (ROOT / "emit/perfweir.h").read_text()))
    assert {name for kind, name in symbols if kind not in "Uw"} == declared
    assert declared <= set(re.findall(r"perfweir_\w+", (ROOT / "emit/libperfweir.3").read_text()))


@pytest.mark.skipif(SANITIZED, reason="the example would have to be built with the sanitizers")
def test_the_example_builds_against_the_installed_files(perfweir):
    root = perfweir.home / "root"
    output("meson", "install", "-C", BUILD, "--no-rebuild", "--destdir", root)
    (description,), (example,), (manual,) = map(root.rglob, ("perfweir.pc", "example.c", "libperfweir.3"))
    libraries = description.parent.parent
    environment = os.environ | {"PKG_CONFIG_LIBDIR": str(description.parent), "PKG_CONFIG_SYSROOT_DIR": str(root)}
    flags = output("pkg-config", "--cflags", "--libs", "--static", "perfweir", env=environment).split()
    assert subprocess.run(["man", "--warnings", "-l", manual], capture_output=True, check=True).stderr == b""

    (command,) = root.glob("**/bin/perfweir")
    assert "TCC_HIT" in output(command, "run", "--gpu-counters", "hits", "--", "env", env=perfweir.env)

    for name, compiler in {"shared": ["cc"], "static": ["cc", "-static"], "cplusplus": ["c++", "-x", "c++"]}.items():
        output(*compiler, "-Wall", "-Wextra", "-Wpedantic", "-Werror", "-D_POSIX_C_SOURCE=200809", example, *flags,
               "-o", perfweir.home / name)
        report = perfweir.run("run", "--job", name, "--", f"./{name}", env={"LD_LIBRARY_PATH": str(libraries)}).stderr
        assert re.search(r"steps/s.*halo exchange .* 50 ", report, re.DOTALL)
        job = perfweir.job("--job", name)
        assert calls(job) == {"solve": 50, "halo exchange": 50}
        assert job["kernels"][0]["channels"]["REQUESTS"]["totals"] == [500, 500, 3500, 500]
