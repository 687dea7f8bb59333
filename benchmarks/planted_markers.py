"""Real cells with planted marker genes: the truth that benchmarks/markers_fdr.py measures against.

No cell in these data differs by disease. Samples are dealt to the two arms at random, with all
their real donor effects, and chosen genes are then raised or lowered in some of the case cells.
"""

from dataclasses import dataclass

import anndata as ad
import numpy as np
import pandas as pd
from scipy import sparse, special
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
    depth: float = 1.0  # the share of their counts that case cells keep
    values: str = "counts"  # or "logs", or "opaque" (logs from which no counts can be recovered)
    covariates: tuple[str, ...] = ()  # of "batch", "sex", "age" and "stress"
    n_states: int = 1  # with 2, half the affected cells change the genes the other way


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
    """Return counts with obs `condition`, `sample`, `donor`, `truth`, `state` and var `planted`."""
    rng = np.random.default_rng(seed)
    counts, obs = _deal(base, scenario, rng)
    genes, signs = _choose_genes(counts, scenario, rng)
    log_fold = signs * np.log(scenario.fold) * rng.uniform(0.25, 1, len(genes))

    sample = pd.factorize(obs["sample"])[0]
    share = scenario.fraction * rng.uniform(0.5, 1.5, sample.max() + 1)
    share = share if scenario.fraction < 1 else np.ones_like(share)
    obs["truth"] = (obs["condition"] == "case") & (rng.random(len(obs)) < share[sample])
    dose = obs["truth"].to_numpy() * (rng.uniform(0, 1.5, len(obs)) if scenario.graded else 1.0)

    obs["state"] = obs["truth"].astype(int)
    if scenario.n_states > 1:
        obs["state"] *= rng.integers(1, 3, len(obs))
        dose = np.where(obs["state"] == 2, -dose, dose)

    depth = counts.sum(axis=1)
    rate = pd.DataFrame(counts[:, genes] / depth[:, None]).groupby(sample).transform("mean")
    # New counts follow the cell's own level as well as its sample's, so correlations survive.
    expected = (rate.to_numpy() * depth[:, None] + counts[:, genes]) / 2
    fold = np.exp(np.outer(dose, log_fold))
    counts[:, genes] = rng.binomial(counts[:, genes], np.minimum(fold, 1)) + rng.poisson(
        expected * np.maximum(fold - 1, 0)
    )

    is_case = (obs["condition"] == "case").to_numpy()
    for name in scenario.covariates:
        obs[name] = _confound(counts, obs, name, rng)
    if scenario.depth < 1:
        counts[is_case] = rng.binomial(counts[is_case], scenario.depth)

    var = pd.DataFrame({"planted": 0.0}, index=base.var_names)
    if scenario.fraction > 0:
        var.iloc[genes, 0] = log_fold
    values = counts.astype(np.float32)
    if scenario.values == "opaque":  # As after dividing by each gene's length.
        values *= rng.uniform(0.5, 2, counts.shape[1])
    if scenario.values != "counts":
        values = np.log1p(values / values.sum(axis=1, keepdims=True) * np.float32(5000))
    return ad.AnnData(sparse.csr_matrix(values), obs=obs, var=var)


def _confound(counts, obs, name, rng):
    """Return a covariate that goes with the condition, and let it move 300 genes, in place."""
    sample, is_case = pd.factorize(obs["sample"])[0], (obs["condition"] == "case").to_numpy()
    if name == "stress":  # An amount that differs from cell to cell.
        amount = column = rng.normal(0.8 * is_case)
    elif name == "age":
        amount = rng.normal(size=sample.max() + 1)[sample] + is_case
        column = 50 + 10 * amount
    else:  # Three in four case samples, and one in four controls.
        amount = np.zeros(len(obs))
        for arm, share in ((is_case, 0.75), (~is_case, 0.25)):
            own = rng.permutation(np.unique(sample[arm]))
            amount[np.isin(sample, own[: round(share * len(own))])] = 2
        column = np.where(amount > 0, "one", "other")
    genes = rng.choice(counts.shape[1], 300, replace=False)
    kept = special.expit(1 + np.outer(amount - amount.mean(), rng.normal(0, 1, len(genes))))
    counts[:, genes] = rng.binomial(counts[:, genes], kept)
    return column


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
