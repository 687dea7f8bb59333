"""A few genes' values in every cell, from one pass over the matrix."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...compute import Block, Executor
from ...matrix import ColumnMajor, Normalize, Source, ValueRange, by_rows, dense, log_normalize
from ...store import Cells, MatrixRef, temporary_context


@contextmanager
def readable(cells: Cells, matrix: MatrixRef, executor: Executor) -> Iterator[Source]:
    """Give a matrix in a form whose rows are cheap to read."""
    if isinstance(stored := matrix.stored(cells), ColumnMajor):
        with temporary_context(cells, executor) as ctx:
            yield by_rows(stored, ctx)
    else:
        yield stored


def read_genes(
    stored: Source, columns: Any, normalize: Normalize, executor: Executor
) -> tuple[NDArray[np.float32], bool]:
    """Return genes × cells, and whether they were normalised.

    Unlike the methods, a figure refuses no values: NaN is shown as missing, and whatever is not
    plainly counts is shown as stored.
    """
    blocks = stored.blocks(executor)
    values = np.empty((len(columns), stored.shape[0]), dtype=np.float32)
    totals, found = np.empty(stored.shape[0]), ValueRange()
    parts = executor.map(partial(_read, stored, columns), blocks, label="Reading genes")
    for block, (picked, sums, own) in zip(blocks, parts, strict=True):
        values[:, block.rows], totals[block.rows] = picked.T, sums
        found |= own
    if not found.are_counts(normalize):
        return values, False
    log_normalize(values.T, totals)
    return values, True


def _read(stored: Source, columns: Any, block: Block) -> tuple[Any, Any, ValueRange]:
    matrix = stored.read(block)
    sums = matrix.sum(axis=1, dtype=np.float64)
    return dense(matrix[:, columns]), sums, ValueRange.of(matrix, skip_nan=True)
