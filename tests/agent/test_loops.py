"""The loops of live programs."""
import json
import math
import os
import shlex
import shutil
import subprocess
import time

import pytest
from pytest import approx

from harness import BUILD, PATIENCE_S, named, wait_for
from loop_programs import SOURCES, build, line_of, lines_of, marked

HZ = 5000
SCALAR = ["-O2", "-fno-tree-vectorize", "-fno-tree-slp-vectorize"]
VECTOR = ["-O2", "-ftree-vectorize"]
COMPILERS = {
    "gcc": ["shapes.c"], "clang": ["shapes.c"], "g++": ["shapes.cpp"], "clang++": ["shapes.cpp"],
    "gfortran": ["shapes.f90", SOURCES / "driver.f90"],
    "flang-new-19": ["shapes.f90", SOURCES / "driver.f90", "-L/usr/lib/llvm-14/lib"],
}


def profile(perfweir, *command, options=(), hz=HZ, directory="state"):
    where = ["--dir", perfweir.home / directory]
    perfweir.run("run", *where, "--hz", hz, *options, "--", *command,
                 env={"OMP_NUM_THREADS": "2", "OMP_WAIT_POLICY": "passive"})
    return perfweir.job(*where)


def inner_loop(job):
    (loop,) = [loop for loop in named(job["functions"], "scale")["loops"] if loop["depth"] == 2]
    return loop


def scalar_findings(job):
    return [finding for finding in job["findings"] if finding["kind"] == "scalar_loop"]


@pytest.mark.parametrize("level", ["-O2", "-O3"])
@pytest.mark.parametrize("compiler", COMPILERS)
def test_loops_with_work_split_three_to_one_are_told_apart(perfweir, compiler, level):
    if compiler.startswith("flang") and not shutil.which(compiler):
        pytest.skip("flang-19 takes 840 MB, so only ./dev bench installs it")
    source = COMPILERS[compiler][0]
    job = profile(perfweir, build(perfweir.home, compiler, *COMPILERS[compiler], "-g", level, "-fopenmp"), 300, 45000)
    for shape in ["pair", "nest", "inlining", "threaded", "switching"]:
        first = line_of(source, f"[{shape}.light")
        (function,) = [row for row in job["functions"] if row["loops"] and row["module"] == "program" and
                       any(abs(lines_of(loop)[0] - first) <= 1 for loop in row["loops"])]
        loops = function["loops"]
        heavy, light = (marked(loops, source, f"{shape}.{mark}") for mark in ["heavy", "light"])
        heavy_ns, light_ns = (sum(loop["time_ns"] for loop in group) for group in [heavy, light])
        deviation = math.sqrt(0.75 * 0.25 / (function["time_ns"] * HZ / 1e9))
        assert heavy_ns / (heavy_ns + light_ns) == approx(0.75, abs=5 * deviation), shape
        assert 0.95 * function["time_ns"] <= heavy_ns + light_ns
        assert sum(loop["time_ns"] for loop in loops) <= function["time_ns"]
        assert function["source"].startswith(f"{source}:") and lines_of(function)[0] < first < lines_of(function)[1]

        depths = {"heavy": 3, "light": 2, "middle": 2, "outer": 1} if shape == "nest" else {"heavy": 1, "light": 1}
        for mark, depth in depths.items():
            assert {loop["depth"] for loop in marked(loops, source, f"{shape}.{mark}")} == {depth}
        assert not any("inlined_from" in loop for loop in (light if shape == "inlining" else heavy + light))
        if shape == "inlining":
            assert "relax" in heavy[0]["inlined_from"]
            assert heavy[0]["name"].endswith(f" via {source}:{line_of(source, 'inlining.call]')}")
        if shape == "threaded":
            assert max(loop["threads"] or 0 for loop in heavy) == 2


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_a_scalar_build_is_a_finding_and_a_vectorised_one_is_not(perfweir, compiler):
    job = profile(perfweir, build(perfweir.home, compiler, "scale.c", "-g", *SCALAR), 100)
    loop, name = inner_loop(job), f"loop scale.c:{line_of('scale.c', '[scale.inner')}"
    assert (loop["name"], loop["vector_pct"], loop["vector_bits"]) == (name, 0, None)
    (finding,) = scalar_findings(job)
    assert finding["text"].startswith(f"{name} in scale is scalar")
    assert finding["saving_ns"] == approx(loop["time_ns"] / 2, rel=0.01)
    (row,) = [line for line in perfweir.run("report").stdout.splitlines() if f"└ {name}" in line]
    assert "scalar" in row

    job = profile(perfweir, build(perfweir.home, compiler, "scale.c", "-g", *VECTOR), 100, directory="vector")
    assert (inner_loop(job)["vector_pct"], inner_loop(job)["vector_bits"]) == (100, 128)
    assert scalar_findings(job) == []
    assert "100% 128-bit" in perfweir.run("report", "--dir", perfweir.home / "vector").stdout


