import pytest

import cellsieve as cs
from cellsieve.compute import Monitor

DESIGN = {"control": "healthy", "sample_key": "donor", "groupby": "cell_type"}


@pytest.fixture(scope="session")
def _analysed():
    adata = cs.datasets.example(1200, n_genes=150, strength=2)
    cs.hidden(adata, "condition", **DESIGN)
    cs.markers(adata)
    cs.sift(adata, cs.kernels.Mapping("phase"))
    return adata


@pytest.fixture
def adata(_analysed):
    return _analysed.copy()


@pytest.fixture
def messages():
    told = []
    with Monitor(on_message=told.append):
        yield told
