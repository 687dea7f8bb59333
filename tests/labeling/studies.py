"""Small planted studies, and a short way to run them."""

import anndata as ad
import numpy as np
import pandas as pd
from scipy import sparse

import cellsieve as cs


def planted(shares, *, n_samples=4, n_cells=40, seed=0, n_genes=120):
    """Counts in which `shares[level]` of each sample's cells raise 20 genes fivefold."""
    rng = np.random.default_rng(seed)
    obs = pd.DataFrame(
        [
            (level, f"{level}{sample}", cell < round(share * n_cells))
            for level, share in shares.items()
            for sample in range(n_samples)
            for cell in range(n_cells)
        ],
        columns=["condition", "sample", "truth"],
    )
    obs = obs.iloc[rng.permutation(len(obs))].set_axis(np.arange(len(obs)).astype(str))
    rates = np.tile(np.linspace(2, 0.4, n_genes), (len(obs), 1))
    rates[obs["truth"].to_numpy(), :20] *= 5
    return ad.AnnData(sparse.csr_matrix(rng.poisson(rates).astype(np.float32)), obs=obs)


def run(data, **options):
    defaults = {"control": "healthy", "sample_key": "sample", "groupby": None}
    return cs.hidden(data, "condition", **defaults | options)


def affected(adata):
    return (adata.obs["hidden_label"] == "affected").to_numpy()


def agreement(adata):
    """The share of cells whose label is the planted one."""
    return np.mean(affected(adata) == adata.obs["truth"].to_numpy())


def assert_same_result(one, other):
    np.testing.assert_array_equal(*(each.obs["hidden_label"].cat.codes for each in (one, other)))
    np.testing.assert_allclose(one.obs["hidden_score"], other.obs["hidden_score"], atol=2e-3)
