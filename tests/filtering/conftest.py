import pytest

import cellsieve as cs
from tests.filtering.formulas import make_cells
from tests.gpu.stand_in import device, gpu, stand_in  # noqa: F401


@pytest.fixture
def adata():
    return make_cells()


@pytest.fixture
def messages():
    """What the runs of a test tell the user."""
    said = []
    with cs.Monitor(lambda _: None, said.append):
        yield said
