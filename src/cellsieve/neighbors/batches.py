"""Each cell's nearest other cells, batch by batch, with ties broken at random."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..compute import notify, require_memory
from ..matrix import Context
from .search import knn, search_method

# Up to this many pairs of cells (about 30,000 against 30,000), an exact search takes seconds.
_EXACT_PAIRS = 1e9
_MANY_CELLS = 200_000
_BYTES_PER_EDGE = 50
_VALUES = 1 << 20


@dataclass(frozen=True, eq=False)
class Neighbors:
    """For each cell in `rows`, its neighbours. An empty place is −1, at an infinite distance."""

    rows: NDArray[np.intp]
    indices: NDArray[np.int32]
    distances: NDArray[np.float32]
    recall: float | None
    #: The `search_method` of each batch.
    methods: list[str]


def find_neighbors(
    points: NDArray[Any],
    rows: NDArray[np.intp],
    batches: list[NDArray[np.intp]],
    share: int,
    ctx: Context,
    *,
    counts_itself: bool,
    exact: bool,
    rng: np.random.Generator,
) -> Neighbors:
    """Find, for each of `rows`, `share` neighbours in each batch; a cell is never its own.

    With `counts_itself`, as in scanpy, a cell takes one of the places of its own batch.
    """
    queries = _take(points, rows)
    exact = exact or len(rows) * sum(map(len, batches)) <= _EXACT_PAIRS
    require_memory(
        _BYTES_PER_EDGE * len(rows) * share * len(batches),
        f"A graph of {len(rows):,} cells with {share * len(batches):,} neighbours each",
        "Lower k, or use Mapping.",
    )
    if len(rows) >= _MANY_CELLS:
        notify(f"Finding the neighbours of {len(rows):,} cells.")
    # Left unwritten, they take no memory during the search.
    indices = np.empty((len(rows), share * len(batches)), np.int32)
    distances = np.empty(indices.shape, np.float32)
    recalls, methods = [], []
    for number, batch in enumerate(batches):
        k = min(share + 1, len(batch))
        ties = _Ties(points, batch, k, rng)
        found, recall = knn(queries, _take(points, ties.searched), k, ctx, exact=exact, rng=rng)
        recalls.append(recall)
        shape = len(ties.searched), points.shape[1]
        methods.append(search_method(len(rows), shape, k, ctx, exact=exact))
        places = np.full(len(rows), share)
        if counts_itself:
            places -= np.isin(rows, batch)
        kept = min(share, k)
        columns = slice(number * share, number * share + kept)
        unfilled = slice(columns.stop, (number + 1) * share)
        indices[:, unfilled], distances[:, unfilled] = -1, np.inf
        step = max(1, _VALUES // (k * points.shape[1]))
        for start in range(0, len(rows), step):
            part = slice(start, start + step)
            cells, gaps = _ordered(points, rows[part], ties.cells(found[part]))
            used = np.isfinite(gaps[:, :kept]) & (np.arange(kept) < places[part, None])
            indices[part, columns] = np.where(used, cells[:, :kept], -1)
            distances[part, columns] = np.where(used, gaps[:, :kept], np.inf)
    measured = [1.0 if recall is None else recall for recall in recalls]
    approximate = any(recall is not None for recall in recalls)
    recall = float(np.mean(measured)) if approximate else None
    return Neighbors(rows, indices, distances, recall, methods)


class _Ties:
    """Cells at one place, such as all those that express no marker gene.

    Only `k` of them are searched, which keeps the search quick. Each query then gets its own
    random ones, or the same few cells would be subtracted from all the others.
    """

    def __init__(
        self, points: NDArray[Any], batch: NDArray[np.intp], k: int, rng: np.random.Generator
    ) -> None:
        frame = pd.DataFrame(_take(points, batch), copy=False)
        keys = pd.util.hash_pandas_object(frame, index=False).to_numpy()
        self.searched = self._grouped = batch
        if np.diff(np.sort(keys)).all():
            return
        order = np.lexsort([rng.random(len(batch)), keys])
        _, starts, sizes = np.unique(keys[order], return_index=True, return_counts=True)
        first, size, rank = np.empty((3, len(batch)), np.intp)
        first[order], size[order] = np.repeat(starts, sizes), np.repeat(sizes, sizes)
        rank[order] = np.arange(len(batch)) - first[order]
        self.searched = batch[rank < k]
        self._first, self._size, self._rank = first[rank < k], size[rank < k], rank[rank < k]
        self._grouped = batch[order]
        self._rng = rng

    def cells(self, found: NDArray[Any]) -> Any:
        """Turn positions in `searched` into cells."""
        if len(self._grouped) == len(self.searched):
            return self.searched[found]
        turn = self._rng.integers(len(self._grouped), size=(len(found), 1))
        return self._grouped[self._first[found] + (self._rank[found] + turn) % self._size[found]]


def _ordered(
    points: NDArray[Any], rows: NDArray[np.intp], cells: NDArray[np.intp]
) -> tuple[NDArray[np.intp], NDArray[Any]]:
    """Sort each row's neighbours by distance, with the cell itself last and infinitely far."""
    gaps = points.take(cells, axis=0) - points[rows, None]
    distances = np.sqrt(np.einsum("ijk,ijk->ij", gaps, gaps))
    distances[cells == rows[:, None]] = np.inf
    order = np.argsort(distances, axis=1, kind="stable")
    return np.take_along_axis(cells, order, axis=1), np.take_along_axis(distances, order, axis=1)


def _take(points: NDArray[Any], rows: NDArray[np.intp]) -> NDArray[Any]:
    """Return these rows, given in order, with no copy when they are all."""
    return points if len(rows) == len(points) else points[rows]
