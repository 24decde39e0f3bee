"""Every fuzz target on its seeds, which include what once broke it, and on a few mutations of them."""
import subprocess

import pytest

from harness import BUILD, PATIENCE_S, ROOT

SEEDS = ROOT / "tests/fuzz/seeds"
MUTATIONS_PER_TARGET = 600


@pytest.mark.parametrize("target", sorted(path.name for path in SEEDS.iterdir()))
def test_damaged_input_breaks_nothing(perfweir, target):
    program, _, variant = target.partition("-")
    seeds, witness = sorted((SEEDS / target).iterdir()), perfweir.home / "witness"
    command = [BUILD / f"tests/fuzz/fuzz-{program}", str(MUTATIONS_PER_TARGET // len(seeds)), witness, *seeds]
    done = subprocess.run(command, capture_output=True, timeout=PATIENCE_S,
                          **perfweir.options({"FUZZ_VARIANT": variant, "TMPDIR": str(perfweir.home)}, {}))
    assert done.returncode == 0, f"on the input in {witness}:\n{done.stderr[-2000:]}"


def test_every_fuzz_program_has_seeds():
    programs = {path.name.removeprefix("fuzz-") for path in BUILD.glob("tests/fuzz/fuzz-*") if not path.suffix}
    assert programs == {path.name.partition("-")[0] for path in SEEDS.iterdir()}