@pytest.mark.parametrize("vector_pct, gigaflops, count", [(0.0, 1.108, 1), (91.5, 1.108, 0), (0.0, 0.001, 0)])
def test_vtunes_snapshot_of_scalar_arithmetic_is_a_finding(perfweir, vector_pct, gigaflops, count):
    summary = (f"Elapsed Time: 2.500s\n    SP GFLOPS: 0.000\n    DP GFLOPS: {gigaflops}\n"
               f"Vectorization: {vector_pct}% of Packed FP Operations\nCollection and Platform Info\n")
    assert len(scalar_findings(perfweir.job(perfweir.write("summary.txt", summary)))) == count


def test_the_samples_that_made_a_function_hot_go_to_its_loops(perfweir):
    """So few that none comes after."""
    job = profile(perfweir, build(perfweir.home, "gcc", "scale.c", "-g", *SCALAR), 100, hz=99)
    function = named(job["functions"], "scale")
    assert sum(loop["time_ns"] for loop in function["loops"]) == function["time_ns"] > 0
    assert sum(row["time_ns"] for row in job["functions"]) == job["summary"]["cpu_ns"]


def test_a_function_that_turns_hot_late_leaves_its_cold_past_out_of_its_loops(perfweir):
    program = build(perfweir.home, "gcc", "scale.c", "-g", *SCALAR)
    job = profile(perfweir, "sh", "-c", f"{program} 120; sleep 12; {program} 400", hz=20)
    function = named(job["functions"], "scale")
    assert 250e6 <= sum(loop["time_ns"] for loop in function["loops"]) < function["time_ns"]


def test_a_loop_is_the_same_on_every_rank_and_run_with_or_without_debug_information(perfweir):
    described = build(perfweir.home, "gcc", "scale.c", "-g", *SCALAR)
    bare = perfweir.home / "bare" / described.name
    bare.parent.mkdir()
    subprocess.run(["objcopy", "--strip-debug", described, bare], check=True)

    alone = inner_loop(profile(perfweir, bare, 50, directory="alone"))
    disassembly = subprocess.check_output(["objdump", "--disassemble=scale", bare], text=True)
    assert alone["source"] is None
    assert f" {alone['name'].removeprefix('loop 0x')} <scale+" in disassembly  # a branch's target

    both = inner_loop(profile(perfweir, "sh", "-c", f"PMI_RANK=0 {bare} 50; PMI_RANK=1 {described} 50"))
    assert (both["key"], both["threads"]) == (alone["key"], 2)
    marked([both], "scale.c", "scale.inner")


def test_loops_are_compared_between_builds(perfweir):
    for name, options in [("scalar", SCALAR), ("vector", VECTOR)]:
        profile(perfweir, build(perfweir.home, "gcc", "scale.c", "-g", *options), 50, directory=name)
    comparison = json.loads(perfweir.run("compare", "--format", "json", "scalar", "vector").stdout)
    assert all(wall_ns > 0 for wall_ns in inner_loop(comparison)["wall_ns"])


def test_lines_come_from_a_separate_debug_file(perfweir):
    program = build(perfweir.home, "gcc", "scale.c", "-g", *SCALAR)
    for arguments in [["--only-keep-debug", "--compress-debug-sections", program, "program.debug"],
                      ["--strip-all", "--add-gnu-debuglink=program.debug", program]]:
        subprocess.run(["objcopy", *arguments], check=True, cwd=perfweir.home)
    marked([inner_loop(profile(perfweir, program, 50))], "scale.c", "scale.inner")


