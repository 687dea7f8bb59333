import ipywidgets
import pytest

import cellsieve as cs


@pytest.fixture
def adata():
    return cs.datasets.example(n_cells=900, n_genes=200, strength=2)


@pytest.fixture(autouse=True)
def _closed_widgets():
    """ipywidgets keeps every widget alive until it is closed."""
    yield
    ipywidgets.Widget.close_all()
