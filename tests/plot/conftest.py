import matplotlib.pyplot as plt
import pytest

from tests.plot.examples import analyzed


@pytest.fixture
def adata():
    return analyzed()


@pytest.fixture(autouse=True)
def _no_windows():
    plt.switch_backend("agg")
    yield
    plt.close("all")
