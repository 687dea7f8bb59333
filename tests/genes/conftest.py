import numpy as np
import pytest

from tests.genes.studies import label, simulate


@pytest.fixture(scope="session")
def labeled_study():
    return label(simulate(["control"] * 3 + ["case"] * 3, n_cells=100))


@pytest.fixture
def study(labeled_study):
    """Three donors an arm, labelled by `hidden`."""
    return labeled_study.copy()


@pytest.fixture(scope="session")
def labeled_tissue():
    adata = simulate(["control"] * 3 + ["case"] * 3, n_cells=180, seed=1)
    adata.obs["type"] = np.resize(["B/plasma", "T"], adata.n_obs)
    adata.obs.loc[adata.obs_names[:4], "type"] = "rare"
    return label(adata, groupby="type")


@pytest.fixture
def tissue(labeled_tissue):
    """Two cell types with affected cells, one with a slash in its name, and one too rare to fit."""
    return labeled_tissue.copy()
