"""The values y of some cells, in row blocks, and the passes that the model makes over them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress, pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ..compute import Block, Executor, Threads, row_blocks
from ..matrix import (
    Context,
    Matrix,
    MemorySource,
    Rows,
    Source,
    Stacked,
    cache,
    held,
    map_rows,
    sum_blocks,
    sums_by_terms,
    times,
    transposed_times,
)
from ..stats import Codes, Floats
from .within import Narrow

_LABEL = "Learning states"
# Each block of each pass ends in a sum of genes × columns, which a small block would not pay for.
_SMALLEST_BLOCK_BYTES = 32 * 2**20


@dataclass(frozen=True, eq=False)
class Values:
    """Cells × genes. The sources have the same rows, which are the cells in this `order`."""

    source: Source
    for_products: Source
    ctx: Context
    order: Any = ...

    @classmethod
    def streamed(cls, source: Source, ctx: Context) -> Self:
        """Read the source anew in each pass."""
        return cls(source, source, replace(ctx, device="cpu"))

    @classmethod
    def kept(cls, source: Source, sets: Sequence[Rows], ctx: Context) -> Self:
        """Copy these sets of rising rows for many passes: to memory if they fit, or to scratch."""
        ctx, rows = replace(ctx, device="cpu"), np.concatenate(sets)
        probe = source.take(sets[0][:100])
        is_mostly_zero = not source.is_sparse and 2 * np.count_nonzero(probe) < probe.size
        order, part = _ranks(rows), None if source.in_memory else source.part(np.sort(rows))
        taken = (source, rows) if part is None else (part, order)
        chosen = _Chosen(*taken, np.cumsum([0, *map(len, sets)]), is_mostly_zero)
        is_local = isinstance(ctx.executor, Threads)
        if is_local and chosen.row_bytes().sum() <= ctx.executor.task_bytes // 4:
            ctx = replace(ctx, scratch=replace(ctx.scratch, location=None))
        copy = cache(chosen, ctx)
        assert isinstance(copy, Stacked)
        # The rows were checked when they were copied.
        pieces = [_Whole(p.matrix) if isinstance(p, MemorySource) else p for p in copy.pieces]
        copy = tiles = _Pieces(pieces, copy.row_bytes())
        if (found := held(copy, ctx)) is not copy:
            pieces = [_Whole(found.read(b)) for b in copy.blocks(ctx.executor)]
            tiles = _Pieces(pieces, copy.row_bytes())
        return cls(copy, tiles, ctx, ... if len(sets) == 1 else order)

    def of_sets(self, cells: Rows) -> Self:
        """Give the values of these cells, who are some of the sets that were `kept`. No copy."""
        assert isinstance(self.source, _Pieces)
        assert isinstance(self.for_products, _Pieces)
        is_taken = np.isin(self.order, cells)
        taken, sizes = is_taken[self.source.starts[:-1]], self.source.row_bytes()[is_taken]
        source, tiles = (
            _Pieces(list(compress(each.pieces, taken)), sizes)
            for each in (self.source, self.for_products)
        )
        return replace(self, source=source, for_products=tiles, order=_ranks(self.order[is_taken]))

    def times(self, weights: Any) -> Narrow:
        """Give y·weights."""
        return self._stack(_times, _LABEL, np.asarray(weights, np.float32))

    def times_own(self, weights: Narrow, fold: Codes) -> Narrow:
        """Give cells × states, for genes × states × folds of weights, from each cell's own fold."""
        folds = self._by_cell(fold.astype(np.min_scalar_type(fold.max()))[:, None])
        return self._stack(_times_own, "Scoring", np.asarray(weights, np.float32), folds)

    def transposed_times(self, contrasts: Narrow) -> Narrow:
        """Give yᵀ·contrasts."""
        return self._sum(_transposed_times, self._by_cell(contrasts))

    def scatter_times(self, weights: Narrow, terms: sparse.csr_array, fitted: Narrow) -> Narrow:
        """Give yᵀ·(y·weights − terms·fitted)."""
        return self._sum(_scatter_times, weights, self._by_cell(terms), fitted)

    def moments(self, terms: sparse.csr_array, *, with_squares: bool) -> tuple[Floats, Floats]:
        """Give termsᵀ·y; and genes × the sum of squares and the number of cells, if asked for."""
        blocks, n_genes = self.source.blocks(self.ctx.executor), self.source.shape[1]
        sums, squares = np.zeros((terms.shape[1], n_genes)), np.zeros((n_genes * with_squares, 2))
        by_cell = self._by_cell(terms)
        task = partial(_moments, self.source, with_squares)
        items = ((block, by_cell.read(block)) for block in blocks)
        for at, own, more in self.ctx.executor.map(task, items, label=_LABEL, total=len(blocks)):
            sums[at] += own
            squares += more
        return sums, squares

    def _by_cell(self, x: Matrix) -> Source:
        return MemorySource(x if self.order is ... else x[self.order])

    def _stack(self, function: Any, label: str, *shared: Any) -> Narrow:
        width = shared[0].shape[1]
        found = map_rows(self.for_products, function, self.ctx, *shared, width=width, label=label)
        if self.order is not ...:
            found[self.order] = found.copy()
        return found

    def _sum(self, function: Any, *shared: Any) -> Narrow:
        total = sum_blocks(self.for_products, function, self.ctx, *shared, label=_LABEL)[0]
        return total.astype(np.float32)


