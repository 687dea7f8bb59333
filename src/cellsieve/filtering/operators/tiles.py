"""`K` for weights that fall with distance, computed exactly, in time quadratic in the cells."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ...compute import (
    Block,
    Device,
    Executor,
    array_module,
    check_cancelled,
    even_blocks,
    to_device,
    to_host,
)
from ...gpu import near_rows
from ...kernels import Decay, Metric
from ...matrix import Context, Matrix, MemorySource, Rows, Source, cache, copy_bytes, held
from .base import (
    ComputedRows,
    KernelOperator,
    Narrow,
    RowArrays,
    dense_block_rows,
    dense_blocks,
)
from .gpu_tiles import gpu_means
from .matrices import select
from .tile_loop import PRODUCT_ROWS, Targets, tile_weights

# Making a weight takes as long as this many multiply-adds of a dense product.
_OPERATIONS_PER_WEIGHT = 100
# The same for one stored value of a sparse product.
_OPERATIONS_PER_ENTRY = 2
# Below this, a dense product ends before numba has been imported.
_MIN_COMPILED_OPERATIONS = 2e10
_ROWS_FOR_DENSITY = 256
# Within this many length scales of the centre, single precision gives weights to five digits.
_NEAR = 8


@dataclass(frozen=True, eq=False)
class TileOperator(KernelOperator):
    """The places of the `sources` and `targets`, and the rule that weights them."""

    sources: NDArray[Any]
    targets: NDArray[Any]
    #: For each source, the target that it must leave out, or −1.
    own: NDArray[np.intp]
    length_scale: float
    metric: Metric
    #: Whether a GPU must keep to single precision.
    exact: bool

    @classmethod
    def of(
        cls, decay: Decay, source: NDArray[np.bool_], target: NDArray[np.bool_], *, exact: bool
    ) -> Self:
        """Make it for the cells in two masks."""
        # A lone target, as in a level of one cell, has no other to turn to.
        leaves_out = decay.ignore_self and target.sum() > 1
        own = np.where(target & leaves_out, np.cumsum(target) - 1, -1)[source]
        sides = select(decay.points, source), select(decay.points, target)
        return cls(*sides, own, decay.length_scale, decay.metric, exact)

    @property
    def form(self) -> str:
        return "tiles"

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.sources), len(self.targets)

    @cached_property
    def center(self) -> NDArray[np.float64]:
        """The origin of all arithmetic, near which a product of places loses no digits."""
        return np.asarray(np.median(self.sources, axis=0), np.float64)

    def scaled(self, points: NDArray[Any]) -> NDArray[np.float64]:
        """Return places in length scales from the centre."""
        return np.asarray((points - self.center) / self.length_scale)

    def of_rows(self, rows: Any) -> Self:
        """Return some rows of `K`."""
        return replace(self, sources=self.sources[rows], own=self.own[rows])

    def streamed(self, values: Source, ctx: Context) -> Targets:
        """Put the targets' places beside their values, where workers can read them."""
        points = ctx.scratch.put(self.targets)
        rule = self.center, self.length_scale, self.metric
        stays_sparse = ctx.device == "cpu" and self._operations_a_pair(values) < values.shape[1]
        return Targets(points, values, *rule, ctx.device, self._dtype() if stays_sparse else None)

    def bind(self, targets: Source, ctx: Context, *, copy: bool = True) -> ComputedRows:
        readable = cache(targets, ctx) if copy and not targets.in_memory else targets
        streamed = self.streamed(readable, ctx)
        if ctx.device == "gpu":
            near = near_rows(self.scaled(self.sources), self.scaled(self.targets))
            sources = self.sources, self.own, near
            columns = len(dense_blocks(targets, ctx.executor, size=2)[0])
            return gpu_means(sources, streamed, columns, ctx, exact=self.exact)
        if streamed.sparse_dtype is None:
            blocks = dense_blocks(targets, ctx.executor)
        else:
            # Otherwise each block of sources cuts the same tiles again.
            streamed = replace(streamed, values=held(readable, ctx) if copy else readable)
            blocks = streamed.values.blocks(ctx.executor)
        return _TileMeans(RowArrays(ctx.scratch, self.sources, self.own), streamed, blocks)

    def times(self, narrow: Narrow, ctx: Context) -> Narrow:
        # An iteration needs the same matrix each time, which half precision would not give.
        return KernelOperator.times(replace(self, exact=True), narrow, ctx)

    def transposed_times(self, narrow: Narrow, ctx: Context) -> Narrow:
        # `tile_weights` has no Manhattan distance on a GPU.
        ctx = Context(ctx.executor, ctx.device if self.metric == "euclidean" else "cpu")
        sources = self.scaled(self.sources), self.own, self._log_totals(ctx), narrow
        blocks = even_blocks(len(self.targets), _tile_side(ctx))
        items = ((block.start, self.scaled(self.targets[block.rows])) for block in blocks)
        task = partial(_transposed_block, sources, self.metric, ctx.device)
        parts = ctx.executor.map(
            task, items, label="Averaging", total=len(blocks), device=ctx.device
        )
        return np.vstack(list(parts))

    def block_rows(self, n_rows: int, targets: Source, executor: Executor) -> int:
        # Every block reads all targets, so larger blocks mean fewer passes.
        return dense_block_rows(n_rows, targets, executor, size=4)

    def scratch_bytes(self, targets: Source, executor: Executor) -> int:
        return 0 if targets.in_memory else copy_bytes(targets)

    def operations(self, targets: Source) -> float:
        """Count the multiply-adds of `K·targets`."""
        a_pair = self._operations_a_pair(targets) + _OPERATIONS_PER_WEIGHT
        return a_pair * len(self.sources) * len(self.targets)

    def _operations_a_pair(self, values: Source) -> float:
        """Return the cost of a target's row for one source: dense, or sparse if that is less."""
        n_targets, n_genes = values.shape
        if (
            not values.is_sparse
            or len(self.sources) * n_targets * n_genes < _MIN_COMPILED_OPERATIONS
        ):
            return n_genes
        first = values.read(Block(0, min(n_targets, _ROWS_FOR_DENSITY)))
        return float(min(n_genes, _OPERATIONS_PER_ENTRY * first.nnz / first.shape[0]))

    def _dtype(self) -> Any:
        """Return the precision that the distances need."""
        sides = self.sources, self.targets
        farthest = max(np.linalg.norm(self.scaled(side), axis=1).max() for side in sides)
        return np.float32 if farthest <= _NEAR else np.float64

    def _log_totals(self, ctx: Context) -> NDArray[np.float64]:
        """Return what `tile_weights` takes as peaks to give rows that sum to one. It is kept."""
        if "_logs" not in self.__dict__:
            nothing = MemorySource(np.empty((len(self.targets), 0), np.float32))
            blocks = even_blocks(len(self.targets), _tile_side(ctx))
            task = partial(_logs_of_block, self.streamed(nothing, ctx), blocks)
            strips = even_blocks(len(self.sources), PRODUCT_ROWS)
            items = [(self.sources[strip.rows], self.own[strip.rows]) for strip in strips]
            parts = ctx.executor.map(task, items, label="Weighing", device=ctx.device)
            self.__dict__["_logs"] = np.hstack(list(parts))
        return np.asarray(self.__dict__["_logs"])


