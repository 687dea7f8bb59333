"""A few genes' values in every cell, from one pass over the matrix."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...compute import Block, Executor
from ...matrix import Normalize, Source, ValueRange, by_rows, dense, log_normalize
from ...store import Cells, LazyMatrix, temporary_context


@contextmanager
def readable(cells: Cells, stored: Source, executor: Executor) -> Iterator[Source]:
    """Give a matrix in a form whose rows are cheap to read."""
    if stored.scans or isinstance(stored, LazyMatrix):
        with temporary_context(cells, executor) as ctx:
            yield by_rows(stored, ctx)
    else:
        yield stored


def read_genes(
    stored: Source, columns: Any, normalize: Normalize, executor: Executor, genes: Any = None
) -> tuple[NDArray[np.float32], bool]:
    """Return genes × cells, and whether they were normalised.

    Unlike the methods, a figure refuses no values: NaN is shown as missing, and whatever is not
    plainly counts is shown as stored. `genes` are the columns that make a cell's total, if not all.
    """
    blocks = stored.blocks(executor)
    values = np.empty((len(columns), stored.shape[0]), dtype=np.float32)
    totals, found = np.empty(stored.shape[0]), ValueRange()
    parts = executor.map(partial(_read, stored, columns, genes), blocks, label="Reading genes")
    for block, (picked, sums, own) in zip(blocks, parts, strict=True):
        values[:, block.rows], totals[block.rows] = picked.T, sums
        found |= own
    if not found.are_counts(normalize):
        return values, False
    log_normalize(np.maximum(values, 0, out=values).T, totals)
    return values, True


def _read(stored: Source, columns: Any, genes: Any, block: Block) -> tuple[Any, Any, ValueRange]:
    matrix = stored.read(block)
    counted = matrix if genes is None else matrix[:, genes]
    sums = counted.sum(axis=1, dtype=np.float64)
    return dense(matrix[:, columns]), sums, ValueRange.of(counted, skip_nan=True)
