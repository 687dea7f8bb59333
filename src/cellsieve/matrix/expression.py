"""Expression values, normalised as they are read."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ..compute import Block, even_blocks
from ..stats import narrowed
from .sources import Matrix, Rows, Source

COUNTS_PER_CELL = 10_000
# Few enough to stay in the processor's cache through the steps of normalising.
_STRIP_ENTRIES = 1 << 18


@dataclass(frozen=True, eq=False)
class Expression(Source):
    """Chosen cells and genes of a matrix, as float32 blocks that the reader may write to.

    Cells are normalised on all their genes before `columns` are picked.
    """

    stored: Source
    #: Whether the stored values are counts, scaled to 10,000 a cell and logged on reading.
    normalize: bool
    #: Whether some value is negative, as in scaled data or residuals.
    signed: bool = False
    rows: Rows | None = None
    columns: Rows | None = None
    #: The stored columns that are genes, if others are not. Only these make a cell's total.
    genes: Rows | None = None

    def __getstate__(self) -> dict[str, Any]:
        """Rising rows travel as their steps, mostly of a byte each."""
        steps = None if self.rows is None else np.diff(self.rows, prepend=0)
        return vars(self) | {"rows": None if steps is None else narrowed(steps)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        rows = None if state["rows"] is None else np.cumsum(state["rows"], dtype=np.intp)
        vars(self).update(state, rows=rows)

    @property
    def shape(self) -> tuple[int, int]:
        n_rows, n_columns = self.stored.shape
        return (
            n_rows if self.rows is None else len(self.rows),
            n_columns if self.columns is None else len(self.columns),
        )

    @property
    def is_sparse(self) -> bool:
        return self.stored.is_sparse

    @property
    def in_memory(self) -> bool:
        return self.stored.in_memory

    def select(self, *, rows: Any = None, columns: Any = None) -> "Expression":
        """Narrow to some of these rows (a mask, or rising indices) and columns (any order)."""
        return replace(self, rows=_narrow(self.rows, rows), columns=_narrow(self.columns, columns))

    def row_bytes(self) -> NDArray[np.int64]:
        sizes = self.stored.row_bytes()
        return sizes if self.rows is None else sizes[self.rows]

    def read(self, block: Block) -> Matrix:
        # From memory, taking rows copies them once, and reading and converting them twice.
        if self.rows is None and not self.in_memory:
            return self.prepare(self.stored.read(block).astype(np.float32))
        return self.take(np.arange(block.start, block.stop))

    def take(self, rows: Rows) -> Matrix:
        taken = self.stored.take(rows if self.rows is None else self.rows[rows])
        return self.prepare(taken.astype(np.float32, copy=False))

    def prepare(self, values: Matrix) -> Matrix:
        """Turn a float32 copy of stored rows into what `read` gives."""
        if self.normalize and self.genes is not None:
            # Antibodies may be centred already, beside genes that are counts.
            entries = values.data if self.is_sparse else values
            np.maximum(entries, 0, out=entries)
            log_normalize(values, self.only_genes(values).sum(axis=1, dtype=np.float64))
        elif self.normalize:
            log_normalize(values)
        return values if self.columns is None else values[:, self.columns]

    def only_genes(self, values: Matrix) -> Matrix:
        """Drop antibodies, guides and other features from stored rows."""
        return values if self.genes is None else values[:, self.genes]


def _narrow(current: Rows | None, wanted: Any) -> Rows | None:
    if wanted is None:
        return current
    chosen: Rows = np.asarray(wanted)
    if chosen.dtype == bool:
        if chosen.all():
            return current
        chosen = np.flatnonzero(chosen)
    return chosen if current is None else current[chosen]


def log_normalize(counts: Matrix, totals: NDArray[Any] | None = None) -> None:
    """Scale float rows to 10,000 counts and take log1p, in place. An empty cell stays zero.

    `totals` are the cells' counts over all genes, where `counts` hold other columns than those.
    """
    n_rows = counts.shape[0]
    for strip in even_blocks(n_rows, max(1, _STRIP_ENTRIES * n_rows // max(1, counts.size))):
        if sparse.issparse(counts):
            starts = counts.indptr[strip.start : strip.stop + 1]
            entries, lengths = counts.data[starts[0] : starts[-1]], np.diff(starts)
            # Summed pairwise, so single precision is enough, at a fifth of the time.
            sums = (
                np.add.reduceat(entries, starts[:-1][lengths > 0] - starts[0])
                if totals is None
                else totals[strip.rows][lengths > 0]
            )
            entries *= np.repeat(_factors(sums, counts.dtype), lengths[lengths > 0])
        else:
            entries = counts[strip.rows]
            sums = entries.sum(axis=1, dtype=np.float64) if totals is None else totals[strip.rows]
            entries *= _factors(sums, counts.dtype)[:, None]
        # Within 1e-7 of log1p, which NumPy vectorises on few processors.
        entries += 1
        np.log(entries, out=entries)


def _factors(totals: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    return (COUNTS_PER_CELL / np.where(totals > 0, totals, 1)).astype(dtype)
