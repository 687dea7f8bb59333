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


def donors(
    samples,
    share,
    *,
    second=0,
    fold=5,
    first_gene=0,
    depth=1,
    cells=60,
    genes=150,
    donor_sd=0.1,
    seed=0,
):
    """Counts for a table of samples, in which a `share` of the cells raise 20 genes by `fold`.

    Another share, `second`, raises the next 20. These and `depth` may have one value a sample.
    """
    rng, sample = np.random.default_rng(seed), np.repeat(np.arange(len(samples)), cells)
    share, second, fold, first_gene, depth = (
        np.broadcast_to(each, len(samples))[sample, None]
        for each in (share, second, fold, first_gene, depth)
    )
    donor, draw = pd.factorize(samples["donor"])[0], rng.random((len(sample), 1))
    block = (np.arange(genes) - first_gene) // 20
    truth, other = draw < share, draw > 1 - second
    rates = depth * np.exp(rng.normal(0, donor_sd, (donor.max() + 1, genes)))[donor[sample]]
    rates *= np.where(truth & (block == 0) | other & (block == 1), fold, 1)
    obs = samples.iloc[sample].assign(truth=truth[:, 0], second=other[:, 0])
    return ad.AnnData(
        sparse.csr_matrix(rng.poisson(rates), dtype="f4"),
        obs=obs.set_axis(np.arange(len(obs)).astype(str)),
        var=pd.DataFrame(index=[f"g{each}" for each in range(genes)]),
    )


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
