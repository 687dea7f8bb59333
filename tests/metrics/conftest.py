import numpy as np
import pytest

import cellsieve as cs


@pytest.fixture(scope="session")
def _study():
    adata = cs.datasets.example(450, n_genes=150)
    adata.obs["coin"] = np.random.default_rng(0).choice(["heads", "tails"], adata.n_obs)
    return adata


@pytest.fixture
def adata(_study):
    """Three cell types under a stronger cell cycle, and a column that means nothing."""
    return _study.copy()
