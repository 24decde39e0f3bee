import pytest

from harness import Perfweir


@pytest.fixture
def perfweir(tmp_path):
    user = Perfweir(tmp_path)
    yield user
    user.close()