def test_counters_go_to_loops_too(perfweir):
    program = build(perfweir.home, "gcc", "touch.c", "-g", "-O2")
    function = named(profile(perfweir, program, options=["--events", "minor-faults"])["functions"], "touch")
    faults = [loop["counters"].get("minor-faults", 0) for loop in function["loops"]]
    assert max(faults) == function["counters"]["minor-faults"] > 0


def test_loops_can_be_turned_off(perfweir):
    job = profile(perfweir, build(perfweir.home, "gcc", "scale.c", "-g", *SCALAR), 50, options=["--no-loops"])
    assert named(job["functions"], "scale")["loops"] == []


def replace_helper(perfweir, script):
    """Installs perfweir with another helper, or with none."""
    installed = perfweir.home / "bin"
    installed.mkdir()
    for name in ["perfweir", "perfweir-agent", "perfweir-aggregator", "perfweir-viewer"]:
        shutil.copy(BUILD / name, installed)
    if script:
        perfweir.write("bin/perfweir-loops", f"#!/bin/sh\n{script}\n").chmod(0o755)
    perfweir.env["PATH"] = f"{installed}:{perfweir.env['PATH']}"


@pytest.mark.parametrize("script", [None, "exit 1", "echo nonsense", r"printf '\1\0\0\0\301'"])
def test_a_function_stays_plain_if_the_helper_fails(perfweir, script):
    replace_helper(perfweir, script)
    done = perfweir.run("run", "--hz", HZ, "--", build(perfweir.home, "gcc", "scale.c", "-g", *SCALAR), 50)
    function = named(perfweir.job()["functions"], "scale")
    assert function["loops"] == [] and function["coverage_pct"] > 50
    assert done.stderr.count("cannot start perfweir-loops") == (script is None)


def hold_helper_back(perfweir):
    """Until a line is written to the path that is returned."""
    gate = perfweir.home / "gate"
    os.mkfifo(gate)
    replace_helper(perfweir, f'read -r word <{gate}; exec {shlex.quote(str(BUILD))}/perfweir-loops "$@"')
    return gate


def test_samples_that_cannot_wait_for_their_loop_are_in_the_ledger(perfweir):
    gate = hold_helper_back(perfweir)
    perfweir.serve()
    run = perfweir.start("run", "--hz", 10000, "--", build(perfweir.home, "gcc", "long.c", "-O2"))
    wait_for(lambda: time.sleep(0.2) or perfweir.snapshot()["ledger"]["folded"], "a full backlog", 5 * PATIENCE_S)
    gate.write_text("open\n")
    wait_for(lambda: named(perfweir.job()["functions"], "main")["loops"], "the helper's answer")
    run.terminate()
    run.wait()
    snapshot = perfweir.snapshot()
    function = named(snapshot["jobs"][0]["functions"], "main")
    assert function["loops"][0]["time_ns"] + snapshot["ledger"]["folded"] * 100_000 == function["time_ns"]


def test_sampling_goes_on_while_the_helper_works_and_no_sample_misses_its_loop(perfweir):
    gate = hold_helper_back(perfweir)
    perfweir.serve()
    program = build(perfweir.home, "gcc", "scale.c", "-g", *SCALAR)
    perfweir.start("run", "--", "sh", "-c", f"{program} 100; sleep 1.5; {program} 200; exec sleep 100")

    def function(condition):
        rows = [row for job in perfweir.snapshot()["jobs"] for row in job["functions"] if row["name"] == "scale"]
        return rows and condition(rows[0]) and rows[0]

    assert wait_for(lambda: function(lambda row: row["time_ns"] > 200e6), "the second run")["loops"] == []
    gate.write_text("open\n")
    found = wait_for(lambda: function(lambda row: row["source"]), "the helper's answer")
    assert sum(loop["time_ns"] for loop in found["loops"]) == found["time_ns"]
