"""Small studies with a planted truth, and what the tests of this folder do with them."""

import anndata as ad
import numpy as np
import pandas as pd
from scipy import sparse

import cellsieve as cs

N_GENES = 300
PLANTED = [f"g{i}" for i in range(20)]


def simulate(levels, *, n_cells=150, fraction=0.3, fold=4.0, donor_sd=0.15, programme=0.0, seed=0):
    """Draw one sample for each entry of `levels`.

    Affected "case" cells raise g0 to g19, and affected "other" cells g40 to g59. A natural
    programme moves g0 to g39 in every cell.
    """
    rng = np.random.default_rng(seed)
    sample = np.repeat(np.arange(len(levels)), n_cells)
    level = np.array(levels)[sample]
    truth = (level != "control") & (rng.random(len(sample)) < fraction)
    log_rate = rng.normal(0.3, 0.4, N_GENES) + rng.normal(0, donor_sd, (len(levels), N_GENES))
    log_rate = log_rate[sample]
    log_rate[:, :40] += rng.normal(0, programme, (len(sample), 1))
    log_rate[truth & (level == "case"), :20] += np.log(fold)
    log_rate[truth & (level == "other"), 40:60] += np.log(fold)
    obs = pd.DataFrame({"condition": level, "donor": [f"d{i}" for i in sample], "truth": truth})
    return ad.AnnData(
        sparse.csr_matrix(rng.poisson(np.exp(log_rate)).astype(np.float32)),
        obs=obs.set_axis([f"c{i}" for i in obs.index]),
        var=pd.DataFrame(index=[f"g{i}" for i in range(N_GENES)]),
    )


def two_states():
    """One condition, in which some cells raise g0 to g19 and others g40 to g59."""
    adata = simulate(["control"] * 4 + ["case", "other"] * 4, n_cells=100, donor_sd=0)
    adata.obs["response"] = adata.obs["condition"].where(adata.obs["truth"])
    adata.obs["condition"] = adata.obs["condition"].replace("other", "case")
    adata.obs["donor"] = adata.obs["condition"] + (np.arange(adata.n_obs) % 4).astype(str)
    return label(adata, n_pcs="auto")


def label(data, **options):
    defaults = {"sample_key": "donor", "groupby": None, "call": "always", "n_pcs": 8}
    cs.hidden(data, "condition", control="control", **defaults | options)
    return data


def found(table):
    return set(table["gene"][table["significant"]])


def by_gene(table, genes):
    return table.set_index("gene").loc[list(genes)]


def logged(adata):
    counts = adata.X.toarray().astype(np.float64)
    return np.log1p(1e4 * counts / counts.sum(axis=1, keepdims=True))


def assert_same_markers(table, expected):
    """Genes whose scores tie up to rounding may come in either order."""
    table, expected = (
        each.astype(dict.fromkeys(["group", "level", "gene"], object))
        .set_index(["group", "level", "gene"])
        .sort_index()
        for each in (table, expected)
    )
    pd.testing.assert_frame_equal(table, expected, rtol=1e-3, atol=1e-4, check_index_type=False)
