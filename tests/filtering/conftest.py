import pytest

import cellsieve as cs
from cellsieve.compute.device import gpu_works
from tests.filtering.formulas import make_cells


@pytest.fixture
def adata():
    return make_cells()


@pytest.fixture(params=["cpu", "gpu"] if gpu_works() else ["cpu"])
def device(request):
    """Each device of this machine. A test must give the same answer on all."""
    return request.param


@pytest.fixture
def messages():
    """What the runs of a test tell the user."""
    said = []
    with cs.Monitor(lambda _: None, said.append):
        yield said