@dataclass(frozen=True, eq=False)
class _Chosen(Source):
    """Some rows of a source, sparse if most of their values are zero. No block spans a `cut`."""

    whole: Source
    rows: Rows
    cuts: Rows
    makes_sparse: bool

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), self.whole.shape[1]

    @property
    def is_sparse(self) -> bool:
        return self.makes_sparse or self.whole.is_sparse

    def row_bytes(self) -> NDArray[np.int64]:
        return self.whole.row_bytes()[self.rows]

    def blocks(self, executor: Executor) -> list[Block]:
        sizes = self.row_bytes()
        return [
            Block(start + block.start, start + block.stop)
            for start, stop in pairwise(self.cuts.tolist())
            for block in row_blocks(
                stop - start, sizes[start:stop], executor, _SMALLEST_BLOCK_BYTES
            )
        ]

    def read(self, block: Block) -> Matrix:
        values = self.whole.take(self.rows[block.rows]).astype(np.float32, copy=False)
        return sparse.csr_array(values) if self.makes_sparse else values


class _Pieces(Stacked):
    """Each piece is a block."""

    def blocks(self, executor: Executor) -> list[Block]:
        return [Block(*ends) for ends in pairwise(self.starts)]


@dataclass(frozen=True, eq=False)
class _Whole(Source):
    """A piece in memory, which is read whole. As tiles it serves only the products."""

    block: Any

    @property
    def shape(self) -> tuple[int, int]:
        return self.block.shape[0], self.block.shape[1]

    @property
    def is_sparse(self) -> bool:
        return not isinstance(self.block, np.ndarray)

    def read(self, block: Block) -> Matrix:
        return self.block


def held_out(scores: Narrow, fold: Codes) -> Narrow:
    """Pick from cells × columns × folds each cell's own fold."""
    if scores.shape[2] == 1:
        return scores[:, :, 0]
    return scores[np.arange(len(fold)), :, fold]


def _ranks(rows: Rows) -> Rows:
    return np.searchsorted(np.sort(rows), rows)


def _times(block: Matrix, weights: Any) -> tuple[Any]:
    return (times(block, weights),)


def _times_own(block: Matrix, weights: Any, fold: Any) -> tuple[Any]:
    found = times(block, weights.reshape(len(weights), -1)).reshape(-1, *weights.shape[1:])
    return (held_out(found, fold[:, 0]),)


def _transposed_times(block: Matrix, contrasts: Any) -> tuple[Any]:
    return (transposed_times(block, contrasts),)


def _scatter_times(block: Matrix, weights: Any, terms: Any, fitted: Any) -> tuple[Any]:
    return (transposed_times(block, times(block, weights) - terms @ fitted),)


def _moments(y: Source, with_squares: bool, item: tuple[Block, Any]) -> tuple[Any, Any, Any]:
    return sums_by_terms(y.read(item[0]), item[1], with_squares=with_squares)
