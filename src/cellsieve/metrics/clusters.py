"""Clusters, and how well they agree with known labels."""

from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import ArrayLike

from ..compute import seeded
from ..errors import InputError, check_positive, check_whole
from ..matrix import Context
from ..neighbors import find_neighbors, fuzzy_graph
from .arguments import as_codes, as_column, as_points


def ari(clusters: ArrayLike, labels: ArrayLike) -> float:
    """Return the adjusted Rand index of two labellings: 1 if they agree, about 0 by chance."""
    from sklearn.metrics import adjusted_rand_score

    codes = as_codes(clusters, "clusters")
    return float(adjusted_rand_score(codes, as_codes(labels, "labels", len(codes))))


def nmi(clusters: ArrayLike, labels: ArrayLike) -> float:
    """Return the mutual information of two labellings over the mean of their entropies: 0 to 1."""
    from sklearn.metrics import normalized_mutual_info_score

    codes = as_codes(clusters, "clusters")
    return float(normalized_mutual_info_score(codes, as_codes(labels, "labels", len(codes))))


def leiden(embedding: Any, *, resolution: float = 1.0, k: int = 15, rng: int = 0) -> pd.Categorical:
    """Cluster the cells by Leiden on scanpy's neighbour graph.

    Parameters
    ----------
    embedding
        Cells × dimensions.
    resolution
        Higher values give more clusters.
    k
        The number of neighbours, the cell among them.
    rng
        The seed.

    Returns
    -------
    Categorical
        Each cell's cluster, numbered from "0" by falling size.
    """
    import scanpy

    check_positive("resolution", resolution)
    check_whole("k", k, 1)
    points, generator = as_points(embedding), seeded(rng)
    adata = AnnData(shape=(len(points), 0))
    if not 1 < k <= len(points):
        raise InputError(f"k must be from 2 to the {len(points):,} cells, not {k}.")
    rows = np.arange(len(points))
    found = find_neighbors(
        points, rows, [rows], k, Context(), counts_itself=True, exact=False, rng=generator
    )
    scanpy.tl.leiden(
        adata,
        resolution=resolution,
        adjacency=fuzzy_graph(found, len(points)),
        flavor="igraph",
        n_iterations=2,
        directed=False,
        random_state=int(generator.integers(2**31)),
    )
    return pd.Categorical(adata.obs["leiden"])


def cluster_purity(
    clusters: ArrayLike, labels: ArrayLike, *, threshold: float = 0.55, min_size: int = 20
) -> pd.DataFrame:
    """Find the clusters that one label dominates: the SiFT paper's cluster purity.

    After filtering against healthy cells, a cluster that is still one cell type has kept a
    response of its own, and the paper calls it informative.

    Parameters
    ----------
    clusters
        Each cell's cluster, such as those of `leiden`.
    labels
        Each cell's type.
    threshold
        The share that a cluster's most common label must exceed (τ).
    min_size
        Smaller clusters are never informative.

    Returns
    -------
    DataFrame
        Indexed by cluster: `n_cells`, the most common `label`, its share `purity`, `informative`.
    """
    check_whole("min_size", min_size, 1)
    check_positive("threshold", threshold)
    if threshold >= 1:
        raise InputError(f"threshold is a share below 1, such as 0.55, not {threshold!r}.")
    cluster = as_column(clusters, "clusters")
    pairs = pd.DataFrame({"cluster": cluster, "label": as_column(labels, "labels", len(cluster))})
    counts = pairs.groupby(["cluster", "label"], observed=True).size().unstack(fill_value=0)
    sizes = counts.sum(axis=1)
    purity = counts.max(axis=1) / sizes
    return pd.DataFrame(
        {
            "n_cells": sizes,
            "label": np.asarray(counts.idxmax(axis=1)),
            "purity": purity,
            "informative": (purity > threshold) & (sizes >= min_size),
        }
    )
