"""`K·X` for weights that fall with distance, on a GPU."""

from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...compute import Block, Executor
from ...gpu import MAX_TILE_SIDE, Encoding, GpuTiles, gene_ranges, keops
from ...matrix import Context, Matrix, Rows, Source, dense
from .base import ComputedRows, RowArrays
from .tile_loop import Targets

# KeOps keeps a row of the output in registers.
_MAX_KEOPS_COLUMNS = 64
# A task holds its block as means, as residuals with NaN rows, and on its way to the result.
_COPIES_OF_A_BLOCK = 3


def gpu_block_rows(shape: tuple[int, int], executor: Executor) -> int:
    """Return as many rows as a tile takes: targets off the card travel once for each block."""
    fitting = executor.task_bytes // (4 * _COPIES_OF_A_BLOCK * shape[1])
    return min(MAX_TILE_SIDE, fitting, -(-shape[0] // executor.n_workers))


def gpu_means(
    sources: tuple[Any, Any, Any], targets: Targets, columns: int, ctx: Context, *, exact: bool
) -> ComputedRows:
    """Choose the kernel and the precision, once for the run. A tile has up to `columns` targets.

    `sources` are the places, the own targets, and which rows are `near_rows`.
    """
    values, executor, near = targets.values, ctx.executor, sources[2]
    rows, (n_targets, width) = RowArrays(ctx.scratch, *sources), values.shape
    is_narrow = width <= _MAX_KEOPS_COLUMNS and 16 * n_targets * width < executor.task_bytes
    if is_narrow and near.all() and keops.serves(len(near), n_targets, executor):
        return _KeopsMeans(rows, targets)
    ranges = executor.map(partial(_ranges, values), values.blocks(executor), label="Scaling genes")
    return _TileMeans(rows, targets, Encoding.choose(np.vstack(list(ranges)), exact=exact), columns)


def _ranges(values: Source, block: Block) -> NDArray[np.float32]:
    return gene_ranges(values.read(block))


class _GpuMeans(ComputedRows):
    def __init__(self, sources: RowArrays, targets: Targets, kernel: str, *, half: bool) -> None:
        self.device, self.facts = "gpu", {"gpu_kernel": kernel, "half_precision": half}
        self._sources, self._targets = sources, targets
        self._manhattan = targets.metric == "manhattan"

    @property
    def shape(self) -> tuple[int, int]:
        return len(self._sources), self._targets.values.shape[1]


class _TileMeans(_GpuMeans):
    """Lives on each worker for one pass, and with it the targets that it holds on the card."""

    def __init__(
        self, sources: RowArrays, targets: Targets, encoding: Encoding, columns: int
    ) -> None:
        super().__init__(sources, targets, "tiles", half=encoding.half)
        self._tiles = GpuTiles(
            targets.points,
            targets.values,
            encoding,
            center=targets.center,
            length_scale=targets.length_scale,
            manhattan=self._manhattan,
            max_columns=columns,
        )

    def take(self, rows: Rows) -> Matrix:
        return self._tiles.means(*self._sources.take(rows))


class _KeopsMeans(_GpuMeans):
    def __init__(self, sources: RowArrays, targets: Targets) -> None:
        super().__init__(sources, targets, "keops", half=False)

    def take(self, rows: Rows) -> Matrix:
        points, own, _ = self._sources.take(rows)
        sides = self._scaled(points), own, self._scaled(self._targets.points[:]), self._all_values
        return keops.weighted_means(*sides, manhattan=self._manhattan)

    @cached_property
    def _all_values(self) -> Any:
        values = self._targets.values
        return dense(values.read(Block(0, values.shape[0])))

    def _scaled(self, points: NDArray[Any]) -> Any:
        return (points - self._targets.center) / self._targets.length_scale
