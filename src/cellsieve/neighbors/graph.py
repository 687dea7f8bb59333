"""From each cell's neighbours to the weights of a graph."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ..compute import check_cancelled, even_blocks
from .batches import Neighbors

_ROWS = 8192
_BISECTIONS = 26


def ramp_graph(found: Neighbors, n_cells: int) -> sparse.csr_array:
    """Weight each neighbour by ``1 − d/d_max + 1e-6``; equally where all are at distance zero."""
    distances = np.where(found.indices >= 0, found.distances, 0)
    farthest = distances.max(axis=1, keepdims=True)
    # Subtracting first keeps the farthest neighbour's tiny weight exact in single precision.
    weights = (farthest - distances) / np.where(farthest > 0, farthest, 1) + np.float32(1e-6)
    return _graph(found, weights, n_cells)


def fuzzy_graph(found: Neighbors, n_cells: int) -> sparse.csr_array:
    """Return UMAP's connectivities (McInnes et al. 2018), as `scanpy.pp.neighbors` does.

    umap-learn gives the same numbers, but takes longer to import and compile than this takes
    on a million cells, and holds several copies of the graph.
    """
    present = found.indices >= 0
    typical = found.distances.sum(where=present, dtype=float) / (present.sum() + len(present))
    weights = np.empty(found.distances.shape, np.float32)
    for start in range(0, len(weights), _ROWS):
        check_cancelled()
        rows = slice(start, start + _ROWS)
        weights[rows] = _memberships(found.distances[rows], float(typical))
    directed = _graph(found, weights, n_cells)
    del weights, present
    return _fuzzy_union(directed, directed.T.tocsr())


def _fuzzy_union(one: sparse.csr_array, other: sparse.csr_array) -> sparse.csr_array:
    """Return ``a + b − ab``, a strip of rows at a time, so that no temporary is a whole graph."""
    data = np.empty(one.nnz + other.nnz, np.float32)
    indices, indptr = np.empty(len(data), one.indices.dtype), np.zeros_like(one.indptr)
    for strip in even_blocks(one.shape[0], 8 * _ROWS):
        a, b = one[strip.rows], other[strip.rows]
        union, first = a + (b - b.multiply(a)), int(indptr[strip.start])
        entries = slice(first, first + union.nnz)
        data[entries], indices[entries] = union.data, union.indices
        indptr[strip.start + 1 : strip.stop + 1] = first + union.indptr[1:]
    return sparse.csr_array((data[: indptr[-1]], indices[: indptr[-1]], indptr), one.shape)


def _memberships(distances: NDArray[Any], typical: float) -> NDArray[Any]:
    """Return ``exp(−(d − nearest)/σ)``, with the σ at which a row sums to log2 of its size."""
    present = np.isfinite(distances)
    size = present.sum(axis=1) + 1  # The cell itself counts.
    nearest = np.where(distances > 0, distances, np.inf).min(axis=1)
    apart = np.isfinite(nearest)
    excess = np.maximum(distances - np.where(apart, nearest, 0)[:, None], 0)
    mean = np.where(apart, distances.sum(axis=1, where=present) / size, typical)

    low = np.maximum(1e-3 * mean, 1e-30)  # UMAP's floor under σ.
    high = np.maximum(low, 10 * excess.max(axis=1, where=present, initial=0))
    wanted = np.log2(size)
    for _ in range(_BISECTIONS):
        middle = np.sqrt(low) * np.sqrt(high)
        too_wide = np.exp(excess / -middle.astype(np.float32)[:, None]).sum(axis=1) > wanted
        low, high = np.where(too_wide, low, middle), np.where(too_wide, middle, high)
    return np.asarray(np.exp(excess / -high[:, None]))


def _graph(found: Neighbors, weights: NDArray[Any], n_cells: int) -> sparse.csr_array:
    present = found.indices >= 0
    indptr = np.zeros(n_cells + 1, sparse.get_index_dtype(maxval=2 * present.size))
    indptr[found.rows + 1] = present.sum(axis=1)
    parts = weights[present], found.indices[present], np.cumsum(indptr, dtype=indptr.dtype)
    graph = sparse.csr_array(parts, shape=(n_cells, n_cells))
    graph.sort_indices()
    return graph
