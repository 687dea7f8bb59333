"""Scratch copies of a source, laid out for the way in which they will be read."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import repeat
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ..compute import Block
from .context import Context
from .pieces import Regrouped, SideBySide, Stacked
from .row_files import write_row_files
from .scratch import Scratch
from .sources import ColumnMajor, MemorySource, Rows, Source, stack_rows

_WHAT = "A working copy of the data"


def cache(
    source: Source, ctx: Context, *, access: Literal["blocks", "scattered", "columns"] = "blocks"
) -> Source:
    """Copy a source to scratch in one pass and bounded memory.

    `"blocks"` serves many passes over all rows, and `"scattered"` reads of a few rows anywhere.
    `"columns"` returns the transpose, whose rows are the columns of `source`.
    """
    if access == "scattered":
        ctx.scratch.require(copy_bytes(source), _WHAT)
        if ctx.scratch.location is not None:
            return write_row_files(source, ctx.executor, ctx.scratch.location)
        parts = ctx.threads.map(source.read, source.blocks(ctx.executor), label="Copying rows")
        return MemorySource(stack_rows(list(parts)))
    blocks = source.blocks(ctx.executor) or [Block(0, 0)]
    if access == "blocks":
        pieces, sizes = zip(*_copy(source, ctx, blocks, "Copying rows"), strict=True)
        return Stacked(list(pieces), np.concatenate(sizes))
    strips, widths = [], np.zeros(source.shape[1], dtype=np.int64)
    for strip, strip_sizes in _copy(source, ctx, blocks, "Transposing", transposed=True):
        strips.append(strip)
        widths += strip_sizes
    return SideBySide(strips, widths)


def cache_in_order(source: Source, ctx: Context, order: NDArray[Any]) -> Regrouped:
    """Copy a source so that rows close in `order` lie together. Rows keep their numbers."""
    blocks = source.blocks(ctx.executor)
    orders = (np.argsort(order[block.rows], kind="stable") for block in blocks)
    pieces, sizes = [], np.empty(len(order), np.int32)
    places = np.empty(len(order), sparse.get_index_dtype(maxval=len(order)))
    copies = _copy(source, ctx, blocks, "Grouping cells", orders)
    for block, (piece, own_sizes) in zip(blocks, copies, strict=True):
        own = np.argsort(order[block.rows], kind="stable")
        places[block.start + own], sizes[block.start + own] = (
            np.arange(block.start, block.stop),
            own_sizes,
        )
        pieces.append(piece)
    return Regrouped(pieces, np.array([block.start for block in blocks]), places, sizes)


def by_rows(source: Source, ctx: Context) -> Source:
    """Return a source whose rows are cheap to read: a copy only if it is stored by column."""
    if isinstance(source, ColumnMajor):
        return cache(source.by_column, ctx, access="columns")
    return source.for_passes(ctx)


def copy_bytes(source: Source) -> int:
    """Return at most the size of a copy. `row_bytes` is what is read, before genes are picked."""
    widest = (8 if source.is_sparse else 4) * (source.shape[1] + 1)
    return int(np.minimum(source.row_bytes(), widest).sum())


def _copy(
    source: Source,
    ctx: Context,
    blocks: list[Block],
    label: str,
    orders: Iterable[Rows | None] = repeat(None),
    *,
    transposed: bool = False,
) -> Iterator[tuple[Source, NDArray[np.int64]]]:
    ctx.scratch.require(copy_bytes(source), _WHAT)
    task = partial(_keep, source, ctx.scratch, transposed)
    return ctx.executor.map(task, zip(blocks, orders, strict=False), label=label, total=len(blocks))


def _keep(
    source: Source, scratch: Scratch, transposed: bool, item: tuple[Block, Rows | None]
) -> tuple[Source, NDArray[np.int64]]:
    block, order = item
    values = source.read(block) if order is None else source.read(block)[order]
    piece = MemorySource(values.T if transposed else values)
    return scratch.put_rows(piece.matrix), piece.row_bytes()
