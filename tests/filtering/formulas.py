"""`X − K·X` in dense float64, straight from the definitions. Nothing here uses cellsieve."""

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse
from scipy.spatial.distance import cdist
from scipy.stats import zscore

N_CELLS, N_GENES = 150, 24
MARKERS = [f"Gene{number}" for number in range(8)]


def make_cells(n_cells=N_CELLS, n_genes=N_GENES, seed=0):
    """Dense counts with every kind of signal, and no ties between distances."""
    rng = np.random.default_rng(seed)
    means = rng.gamma(1.0, 1.5, n_genes)
    means[:8] = 30
    obs = pd.DataFrame(
        {
            "phase": pd.Categorical(rng.choice(["G1", "S", "G2M"], n_cells)),
            "batch": pd.Categorical(rng.choice(["a", "b"], n_cells)),
            "time": rng.random(n_cells),
            "depth": rng.normal(5000, 900, n_cells),
            "healthy": rng.random(n_cells) < 0.5,
            "chosen": rng.random(n_cells) < 0.7,
        },
        index=[f"cell{number}" for number in range(n_cells)],
    )
    soft = rng.dirichlet(np.ones(5), n_cells)
    graph = rng.random((n_cells, n_cells)) * (rng.random((n_cells, n_cells)) < 0.2)
    return AnnData(
        rng.poisson(means * rng.lognormal(0, 0.3, (n_cells, 1))).astype(np.float32),
        obs=obs,
        var=pd.DataFrame(index=[f"Gene{number}" for number in range(n_genes)]),
        obsm={
            "X_cov": rng.normal(size=(n_cells, 4)),
            "X_wide": rng.normal(size=(n_cells, 12)).astype(np.float32),
            "soft": soft,
            "sparse_soft": sparse.csr_matrix(np.where(soft > 0.15, soft, 0)),
        },
        obsp={"graph": sparse.csr_matrix(graph), "similarity": rng.random((n_cells, n_cells))},
    )


def array(matrix):
    return np.asarray(matrix.toarray() if sparse.issparse(matrix) else matrix, dtype=np.float64)


def log_normalized(adata):
    counts = array(adata.X)
    return np.log1p(1e4 * counts / counts.sum(axis=1, keepdims=True))


def residuals(values, weights, source=None):
    with np.errstate(invalid="ignore"):  # Rows outside the source may be empty.
        result = values - weights / weights.sum(axis=1, keepdims=True) @ values
    return result if source is None else np.where(np.asarray(source)[:, None], result, np.nan)


def on_targets(weights, target):
    return weights if target is None else weights * np.asarray(target)


def mapping(table, target=None):
    table = array(table)
    of_targets = on_targets(table.T, target)
    given_cell = table / table.sum(axis=1, keepdims=True)
    return given_cell @ (of_targets / of_targets.sum(axis=1, keepdims=True))


def one_hot(*columns):
    labels = list(zip(*map(list, columns), strict=True))
    return np.array([[label == state for state in set(labels)] for label in labels], dtype=float)


def equal_bins(values, n_bins):
    values = np.asarray(values)
    return np.digitize(values, np.linspace(values.min(), values.max(), n_bins + 1)[1:-1], True)


def distances(points, metric="euclidean"):
    points = array(points).reshape(len(points), -1)
    return cdist(points, points, {"manhattan": "cityblock"}.get(metric, metric))


def z_scores(frame):
    return zscore(frame.to_numpy(dtype=float))


def distance(points, length_scale, metric="euclidean", *, target=None, ignore_self=False):
    scaled = distances(points, metric) / length_scale
    costs = scaled**2 / 2 if metric == "euclidean" else scaled
    if ignore_self or target is not None:
        np.fill_diagonal(costs, np.inf)
    if target is not None:
        costs[:, ~np.asarray(target)] = np.inf
    return np.exp(costs.min(axis=1, keepdims=True) - costs)


def nearest(apart, k, batches, allowed):
    """Each cell's nearest allowed cells, `k` shared over the batches."""
    batches = np.zeros(len(apart)) if batches is None else np.asarray(batches)
    levels = np.unique(batches)
    for row in apart:
        order = np.argsort(row)
        order = order[allowed[order] & np.isfinite(row[order])]
        yield np.concatenate([order[batches[order] == b][: k // len(levels)] for b in levels])


def knn_to_targets(points, k, target, batches=None):
    apart = distances(points)
    np.fill_diagonal(apart, np.inf)
    weights = np.zeros_like(apart)
    for cell, found in enumerate(nearest(apart, k, batches, np.asarray(target))):
        weights[cell, found] = 1 - apart[cell, found] / apart[cell, found].max() + 1e-6
    return weights


def umap(points, k, batches=None):
    """The fuzzy simplicial set of McInnes et al. (2018), in which `k` counts the cell itself."""
    from scipy.optimize import brentq

    apart = distances(points)
    directed = np.zeros_like(apart)
    for cell, found in enumerate(nearest(apart, k, batches, np.ones(len(apart), bool))):
        others = found[found != cell]
        excess = apart[cell, others] - apart[cell, others].min()
        goal = np.log2(len(found))
        sigma = brentq(lambda s, e=excess, g=goal: np.exp(-e / s).sum() - g, 1e-9, 1e6, xtol=1e-14)
        directed[cell, others] = np.exp(-excess / max(sigma, 1e-3 * apart[cell, found].mean()))
    return directed + directed.T - directed * directed.T
