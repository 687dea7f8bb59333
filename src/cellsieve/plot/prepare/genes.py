"""A few genes' values in every cell, from one pass over the matrix."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...compute import Block, Executor
from ...store import Cells, Normalize, Source, dense, temporary_scratch, transpose
from ...store.expression import COUNTS_PER_CELL
from ...store.sources import ColumnMajor


@contextmanager
def by_rows(cells: Cells, stored: Source, executor: Executor) -> Iterator[Source]:
    """Give a matrix in a form whose rows are cheap to read."""
    if isinstance(stored, ColumnMajor):
        with temporary_scratch(cells, executor) as scratch:
            yield transpose(stored.by_column, executor, scratch)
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
    totals, are_counts = np.empty(stored.shape[0]), True
    parts = executor.map(partial(_read, stored, columns), blocks, label="Reading genes")
    for block, (picked, sums, whole) in zip(blocks, parts, strict=True):
        values[:, block.rows], totals[block.rows] = picked.T, sums
        are_counts &= whole
    if not (are_counts if normalize == "auto" else normalize):
        return values, False
    values *= COUNTS_PER_CELL / np.where(totals == 0, 1, totals)
    return np.log1p(values, out=values), True


def _read(stored: Source, columns: Any, block: Block) -> tuple[Any, Any, bool]:
    matrix = stored.read(block)
    entries = matrix.data if stored.is_sparse else matrix
    fractional = entries.dtype.kind == "f" and (entries > np.floor(entries)).any()
    whole = not (fractional or (entries < 0).any())
    return dense(matrix[:, columns]), matrix.sum(axis=1, dtype=np.float64), whole