@dataclass(frozen=True, eq=False)
class _TileMeans(ComputedRows):
    sources: RowArrays
    targets: Targets
    target_blocks: list[Block]

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.sources), self.targets.values.shape[1]

    def take(self, rows: Rows) -> Matrix:
        points, own = self.sources.take(rows)
        return self.targets.means(points, own, self.target_blocks)[0]


def _logs_of_block(targets: Targets, blocks: list[Block], item: tuple[Any, Any]) -> Any:
    return targets.means(*item, blocks)[1]


def _tile_side(ctx: Context) -> int:
    return PRODUCT_ROWS if ctx.device == "cpu" else 4 * PRODUCT_ROWS


def _transposed_block(
    sources: tuple[Any, ...], metric: Metric, device: Device, item: tuple[int, Any]
) -> Any:
    points, own, logs, narrow = (to_device(each, device) for each in sources)
    start, targets = item[0], to_device(item[1], device)
    result = array_module(targets).zeros((len(targets), narrow.shape[1]), np.float32)
    for strip in even_blocks(len(points), PRODUCT_ROWS):
        check_cancelled()
        rows = strip.rows
        weights, _ = tile_weights(points[rows], targets, own[rows] - start, logs[rows], metric)
        result += weights.T @ narrow[rows]
    return to_host(result)
