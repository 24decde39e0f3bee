"""Runs the cmocka programs, unit_*.c. They are listed by their sources, so that one which was not built fails."""
import subprocess

import pytest

from harness import BUILD, ROOT


@pytest.mark.parametrize("name", sorted(path.stem for path in ROOT.glob("tests/*/unit_*.c")))
def test_unit(name, perfweir):
    program = BUILD / "tests" / name
    done = subprocess.run([program], capture_output=True, **perfweir.options({}, {"cwd": ROOT}))
    assert done.returncode == 0, done.stdout + done.stderr
