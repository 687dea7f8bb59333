"""The first pass over a matrix: are its values sound, and are they counts?"""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, Protocol, TypeAlias

import numpy as np

from ..compute import Block, Executor, row_blocks
from ..errors import InputError, check_choice, count, listing
from .cells import Cells, matrix_name
from .expression import Expression
from .scratch import Scratch, transpose
from .sources import ColumnMajor, Matrix, Rows

Normalize: TypeAlias = bool | Literal["auto"]
_Task: TypeAlias = Callable[[Matrix], Any]

# log2 of a million is 20, so no logged unit in use comes near this.
_LARGEST_LOG = 25


class Tally(Protocol):
    """A sum over the rows that is made while they are checked, to spare a pass.

    Whether to normalise is known only at the end, so each block goes by its own values.
    """

    #: What a row adds to the memory of its task.
    row_bytes: int
    #: Set once the sum is whole, and only if every block judged right.
    is_complete: bool

    def task(self, block: Block) -> _Task:
        """Return what a worker does with this block's values."""

    def add(self, part: Any) -> None:
        """Take what a task returned."""


@dataclass(frozen=True)
class _Survey:
    """What one block holds."""

    lowest: float
    highest: float
    whole: bool
    broken_rows: Rows
    checksum: int
    #: Whether the block was normalised for a tally.
    normalized: bool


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
    tally: Tally | None = None,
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

    normalize = normalize if obsm is None else False
    survey = partial(_survey, values, normalize, cells.location is not None)
    row_bytes = values.row_bytes() + (tally.row_bytes if tally else 0)
    blocks = row_blocks(values.shape[0], row_bytes, executor)
    items = ((block, tally.task(block) if tally else None) for block in blocks)
    surveys = []
    for found, part in executor.map(survey, items, label="Checking values", total=len(blocks)):
        surveys.append(found)
        if tally and part is not None:
            tally.add(part)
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
    are_counts = _are_counts(name, normalize, lowest, highest, whole)
    if tally:
        tally.is_complete = all(each.normalized == are_counts for each in surveys)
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


def _survey(
    values: Expression, normalize: Normalize, with_checksum: bool, item: tuple[Block, _Task | None]
) -> tuple[_Survey, Any]:
    block, task = item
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
    normalized = lowest >= 0 and (whole if normalize == "auto" else bool(normalize))
    found = _Survey(lowest, highest, whole, broken, checksum, normalized)
    if task is None or len(broken):
        return found, None
    return found, task(Expression(stored, normalized).prepare(matrix.astype(np.float32)))
