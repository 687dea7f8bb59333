"""Case-control studies with a known answer, built from the reference data, for `cs.hidden`."""

import warnings
from dataclasses import dataclass
from functools import cache

import anndata as ad
import numpy as np
import pandas as pd

import cellsieve as cs

MIXTURES = (5, 10, 20, 40, 60, 90)


@dataclass(frozen=True)
class Outcome:
    """The summary's only row, and one value a cell."""

    row: pd.Series
    scores: np.ndarray
    called: np.ndarray
    data: ad.AnnData

    @classmethod
    def of(cls, summary, data):
        called = (data.obs["hidden_label"] == "affected").to_numpy()
        return cls(summary.iloc[0], data.obs["hidden_score"].to_numpy(), called, data)


@dataclass(frozen=True)
class Case:
    data: ad.AnnData
    is_case: np.ndarray
    sample: np.ndarray | None = None
    truth: np.ndarray | None = None

    def run(self, **options):
        """Run `cs.hidden` on the counts, or on the stored components where there are none."""
        obs = pd.DataFrame({"arm": np.where(self.is_case, "case", "control")})
        if self.sample is not None:
            obs["sample"] = np.asarray(self.sample)
        obs.index = obs.index.astype(str)
        data = ad.AnnData(self.data.X, obs=obs)
        if data.X is None:
            data.obsm["X_pca"] = np.asarray(self.data.obsm["X_pca"])
            options["use_rep"] = "X_pca"
        sample_key = None if self.sample is None else "sample"
        summary = cs.hidden(
            data, "arm", control="control", sample_key=sample_key, groupby=None, **options
        )
        return Outcome.of(summary, data)


@cache
def read(path):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ad.OldFormatWarning)
        return ad.read_h5ad(path)


def simulated(study):
    data = ad.AnnData(shape=(len(study.embedding), 0), obsm={"X_pca": study.embedding})
    return Case(data, study.design.is_case, study.design.sample, study.affected)


def mixture(folder, percent):
    data = read(folder / "mixtures" / f"memory_b_{percent:02}.h5ad")
    return Case(
        data, (data.obs["condition"] == "case").to_numpy(), None, data.obs["memory_b"].values
    )


def random_labels(folder, seed):
    """Naive B cells, each in either arm by the toss of a coin."""
    data = mixture(folder, 5).data
    data = data[~data.obs["memory_b"]].copy()
    return Case(data, np.random.default_rng(seed).random(data.n_obs) < 0.5)


def untreated_donors(folder, cases, controls):
    """Untreated monocytes, with donors (0 to 7) dealt into arms."""
    data = read(folder / "kang_control_monocytes.h5ad")
    donor = data.obs["donor"].cat.codes.to_numpy()
    kept = np.isin(donor, [*cases, *controls])
    return Case(data[kept].copy(), np.isin(donor[kept], cases), donor[kept])


def interferon(folder, cell_type, cases=range(8), controls=range(8)):
    """Stimulated cells of some donors against untreated cells of the same donors, or of others."""
    data = read(folder / "kang_ifnb.h5ad")
    donor, is_case = data.obs["donor"].cat.codes.to_numpy(), data.obs["condition"].values == "stim"
    kept = np.where(is_case, np.isin(donor, cases), np.isin(donor, controls))
    kept &= data.obs["cell_type"].values == cell_type
    return Case(data[kept].copy(), is_case[kept], donor[kept], is_case[kept])


def memory_in_cases(folder, seed):
    """Naive B cells of 100 donors. In 50 of them, a fifth of the cells are memory cells."""
    data, rng = read(folder / "onek1k_b_cells.h5ad"), np.random.default_rng(seed)
    donor = data.obs["donor"].cat.codes.to_numpy()
    is_case, is_memory = (
        np.isin(donor, rng.permutation(100)[:50]),
        data.obs["cell_type"].values == "B memory",
    )
    kept = ~is_memory
    kept[rng.permutation(np.flatnonzero(is_case & is_memory))[: (is_case & kept).sum() // 4]] = True
    return Case(data[kept].copy(), is_case[kept], donor[kept], is_memory[kept])


def few_stimulated(folder, seed, *, by_donor):
    """1,000 untreated monocytes against 950 others and 50 stimulated ones."""
    rng = np.random.default_rng(seed)
    untreated = read(folder / "kang_control_monocytes.h5ad")
    stimulated = interferon(folder, "CD14 Mono", controls=[]).data
    order = rng.permutation(untreated.n_obs)
    in_cases = np.arange(len(order)) % 2 == 0
    while by_donor:
        donors = rng.permutation(untreated.obs["donor"].cat.categories)[:4]
        in_cases = untreated.obs["donor"].isin(donors).to_numpy()[order]
        if min(in_cases.sum(), (~in_cases).sum()) >= 1000:
            stimulated = stimulated[stimulated.obs["donor"].astype(str).isin(donors.astype(str))]
            break
    rows = np.append(order[~in_cases][:1000], order[in_cases][:950])
    parts = untreated[rows], stimulated[rng.permutation(stimulated.n_obs)[:50]]
    data = ad.concat(parts, index_unique="-")
    donor = data.obs["donor"].astype(str).to_numpy() if by_donor else None
    return Case(data, np.arange(2000) >= 1000, donor, np.arange(2000) >= 1950)


def liver(folder, control, case):
    data = read(folder / "liver_zonation.h5ad")
    data = data[data.obs["ZT"].isin([control, case])].copy()
    return Case(data, data.obs["ZT"].values == case, data.obs["sample"].to_numpy())
