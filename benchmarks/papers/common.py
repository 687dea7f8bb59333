"""What the analyses share: reading, the usual preprocessing, `regress_out` and printing."""

import argparse

import anndata
import numpy as np
import pandas as pd
import scanpy as sc
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA

import cellsieve as cs
from benchmarks.common import reference_data


def arguments(description, **defaults):
    """Parse one whole-number option for each default."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    for name, default in defaults.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    return parser.parse_args()


def read(name):
    return anndata.read_h5ad(reference_data() / f"{name}.h5ad")


def most_expressed(adata, n_genes):
    return adata[:, np.sort(np.argsort(-np.ravel(adata.X.sum(axis=0)))[:n_genes])].copy()


def logged(adata):
    """Return dense log-normalised expression, as SiFT computes it."""
    counts = adata.X.toarray().astype(np.float32)
    return np.log1p(counts * (1e4 / counts.sum(axis=1, keepdims=True)))


def pca(values, n_components=30):
    return PCA(n_components, svd_solver="randomized", random_state=0).fit_transform(values)


def with_pca(adata):
    adata.obsm["X_pca"] = pca(logged(adata))
    return adata


def kmeans_ari(points, labels):
    """Say how well k-means finds the labels, when told how many there are."""
    clusters = KMeans(labels.nunique(), n_init=10, random_state=0).fit_predict(points)
    return cs.metrics.ari(clusters, labels)


def regress_out(adata, covariates):
    """Return scanpy's residuals of log-normalised expression on numeric columns."""
    obs = pd.DataFrame(np.asarray(covariates, dtype=float).reshape(adata.n_obs, -1))
    obs = obs.rename(index=str, columns=str)
    copy = anndata.AnnData(logged(adata), obs=obs)
    sc.pp.regress_out(copy, list(obs))
    return np.asarray(copy.X, dtype=np.float32)


def show(title, table, digits=2):
    """Print a table as Markdown."""
    table = table.reset_index()
    print(f"\n{title}\n")
    for row in [table.columns, ["---"] * table.shape[1], *table.itertuples(index=False)]:
        cells = [
            "" if pd.isna(x) else f"{x:.{digits}f}" if isinstance(x, float) else str(x) for x in row
        ]
        print(f"| {' | '.join(cells)} |", flush=True)
