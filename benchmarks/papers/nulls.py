"""Can a filter make HiDDEN call an effect where there is none?

Untreated donors are split into two arms at random. Each filter is run, then HiDDEN with its
defaults. "Unguarded" hides from HiDDEN that its input was filtered.

    python -m benchmarks.papers.nulls --splits 40
"""

import numpy as np
import pandas as pd
from sklearn.neighbors import kneighbors_graph

import cellsieve as cs
from benchmarks.papers.common import arguments, most_expressed, read, regress_out, show, with_pca
from cellsieve.kernels import Distance, Knn, Mapping, Precomputed

FILTERS = {
    "Mapping on depth": (Mapping("depth", bins=4), None),
    "Distance on depth": (Distance("depth"), None),
    "Knn on genes": (Knn(genes="marker"), None),
    "Knn on X_pca": (Knn("X_pca"), None),
    "Precomputed neighbours": (Precomputed("neighbours"), None),
    "Mapping on depth, target controls": (Mapping("depth", bins=2), "is_control"),
    "Distance on X_pca, target controls": (Distance("X_pca"), "is_control"),
    "Knn on X_pca, target controls": (Knn("X_pca"), "is_control"),
    "Knn, batch_key donor": (Knn("X_pca", k=32, batch_key="donor"), None),
    "Knn, batch_key condition": (Knn("X_pca", batch_key="condition"), None),
    "Mapping on donor": (Mapping("donor"), None),
    "Mapping on batch": (Mapping("batch"), None),
    "Mapping on condition": (Mapping("condition"), None),
}


def split(cells, n_donors, rng, *, skew=False):
    """Deal donors to the arms, in batches of one case and one control, with up to 80 cells each.

    With `skew`, case donors lose most cells of one type and control donors of the other.
    """
    donors = rng.permutation(cells.obs["donor"].value_counts().index[:40].to_numpy())[:n_donors]
    place = pd.Index(donors).get_indexer(cells.obs["donor"])
    kept = np.ones(len(place), bool)
    if skew:
        kept = (cells.obs["cell_type"].cat.codes.to_numpy() == place % 2) | (
            rng.random(len(place)) < 0.4
        )
    rows = [
        rng.permutation(np.flatnonzero((place == each) & kept))[:80] for each in range(n_donors)
    ]
    rows = np.sort(np.concatenate(rows))
    adata = with_pca(cells[rows].copy())
    adata.obs["is_control"] = place[rows] % 2 == 0
    adata.obs["condition"] = np.where(adata.obs["is_control"], "control", "case")
    adata.obs["batch"] = pd.Categorical(place[rows] // 2)
    adata.obs["depth"] = np.log(np.ravel(adata.X.sum(axis=1)))
    adata.var["marker"] = rng.permutation(adata.n_vars) < 20
    adata.obsp["neighbours"] = kneighbors_graph(adata.obsm["X_pca"], 15)
    return adata


def is_called(adata, layer):
    summary = cs.hidden(
        adata, "condition", control="control", sample_key="donor", groupby="cell_type", layer=layer
    )
    return summary["called"].any()


def calls(adata):
    yield "No filter", is_called(adata, None), np.nan
    for name, (kernel, target) in FILTERS.items():
        cs.sift(adata, kernel, target=target)
        adata.layers["unguarded"] = adata.layers["sift"]
        # The guard only ever withdraws a call, so it needs trying only where there is one.
        unguarded = is_called(adata, "unguarded")
        yield name, unguarded and is_called(adata, "sift"), unguarded
    adata.layers["regressed"] = regress_out(adata, pd.get_dummies(adata.obs["batch"]).iloc[:, 1:])
    yield "regress_out on batch", np.nan, is_called(adata, "regressed")


def main():
    n_splits = arguments(__doc__, splits=40).splits
    monocytes = most_expressed(read("kang_control_monocytes"), 300)
    b_cells = most_expressed(read("onek1k_b_cells"), 300)
    studies = {
        "Monocytes, 4 against 4 donors": (monocytes, 8, False),
        "B cells, 8 against 8 donors": (b_cells, 16, False),
        "B cells, arms of different composition": (b_cells, 16, True),
    }
    for title, (cells, n_donors, skew) in studies.items():
        rows = [
            row
            for seed in range(n_splits)
            for row in calls(split(cells, n_donors, np.random.default_rng(seed), skew=skew))
        ]
        table = pd.DataFrame(rows, columns=["filter", "called", "unguarded"])
        table = table.set_index("filter").astype(float).groupby("filter", sort=False)
        show(f"{title}: splits with a call, of {n_splits}", table.sum(min_count=1), digits=0)


if __name__ == "__main__":
    with cs.Monitor(lambda _: None, lambda _: None):
        main()
