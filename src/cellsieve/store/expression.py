"""Checked expression values, normalised as they are read."""

import zlib
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ..compute import Block, Executor
from ..errors import InputError, check_choice, count, listing
from .cells import Cells, matrix_name
from .scratch import Scratch, transpose
from .sources import ColumnMajor, Matrix, Rows, Source

Normalize: TypeAlias = bool | Literal["auto"]

COUNTS_PER_CELL = 10_000
# log2 of a million is 20, so no logged unit in use comes near this.
_LARGEST_LOG = 25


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
        if self.rows is None:
            return self._prepare(self.stored.read(block).astype(np.float32))
        return self.take(np.arange(block.start, block.stop))

    def take(self, rows: Rows) -> Matrix:
        taken = self.stored.take(rows if self.rows is None else self.rows[rows])
        return self._prepare(taken.astype(np.float32, copy=False))

    def _prepare(self, values: Matrix) -> Matrix:
        if self.is_sparse:
            values.sum_duplicates()
        if self.normalize:
            log_normalize(values)
        return values if self.columns is None else values[:, self.columns]


def _narrow(current: Rows | None, wanted: Any) -> Rows | None:
    if wanted is None:
        return current
    chosen: Rows = np.asarray(wanted)
    if chosen.dtype == bool:
        if chosen.all():
            return current
        chosen = np.flatnonzero(chosen)
    return chosen if current is None else current[chosen]


def log_normalize(counts: Matrix) -> None:
    """Scale float rows to 10,000 counts and take log1p, in place. An empty cell stays zero."""
    if sparse.issparse(counts):
        lengths = np.diff(counts.indptr)
        totals = np.zeros(len(lengths))
        starts = counts.indptr[:-1][lengths > 0]
        totals[lengths > 0] = np.add.reduceat(counts.data, starts, dtype=np.float64)
    else:
        totals = counts.sum(axis=1, dtype=np.float64)
    factors = (COUNTS_PER_CELL / np.where(totals > 0, totals, 1)).astype(counts.dtype)
    if sparse.issparse(counts):
        entries, factors = counts.data, np.repeat(factors, lengths)
    else:
        entries, factors = counts, factors[:, None]
    entries *= factors
    # Within 1e-7 of log1p, which NumPy vectorises on few processors.
    entries += 1
    np.log(entries, out=entries)


@dataclass(frozen=True)
class _Survey:
    """What one block holds."""

    lowest: float
    highest: float
    whole: bool
    broken_rows: Rows
    checksum: int


def load_expression(
    cells: Cells,
    executor: Executor,
    scratch: Scratch,
    *,
    layer: str | None = None,
    obsm: str | None = None,
    normalize: Normalize = "auto",
    rows: Any = None,
    leave_out: str = "mask_obs=",
) -> Expression:
    """Check `X`, a layer or an `obsm` in one pass, and settle whether to normalise it.

    Only the cells in `rows` (a mask or rising indices) are checked and kept. `leave_out` is the
    option that the message about NaN points to.
    """
    check_choice("normalize", normalize, ("auto", True, False))
    name = matrix_name(layer, obsm)
    stored = cells.matrix(layer=layer, obsm=obsm)
    if isinstance(stored, ColumnMajor):
        stored = transpose(stored.by_column, executor, scratch)
    values = Expression(stored, normalize=False).select(rows=rows)
    if 0 in values.shape:
        n_cells, n_genes = values.shape
        raise InputError(f"{name} has {n_cells:,} cells and {n_genes:,} genes: nothing to work on.")

    survey = partial(_survey, values, cells.location is not None)
    surveys = list(executor.map(survey, values.blocks(executor), label="Checking values"))
    cells.remember(name, [each.checksum for each in surveys])
    if len(broken := np.concatenate([each.broken_rows for each in surveys])):
        names = cells.obs_names[broken if values.rows is None else values.rows[broken]]
        raise InputError(
            f"{name} has NaN or infinite values in {count(len(names), 'cell')} "
            f"({listing(names[:3])}{', …' if len(names) > 3 else ''}). "
            f"Repair them, or leave those cells out with {leave_out}."
        )
    lowest = min(each.lowest for each in surveys)
    highest = max(each.highest for each in surveys)
    whole = all(each.whole for each in surveys)
    are_counts = obsm is None and _are_counts(name, normalize, lowest, highest, whole)
    return replace(values, normalize=are_counts, signed=lowest < 0)


def _are_counts(
    name: str, normalize: Normalize, lowest: float, highest: float, whole: bool
) -> bool:
    if normalize is True and lowest < 0:
        raise InputError(
            f"normalize=True needs counts, but {name} has negative values (down to {lowest:.3g}), "
            "so it is already scaled or filtered. Pass normalize=False, or a layer of counts."
        )
    if normalize != "auto":
        return normalize
    if lowest >= 0 and not whole and highest > _LARGEST_LOG:
        raise InputError(
            f"{name} has fractions up to {highest:,.1f}: not counts, and too large to be logs "
            "(corrected counts or TPM?). Pass normalize=True to log-normalise them, or "
            "normalize=False to use them as stored."
        )
    return lowest >= 0 and whole


def _survey(values: Expression, with_checksum: bool, block: Block) -> _Survey:
    stored = values.stored
    matrix = stored.read(block) if values.rows is None else stored.take(values.rows[block.rows])
    parts = (matrix.data, matrix.indices, matrix.indptr) if stored.is_sparse else (matrix,)
    entries = parts[0]
    lowest, highest = float(entries.min(initial=0)), float(entries.max(initial=0))

    broken = np.empty(0, dtype=np.intp)
    limit = float(np.finfo(np.float32).max)
    if not -limit <= lowest <= highest <= limit:
        where = np.nonzero(~(np.abs(entries, dtype=np.float64) <= limit))[0]
        if stored.is_sparse:
            where = np.searchsorted(matrix.indptr, where, side="right") - 1
        broken = np.unique(where) + block.start

    checksum = 0
    for part in parts if with_checksum else ():
        checksum = zlib.crc32(np.ascontiguousarray(part).data, checksum)
    whole = entries.dtype.kind != "f" or bool((entries == np.rint(entries)).all())
    return _Survey(lowest, highest, whole, broken, checksum)
