"""The SiFT paper's fly design, simulated: remove sex and cell cycle together by marker genes.

Half of the cells are male and raise 20 genes. The filters are given two of those and a third of
the cell-cycle genes. The genes of interest are the 50 that differ most between cell types.

    python -m benchmarks.papers.sex_and_cycle
"""

import anndata
import numpy as np
import pandas as pd
from scipy import sparse

import cellsieve as cs
from benchmarks.papers.common import arguments, kmeans_ari, logged, pca, regress_out, show
from cellsieve.kernels import Distance, Knn


def simulate(n_cells, rng):
    adata = cs.datasets.example(n_cells, fraction=0, rng=rng)
    is_male = rng.random(n_cells) < 0.5
    sex_genes = rng.choice(np.flatnonzero(adata.var_names.str.startswith("GENE")), 20, False)
    counts = adata.X.toarray()
    counts[:, sex_genes] += rng.poisson(np.outer(is_male, [30, 30, *[4] * 18]))
    adata.X = sparse.csr_matrix(counts)
    adata.obs["sex"] = np.where(is_male, "male", "female")
    markers = [*sex_genes[:2], *np.flatnonzero(adata.var["cycle_gene"])[::3]]
    adata.var["marker"] = np.isin(np.arange(adata.n_vars), markers)
    return adata


def filtered(adata):
    yield "No filter", logged(adata)
    for kernel in (Knn(genes="marker"), Knn(genes="marker", k=50), Distance(genes="marker")):
        cs.sift(adata, kernel)
        size = f", k = {kernel.k}" if isinstance(kernel, Knn) else ""
        yield f"{type(kernel).__name__} on markers{size}", adata.layers["sift"]
    yield "regress_out on markers", regress_out(adata, logged(adata)[:, adata.var["marker"]])


def main():
    adata = simulate(arguments(__doc__, cells=3000).cells, np.random.default_rng(0))
    obs, rows = adata.obs, {}
    means = pd.DataFrame(logged(adata)).groupby(obs["cell_type"].to_numpy()).mean()
    of_interest = adata.var_names[np.argsort(-means.var().to_numpy())[:50]]
    for name, values in filtered(adata):
        points = pca(values, 20)
        result = anndata.AnnData(values, var=adata.var)
        variable = cs.metrics.variable_gene_overlap(result, of_interest, n_top=100)
        rows[name] = {
            "phase iLISI": cs.metrics.ilisi(points, obs["phase"]),
            "sex iLISI": cs.metrics.ilisi(points, obs["sex"]),
            "both iLISI": cs.metrics.ilisi(points, obs["phase"].astype(str) + obs["sex"]),
            "cell type ARI": kmeans_ari(points, obs["cell_type"]),
            "of interest in top 100": str(len(variable.genes)),
        }
    show(f"{adata.n_obs:,} simulated cells", pd.DataFrame(rows).T.rename_axis("filter"))


if __name__ == "__main__":
    main()
