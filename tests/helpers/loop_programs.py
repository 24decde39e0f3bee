"""Builds the programs of tests/helpers/loops, and reads the marks in their sources."""
import re
import subprocess
from pathlib import Path

SOURCES = Path(__file__).parent / "loops"


def build(directory, compiler, source, *options, name="program"):
    program = directory / name
    program.parent.mkdir(exist_ok=True)
    subprocess.run([compiler, SOURCES / source, *options, "-o", program], check=True, cwd=directory)
    return program


def start_scalar_job(perfweir):
    """Leaves it running, with an aggregator."""
    perfweir.serve()
    program = build(perfweir.home, "gcc", "scale.c", "-g", "-O2", "-fno-tree-vectorize")
    perfweir.start("run", "--hz", 5000, "--", "sh", "-c", f"{program} 100; exec sleep 100")


def line_of(source, mark):
    (line,) = [number for number, text in enumerate((SOURCES / source).read_text().splitlines(), 1)
               if re.search(rf" {re.escape(mark)}( |$)", text)]
    return line


def lines_of(site):
    first, last = site["source"].split(":")[1].split("-")
    return int(first), int(last)


def marked(loops, source, mark):
    """The loops that stand for the marked one, of which a compiler may make several.

    They end at its last statement or the brace after. Under an OpenMP directive, Clang gives the loop's test the
    directive's line, and others that of the first statement."""
    first, last = line_of(source, f"[{mark}"), line_of(source, f"{mark}]")
    slack = mark.startswith("threaded")
    found = [loop for loop in loops if loop["source"].startswith(f"{source}:") and
             abs(lines_of(loop)[0] - first) <= slack]
    assert found, f"no loop begins at {source}:{first}"
    assert all(lines_of(loop)[1] in (last, last + 1) for loop in found), (mark, found)
    return found
