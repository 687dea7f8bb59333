"""`K·X` for weights that fall with distance, on a GPU."""

from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...compute import Block
from ...gpu import Encoding, GpuTiles, gene_ranges, keops, racing
from ...kernels import Decay
from ...matrix import Matrix, Source, dense
from .base import FilterProblem, Multiply
from .tiles import Targets, TileOperator

# KeOps keeps a row of the output in registers.
_WIDEST_FOR_KEOPS = 64
# A guess for the plan, which divides by the workers: half precision on a mid-range card.
_CORES_IN_A_CARD = 500


class GpuTileOperator(TileOperator):
    def __init__(self, decay: Decay, problem: FilterProblem) -> None:
        super().__init__(decay, problem)
        self.seconds /= _CORES_IN_A_CARD

    def prepare(self) -> Multiply:
        problem, targets = self._problem, self.targets(self.readable_values())
        values = targets.values
        survey = partial(_ranges, values)
        ranges = problem.executor.map(
            survey, values.blocks(problem.executor), label="Scaling genes"
        )
        encoding = Encoding.choose(np.vstack(list(ranges)), exact=problem.inputs.exact)
        problem.inputs.record(half_precision=encoding.half)
        n_targets, width = values.shape
        narrow = width <= _WIDEST_FOR_KEOPS and 16 * n_targets * width < problem.executor.task_bytes
        race = narrow and len(self.points) * n_targets >= racing.PAIRS_WORTH_A_RACE
        return _GpuMeans(targets, encoding, len(problem.target_blocks(size=2)[0]), race=race)


def _ranges(values: Source, block: Block) -> NDArray[np.float32]:
    return gene_ranges(values.read(block))


class _GpuMeans:
    """Lives on each worker for one pass, and with it the targets that it holds on the card."""

    def __init__(self, targets: Targets, encoding: Encoding, columns: int, *, race: bool) -> None:
        self._targets, self._race = targets, race
        self._manhattan = targets.metric == "manhattan"
        self._tiles = GpuTiles(
            targets.points,
            targets.values,
            encoding,
            length_scale=targets.length_scale,
            manhattan=self._manhattan,
            most_columns=columns,
        )
        self._keops_won: bool | None = None

    def __call__(self, piece: tuple[Any, Any], _: Matrix) -> Any:
        ways = self._tiles.means, self._by_keops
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
