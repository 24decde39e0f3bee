"""Runs the cmocka programs in unit/."""
import subprocess

import pytest

from harness import BUILD, ROOT


@pytest.mark.parametrize("name", sorted(path.name[5:] for path in BUILD.glob("tests/unit-*") if not path.suffix))
def test_unit(name, perfweir):
    program = BUILD / "tests" / f"unit-{name}"
    done = subprocess.run([program], capture_output=True, **perfweir.options({}, {"cwd": ROOT}))
    assert done.returncode == 0, done.stdout + done.stderr
