"""The SiFT paper's virtual tumour: find a planted clone under the cell cycle.

The counts of a random set of genes are doubled in 40 % of sorted mouse stem cells. The paper's
gene set is not known, and a circle fitted to the cell-cycle genes stands in for Cyclum.

    python -m benchmarks.papers.virtual_tumour
"""

import numpy as np
import pandas as pd
from scipy import sparse

import cellsieve as cs
from benchmarks.papers.common import arguments, kmeans_ari, logged, pca, read, regress_out, show
from cellsieve.kernels import Distance, Knn, Mapping

KERNELS = {
    "Mapping on stage": Mapping("stage"),
    "Knn on cell-cycle genes": Knn(genes="sift_cell_cycle"),
    "Mapping on pseudotime, 12 bins": Mapping("pseudotime", bins=12),
    "Mapping on pseudotime, 3 bins": Mapping("pseudotime", bins=3),
    "Distance on the circle": Distance("circle"),
}


def tumour(cells, n_doubled, rng):
    adata = cells.copy()
    clone = rng.permutation(adata.n_obs) < 0.4 * adata.n_obs
    doubled = rng.permutation(adata.n_vars) < n_doubled
    adata.X = sparse.csr_matrix(adata.X.toarray() * (1 + np.outer(clone, doubled)))
    adata.obs["clone"] = clone
    plane = pca(logged(adata)[:, adata.var["sift_cell_cycle"]], 2)
    angle = np.arctan2(*(plane / plane.std(axis=0)).T)
    adata.obs["pseudotime"] = angle
    adata.obsm["circle"] = np.column_stack([np.cos(angle), np.sin(angle)])
    return adata


def filtered(adata):
    yield "No filter", logged(adata)
    for name, kernel in KERNELS.items():
        cs.sift(adata, kernel)
        yield name, adata.layers["sift"]
    stages = pd.get_dummies(adata.obs["stage"], drop_first=True)
    yield "regress_out on stage", regress_out(adata, stages)
    yield "regress_out on the circle", regress_out(adata, adata.obsm["circle"])


def measures(adata, values):
    points = pca(values, 10)
    return {
        "stage ARI": kmeans_ari(points, adata.obs["stage"]),
        "stage iLISI": cs.metrics.ilisi(points, adata.obs["stage"]),
        "clone ARI": kmeans_ari(points, adata.obs["clone"]),
        "clone cLISI": cs.metrics.clisi(points, adata.obs["clone"]),
    }


def main():
    n_seeds, cells = arguments(__doc__, seeds=5).seeds, read("mesc_cell_cycle")
    for n_doubled in (200, 600):
        rows = []
        for seed in range(n_seeds):
            adata = tumour(cells, n_doubled, np.random.default_rng(seed))
            rows += [{"filter": name, **measures(adata, x)} for name, x in filtered(adata)]
        table = pd.DataFrame(rows).groupby("filter", sort=False).mean()
        show(f"{n_doubled} genes doubled, mean of {n_seeds} draws", table)


if __name__ == "__main__":
    main()
