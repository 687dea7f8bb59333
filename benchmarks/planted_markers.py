"""Real cells with planted marker genes: the truth that benchmarks/markers_fdr.py measures against.

No cell in these data differs by disease. Samples are dealt to the two arms at random, with all
their real donor effects, and chosen genes are then raised or lowered in some of the case cells.
"""

from dataclasses import dataclass

import anndata as ad
import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.linalg import svds

N_PLANTED = 60


@dataclass(frozen=True)
class Scenario:
    name: str
    cells: str = "monocytes"
    fold: float = 8.0  # the largest planted change; the smallest is its fourth root
    fraction: float = 0.2
    samples_per_arm: int | None = None
    design: str = "unpaired"  # or "paired", or "cells" (cells are the replicates)
    on_programme: bool = False
    graded: bool = False


def load_cells(folder, name):
    """Return counts with a `donor` column."""
    if name == "monocytes":
        return ad.read_h5ad(folder / "kang_control_monocytes.h5ad")
    if name == "b_cells":
        return ad.read_h5ad(folder / "onek1k_b_cells.h5ad")
    adata = ad.read_h5ad(folder / "liver_zonation.h5ad")
    adata.obs["donor"] = adata.obs["sample"]
    return adata[::2, np.argsort(-np.ravel(adata.X.sum(axis=0)))[:1500]].copy()


def plant(base, scenario, seed):
    """Return counts with obs `condition`, `sample`, `donor`, `truth` and var `planted`."""
    rng = np.random.default_rng(seed)
    counts, obs = _deal(base, scenario, rng)
    genes, signs = _choose_genes(counts, scenario, rng)
    log_fold = signs * np.log(scenario.fold) * rng.uniform(0.25, 1, len(genes))

    sample = pd.factorize(obs["sample"])[0]
    share = scenario.fraction * rng.uniform(0.5, 1.5, sample.max() + 1)
    share = share if scenario.fraction < 1 else np.ones_like(share)
    obs["truth"] = (obs["condition"] == "case") & (rng.random(len(obs)) < share[sample])
    dose = obs["truth"].to_numpy() * (rng.uniform(0, 1.5, len(obs)) if scenario.graded else 1.0)

    depth = counts.sum(axis=1)
    rate = pd.DataFrame(counts[:, genes] / depth[:, None]).groupby(sample).transform("mean")
    # New counts follow the cell's own level as well as its sample's, so correlations survive.
    expected = (rate.to_numpy() * depth[:, None] + counts[:, genes]) / 2
    fold = np.exp(np.outer(dose, log_fold))
    counts[:, genes] = rng.binomial(counts[:, genes], np.minimum(fold, 1)) + rng.poisson(
        expected * np.maximum(fold - 1, 0)
    )

    var = pd.DataFrame({"planted": 0.0}, index=base.var_names)
    if scenario.fraction > 0:
        var.iloc[genes, 0] = log_fold
    return ad.AnnData(sparse.csr_matrix(counts.astype(np.float32)), obs=obs, var=var)


def _deal(base, scenario, rng):
    donor = base.obs["donor"].astype(str).to_numpy()
    donors = rng.permutation(np.unique(donor))
    if scenario.samples_per_arm:
        donors = donors[: scenario.samples_per_arm * (2 if scenario.design == "unpaired" else 1)]
    keep = np.isin(donor, donors)
    counts, donor = base.X[keep].toarray().astype(np.int64), donor[keep]
    by_donor = scenario.design == "unpaired"
    is_case = np.isin(donor, donors[::2]) if by_donor else rng.random(len(donor)) < 0.5
    obs = pd.DataFrame({"donor": donor}, index=base.obs_names[keep])
    obs["condition"] = np.where(is_case, "case", "control")
    obs["sample"] = obs["donor"] + " " + obs["condition"]
    if scenario.design == "paired":
        # Two preparations of one donor still differ: about 10 % a gene.
        sample = pd.factorize(obs["sample"])[0]
        kept = np.minimum(0.8 * rng.lognormal(0, 0.1, (sample.max() + 1, counts.shape[1])), 1)
        counts = rng.binomial(counts, kept[sample])
    return counts, obs


def _choose_genes(counts, scenario, rng):
    # Genes that hold much of the library would move all others through the normalisation.
    share = counts.sum(axis=0) / counts.sum()
    seen = (counts > 0).mean(axis=0) > 0.05
    eligible = np.flatnonzero(seen & (share < 0.003))
    if not scenario.on_programme:
        return rng.choice(eligible, N_PLANTED, replace=False), np.resize([1, -1], N_PLANTED)
    # Half of the leading genes of a natural programme change; the other half do not.
    x = np.log1p(1e4 * counts[:, eligible] / counts.sum(axis=1, keepdims=True))
    programmes = svds((x - x.mean(axis=0)) / x.std(axis=0), k=3, rng=rng)[2]
    loading = programmes[rng.integers(3)] * rng.choice([1, -1])
    chosen = rng.choice(np.argsort(-np.abs(loading))[: 2 * N_PLANTED], N_PLANTED, replace=False)
    return eligible[chosen], np.sign(loading[chosen])
