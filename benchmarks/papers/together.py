"""When does SiFT before HiDDEN help? A planted effect under a stronger nuisance.

Real untreated monocytes are dealt at random to 12 made-up donors, and 30 % of the case cells raise
20 genes. Every cell is also in a nuisance state, which raises 60 genes four times as much. Unless a
setting says otherwise, the 20 are among those of the first state.

    python -m benchmarks.papers.together
"""

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.metrics import roc_auc_score

import cellsieve as cs
from benchmarks.papers.common import arguments, most_expressed, read, regress_out, show, with_pca
from cellsieve.kernels import Knn, Mapping

N_DONORS = 12
SETTINGS = {
    "3 states, on other genes": {"overlaps": False},
    "3 states": {},
    "3 states, donors differ": {"unevenness": 1},
    "80 states": {"n_states": 80},
    "3 states, cases lean to one": {"lean": 1.5},
    "The same, with no effect": {"lean": 1.5, "size": 0},
}
FILTERS = {"alone": None, "Mapping": "sift", "Knn on X_pca": "knn", "regress_out": "regressed"}


def plant(cells, rng, *, n_states=3, overlaps=True, unevenness=0, lean=0, size=1):
    adata = cells[np.sort(rng.choice(cells.n_obs, 1800, replace=False))].copy()
    donor = rng.permutation(adata.n_obs) % N_DONORS
    is_case = donor % 2 == 1
    taste = unevenness * rng.standard_normal((N_DONORS, n_states))
    taste[1::2, 0] += lean
    state = np.argmax(taste[donor] + rng.gumbel(size=(adata.n_obs, n_states)), axis=1)
    affected = is_case & (rng.random(adata.n_obs) < 0.3)

    programs = np.array([rng.permutation(adata.n_vars) < 60 for _ in range(n_states)])
    pool = np.flatnonzero(programs[0] if overlaps else ~programs.any(axis=0))
    effect = np.isin(np.arange(adata.n_vars), rng.choice(pool, 20, replace=False))
    counts = adata.X.toarray()
    gained = 8 * programs[state] + 2 * size * np.outer(affected, effect)
    depth = counts.sum(axis=1, keepdims=True)
    adata.X = sparse.csr_matrix(counts + rng.poisson(gained * depth / depth.mean()))
    adata.obs["donor"], adata.obs["state"] = pd.Categorical(donor), pd.Categorical(state)
    adata.obs["condition"] = np.where(is_case, "case", "control")
    return adata, affected[is_case] if size else None


def measures(adata, truth):
    cs.sift(adata, Mapping("state"))
    cs.sift(with_pca(adata), Knn("X_pca"), key_added="knn")
    states = pd.get_dummies(adata.obs["state"], drop_first=True)
    adata.layers["regressed"] = regress_out(adata, states)
    row = {}
    for name, layer in FILTERS.items():
        summary = cs.hidden(
            adata, "condition", control="control", sample_key="donor", groupby=None, layer=layer
        )
        scores = adata.obs.loc[adata.obs["condition"] == "case", "hidden_score"]
        row["AUROC", name] = np.nan if truth is None else roc_auc_score(truth, scores)
        row["Share of draws called", name] = float(summary["called"].iloc[0])
        row["Fraction affected", name] = summary["fraction"].iloc[0]
    return row


def main():
    n_seeds = arguments(__doc__, seeds=4).seeds
    cells = most_expressed(read("kang_control_monocytes"), 400)
    means = {
        name: pd.DataFrame(
            measures(*plant(cells, np.random.default_rng(seed), **setting))
            for seed in range(n_seeds)
        ).mean()
        for name, setting in SETTINGS.items()
    }
    table = pd.DataFrame(means).T.rename_axis("nuisance")
    table.columns = pd.MultiIndex.from_tuples(table.columns)
    for measure in table.columns.unique(0):
        show(f"{measure}, mean of {n_seeds} draws", table[measure])


if __name__ == "__main__":
    main()
