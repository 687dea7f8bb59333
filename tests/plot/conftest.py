import matplotlib.pyplot as plt
import pytest

from tests.plot.examples import analysed


@pytest.fixture
def adata():
    return analysed()


@pytest.fixture(autouse=True)
def _no_windows():
    plt.switch_backend("agg")
    yield
    plt.close("all")
