"""The first pass over a matrix: are its values sound, and are they counts?"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add, or_
from typing import Any, Protocol, TypeAlias

import numpy as np

from ..compute import Block, row_blocks
from .checksums import Crc, checksums
from .context import Context
from .depth import Depths
from .expression import Expression
from .sources import Matrix, Rows, stack_rows
from .value_range import Normalize, ValueRange

_Task: TypeAlias = Callable[[Matrix], Any]
_N_RUNS, _RUN_CELLS = 4, 100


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
class Survey:
    """What some rows hold."""

    values: ValueRange
    #: The rows with NaN or infinite values.
    broken_rows: Rows
    checksums: list[Crc]
    depths: Depths | None


def survey_values(
    values: Expression,
    ctx: Context,
    normalize: Normalize,
    *,
    with_checksums: bool = False,
    with_depths: bool = False,
    tally: Tally | None = None,
) -> Survey:
    """Survey the stored values of the chosen rows in one pass."""
    task = partial(_survey, values, normalize, with_checksums, with_depths)
    row_bytes = values.row_bytes() + (tally.row_bytes if tally else 0)
    blocks = row_blocks(values.shape[0], row_bytes, ctx.executor)
    items = ((block, tally.task(block) if tally else None) for block in blocks)
    surveys = []
    for found, part in ctx.executor.map(task, items, label="Checking values", total=len(blocks)):
        surveys.append(found)
        if tally and part is not None:
            tally.add(part)
    whole = reduce(or_, (each.values for each in surveys))
    is_alike = all(
        each.values.are_counts(normalize) == whole.are_counts(normalize) for each in surveys
    )
    if tally:
        tally.is_complete = is_alike
    depths = [each.depths for each in surveys if each.depths is not None]
    return Survey(
        whole,
        np.concatenate([each.broken_rows for each in surveys]),
        [reduce(add, parts) for parts in zip(*(each.checksums for each in surveys), strict=True)],
        Depths.stack(depths) if depths else None,
    )


def _survey(
    values: Expression,
    normalize: Normalize,
    with_checksum: bool,
    with_depths: bool,
    item: tuple[Block, _Task | None],
) -> tuple[Survey, Any]:
    block, task = item
    stored = values.stored
    matrix = stored.read(block) if values.rows is None else stored.take(values.rows[block.rows])
    found = ValueRange.of(matrix)
    broken = np.empty(0, dtype=np.intp)
    limit = float(np.finfo(np.float32).max)
    if not -limit <= found.lowest <= found.highest <= limit:
        entries = matrix.data if stored.is_sparse else matrix
        where = np.nonzero(~(np.abs(entries, dtype=np.float64) <= limit))[0]
        if stored.is_sparse:
            where = np.searchsorted(matrix.indptr, where, side="right") - 1
        broken = np.unique(where) + block.start
    genes = values.only_genes(matrix)
    found = found if genes is matrix else ValueRange.of(genes)
    depths = Depths.of(genes, found, normalize) if with_depths and not len(broken) else None
    survey = Survey(found, broken, checksums(matrix) if with_checksum else [], depths)
    if task is None or len(broken):
        return survey, None
    reading = replace(values, normalize=found.are_counts(normalize), columns=None)
    return survey, task(reading.prepare(matrix.astype(np.float32)))


def sample_genes(values: Expression) -> Matrix:
    """Read the genes of a few runs of the chosen cells, the same however the rows are cut."""
    parts = np.array_split(np.arange(values.shape[0]), min(_N_RUNS, values.shape[0]))
    return values.only_genes(stack_rows([values.take(part[:_RUN_CELLS]) for part in parts]))
