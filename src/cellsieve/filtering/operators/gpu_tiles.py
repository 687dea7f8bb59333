"""`K·X` for weights that fall with distance, on a GPU."""

from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...compute import Block
from ...gpu import Encoding, GpuTiles, gene_ranges, keops, racing
from ...matrix import Context, Matrix, Rows, Source, dense
from .base import ComputedRows, RowArrays
from .tile_loop import Targets

# KeOps keeps a row of the output in registers.
_MAX_KEOPS_COLUMNS = 64


def gpu_means(
    sources: RowArrays, targets: Targets, columns: int, ctx: Context, *, exact: bool
) -> "GpuMeans":
    """Choose the precision in one pass. A tile has at most `columns` targets."""
    values, executor = targets.values, ctx.executor
    ranges = executor.map(partial(_ranges, values), values.blocks(executor), label="Scaling genes")
    encoding = Encoding.choose(np.vstack(list(ranges)), exact=exact)
    n_targets, width = values.shape
    narrow = width <= _MAX_KEOPS_COLUMNS and 16 * n_targets * width < executor.task_bytes
    race = narrow and len(sources) * n_targets >= racing.PAIRS_WORTH_A_RACE
    return GpuMeans(sources, targets, encoding, columns, race=race)


def _ranges(values: Source, block: Block) -> NDArray[np.float32]:
    return gene_ranges(values.read(block))


class GpuMeans(ComputedRows):
    """Lives on each worker for one pass, and with it the targets that it holds on the card."""

    def __init__(
        self, sources: RowArrays, targets: Targets, encoding: Encoding, columns: int, *, race: bool
    ) -> None:
        self.facts = {"half_precision": encoding.half}
        self._sources, self._targets, self._race = sources, targets, race
        self._manhattan = targets.metric == "manhattan"
        self._tiles = GpuTiles(
            targets.points,
            targets.values,
            encoding,
            length_scale=targets.length_scale,
            manhattan=self._manhattan,
            max_columns=columns,
        )
        self._keops_won: bool | None = None

    @property
    def shape(self) -> tuple[int, int]:
        return len(self._sources), self._targets.values.shape[1]

    def take(self, rows: Rows) -> Matrix:
        ways, piece = (self._tiles.means, self._by_keops), tuple(self._sources.take(rows))
        if self._keops_won is None:
            self._keops_won = self._race and keops.installed() and racing.second_wins(*ways, piece)
        return ways[self._keops_won](*piece)

    @cached_property
    def _all_values(self) -> Any:
        values = self._targets.values
        return dense(values.read(Block(0, values.shape[0]))).astype(np.float64)

    def _by_keops(self, points: NDArray[Any], own: NDArray[Any]) -> Any:
        scale = np.float64(self._targets.length_scale)
        places = self._targets.points[:] / scale
        return keops.weighted_means(
            points / scale, own, places, self._all_values, manhattan=self._manhattan, backend="GPU"
        )
