"""A sample of the cells that costs little to read, however large the store."""

from functools import partial
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from ..compute import Executor, row_blocks
from ..matrix import Matrix, Rows, Source, stack_rows

# Scattered rows would touch every chunk of a store, so a sample is this many runs of neighbours.
_RUNS = 100


def draw_rows(
    mask: NDArray[np.bool_] | None, n_obs: int, size: int, rng: np.random.Generator
) -> Rows:
    """Draw `size` of the cells in `mask`, as one short run from each of many equal stretches."""
    rows = np.arange(n_obs) if mask is None else np.flatnonzero(mask)
    if len(rows) <= size:
        return rows
    n_runs = min(_RUNS, size)
    lengths = map(len, np.array_split(np.arange(size), n_runs))
    runs = []
    for stretch, length in zip(np.array_split(rows, n_runs), lengths, strict=True):
        start = rng.integers(len(stretch) - length + 1)
        runs.append(stretch[start : start + length])
    return np.concatenate(runs)


def take_rows(source: Source, rows: Rows, executor: Executor) -> Matrix:
    """Read rows that `draw_rows` gave, a run at a time."""
    if source.in_memory or source.scans:
        return source.take(rows)
    # Sources and targets are drawn apart, so there may be twice as many runs.
    gaps = np.diff(rows)
    widest = np.sort(np.argsort(gaps, kind="stable")[-2 * _RUNS :])
    runs = np.split(rows, widest[gaps[widest] > 1] + 1)
    # A sample of all cells is one run, which a worker may not be able to hold.
    sizes = source.row_bytes()
    runs = [run[part.rows] for run in runs for part in row_blocks(len(run), sizes[run], executor)]
    parts = executor.map(partial(_take, source), runs, label="Reading a sample")
    if source.is_sparse or not len(rows):
        return stack_rows(list(parts) or [source.take(rows)])
    first = next(parts)
    values, start = np.empty((len(rows), first.shape[1]), first.dtype), 0
    for part in chain([first], parts):
        values[start : start + len(part)] = part
        start += len(part)
    return values


def _take(source: Source, rows: Rows) -> Matrix:
    # A lazy source reaches a worker as another class, which its bound method would not fit.
    return source.take(rows)
