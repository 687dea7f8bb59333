"""`X − K·X` as a source, with or without a pseudocount."""

from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ..compute import Block, Executor, even_blocks
from ..matrix import Matrix, MemorySource, Rows, Source, dense
from .operators.base import ComputedRows, rows_of

_STRIP_BYTES = 2 << 20


@dataclass(frozen=True, eq=False)
class Residuals(ComputedRows):
    """`values − means` in the rows `filtered` (None for all), and NaN in the others."""

    values: Source
    means: ComputedRows
    filtered: Rows | None
    n_cells: int

    @classmethod
    def of(cls, values: Source, means: ComputedRows, source: NDArray[np.bool_]) -> Self:
        """Make it for the cells in the mask `source`."""
        return cls(values, means, None if source.all() else np.flatnonzero(source), len(source))

    def row_bytes(self) -> NDArray[np.int64]:
        # A row is read whole before genes are picked, so that may be the larger.
        return np.maximum(super().row_bytes(), int(self.values.row_bytes().mean()))

    @property
    def shape(self) -> tuple[int, int]:
        return self.n_cells, self.values.shape[1]

    def take(self, rows: Rows) -> Matrix:
        if self.filtered is None:
            return self._of_sources(rows)
        places = np.searchsorted(self.filtered, rows).clip(max=len(self.filtered) - 1)
        is_source = self.filtered[places] == rows
        if is_source.all():
            return self._of_sources(places)
        block = np.full((len(rows), self.shape[1]), np.nan, np.float32)
        block[is_source] = self._of_sources(places[is_source])
        return block

    def _of_sources(self, rows: Rows) -> Matrix:
        if not len(rows):
            return self.read(Block(0, 0))
        return _minus(rows_of(self.values, rows), self.means.take(rows))


def _minus(values: Matrix, means: Any) -> Any:
    """Return `values − means`, in the memory of `means`."""
    # Strips stay in the processor's cache, and spare a second dense block.
    rows = MemorySource(values)
    for strip in even_blocks(len(means), max(1, _STRIP_BYTES // means[0].nbytes)):
        np.subtract(dense(rows.read(strip)), means[strip.rows], out=means[strip.rows])
    return means


def pseudocount_of(residuals: Source, blocks: list[Block], executor: Executor) -> float:
    """Return the constant that makes the smallest value zero."""
    task = partial(_least, residuals)
    minima = executor.map(task, blocks, label="Finding the least")
    return -float(np.fmin.reduce(list(minima)))


def _least(values: Source, block: Block) -> float:
    return float(np.fmin.reduce(values.read(block), axis=None))


@dataclass(frozen=True, eq=False)
class Shifted(ComputedRows):
    """Dense `values` plus a `constant`."""

    values: Source
    constant: float

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape

    def row_bytes(self) -> NDArray[np.int64]:
        return self.values.row_bytes()

    def take(self, rows: Rows) -> Matrix:
        return rows_of(self.values, rows) + np.float32(self.constant)
