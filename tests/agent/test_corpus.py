"""Real profilers' files with known answers, where a checkout has them beside it."""
import subprocess

import pytest

from harness import BUILD, PATIENCE_S, ROOT

CHECKER = ROOT.parent / "shared/tools/check-corpus"


@pytest.mark.skipif(not CHECKER.exists(), reason="there is no corpus beside this checkout")
def test_real_files_give_the_figures_of_their_profilers(perfweir):
    done = subprocess.run([CHECKER, BUILD / "perfweir"], capture_output=True, timeout=5 * PATIENCE_S,
                          **perfweir.options({}, {}))
    assert done.returncode == 0, done.stdout + done.stderr
