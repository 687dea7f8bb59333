"""`K·X` for weights that fall with distance: a tile of weights, then one matrix product."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

from ...compute import Block, Device, array_module, check_cancelled, to_device, to_host
from ...kernels import Decay, Metric
from ...matrix import Matrix, Source, cache, copy_bytes, dense
from .base import SECONDS_PER_MULTIPLY_ADD, FilterProblem, KernelOperator, Multiply
from .matrices import select

# Weights are made for few enough rows to stay in the processor's cache, and multiplied for more.
_WEIGHT_ROWS = 32
_PRODUCT_ROWS = 2048
# Smaller weights change nothing, and would be subnormal numbers, which are slow.
_MIN_LOG = -60
NO_PEAK = np.finfo(np.float64).min
_GENES_PER_WEIGHT = 100


def weighted_means(
    points: Any, own: Any, tiles: Iterable[tuple[int, Any, Any]], metric: Metric
) -> tuple[Any, Any]:
    """Average the rows of all tiles for each point, on the device where the arrays are.

    Parameters
    ----------
    points
        Rows × dimensions, in length scales and double precision, centred near zero.
    own
        For each point, the target that it must leave out, or −1.
    tiles
        The position of a tile's first target, its points, and its dense float32 values.

    Returns
    -------
    The means, and the log of each row's total weight, up to a constant of that row.
    """
    xp = array_module(points)
    # Weights are relative to the largest so far, so that a far cell's do not all underflow.
    peaks = xp.full(len(points), NO_PEAK)
    totals = xp.zeros(len(points))
    sums = None
    for start, targets, values in tiles:
        check_cancelled()
        if sums is None:
            sums = xp.zeros((len(points), values.shape[1]), np.float32)
        n_strips = -(-len(points) // _PRODUCT_ROWS)
        for strip in range(n_strips):
            rows = slice(strip * len(points) // n_strips, (strip + 1) * len(points) // n_strips)
            weights, raised = tile_weights(
                points[rows], targets, own[rows] - start, peaks[rows], metric
            )
            shrink = xp.exp(xp.maximum(peaks[rows], raised + _MIN_LOG) - raised)
            peaks[rows] = raised
            totals[rows] = totals[rows] * shrink + weights @ xp.ones(len(targets), np.float32)
            if (shrink < 1).any():
                sums[rows] *= shrink.astype(np.float32)[:, None]
            sums[rows] += weights @ values
    assert sums is not None
    sums /= totals.astype(np.float32)[:, None]
    return sums, peaks + xp.log(totals)


def tile_weights(
    points: Any, targets: Any, own: Any, peaks: Any, metric: Metric
) -> tuple[Any, Any]:
    """Return float32 weights relative to each row's largest log weight so far, and that log."""
    xp = array_module(points)
    weights = xp.empty((len(points), len(targets)), np.float32)
    peaks = peaks.copy()
    if metric == "euclidean":
        # x·y − |y|²/2 is −|x − y|²/2 up to a constant of the row.
        points = xp.column_stack([points, xp.ones(len(points))])
        targets = xp.vstack([targets.T, (targets**2).sum(axis=1) / -2])
    step = _WEIGHT_ROWS if xp is np else len(points)
    for first in range(0, len(points), step):
        rows = slice(first, first + step)
        if metric == "euclidean":
            logs = points[rows] @ targets
        else:
            logs = xp.asarray(-cdist(to_host(points[rows]), to_host(targets), "cityblock"))
        selves = xp.flatnonzero((own[rows] >= 0) & (own[rows] < logs.shape[1]))
        logs[selves, own[rows][selves]] = -np.inf
        peaks[rows] = xp.maximum(peaks[rows], logs.max(axis=1))
        with np.errstate(over="ignore"):  # Too far for single precision is as good as infinite.
            logs -= peaks[rows, None]
            weights[rows] = logs
        xp.exp(xp.maximum(weights[rows], _MIN_LOG, out=weights[rows]), out=weights[rows])
    return weights, peaks


@dataclass(frozen=True, eq=False)
class Targets:
    """The targets' places and values, which a worker streams a block at a time."""

    points: Any
    values: Source
    length_scale: float
    metric: Metric
    device: Device

    def means(self, points: NDArray[Any], own: NDArray[np.intp], blocks: list[Block]) -> Any:
        """Return `weighted_means` over these blocks."""
        center = np.median(points, axis=0).astype(np.float64)

        def scaled(places: NDArray[Any]) -> Any:
            return to_device((places - center) / self.length_scale, self.device)

        tiles = (
            (
                b.start,
                scaled(self.points[b.rows]),
                dense(to_device(self.values.read(b), self.device)),
            )
            for b in blocks
        )
        return weighted_means(scaled(points), to_device(own, self.device), tiles, self.metric)


def seconds_for_tiles(n_rows: int, problem: FilterProblem) -> float:
    """Estimate one core's time for this many exact rows."""
    n_pairs = n_rows * problem.targets.shape[0]
    return SECONDS_PER_MULTIPLY_ADD * n_pairs * (problem.n_genes + _GENES_PER_WEIGHT)


class TileOperator(KernelOperator):
    form = "tiles"

    def __init__(self, decay: Decay, problem: FilterProblem) -> None:
        self._decay, self._problem = decay, problem
        self.points = select(decay.points, problem.inputs.source)
        self.own = problem.own_columns() if decay.ignore_self else np.full(len(self.points), -1)
        # Every block reads all targets, so larger blocks mean fewer passes.
        self.block_rows = problem.block_rows(size=4)
        self.seconds = seconds_for_tiles(len(self.points), problem)
        if not problem.targets.in_memory:
            self.scratch_bytes = copy_bytes(problem.targets)

    def targets(self, values: Source) -> Targets:
        """Put the targets' places where workers can read them."""
        decay, inputs = self._decay, self._problem.inputs
        points = inputs.context.scratch.put(select(decay.points, inputs.target))
        return Targets(points, values, decay.length_scale, decay.metric, inputs.context.device)

    def readable_values(self) -> Source:
        """Return the targets in a form that is cheap to read many times."""
        problem = self._problem
        if problem.targets.in_memory:
            return problem.targets
        return cache(problem.targets, problem.context)

    def prepare(self) -> Multiply:
        return partial(
            _multiply, self.targets(self.readable_values()), self._problem.target_blocks()
        )

    def piece(self, rows: Block) -> tuple[NDArray[Any], NDArray[np.intp]]:
        return self.points[rows.rows], self.own[rows.rows]


def _multiply(targets: Targets, blocks: list[Block], piece: Any, _: Matrix) -> Any:
    points, own = piece
    return targets.means(points, own, blocks)[0]
