"""Means under weights that fall with distance: a tile of weights, then one matrix product."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

from ...compute import Block, Device, array_module, check_cancelled, to_device, to_host
from ...kernels import Metric
from ...matrix import Source, dense

# Weights are made for few enough rows to stay in the processor's cache, and multiplied for more.
_WEIGHT_ROWS = 32
PRODUCT_ROWS = 2048
# Smaller weights change nothing, and would be subnormal numbers, which are slow.
MIN_LOG = -60
NO_PEAK = np.finfo(np.float64).min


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
        n_strips = -(-len(points) // PRODUCT_ROWS)
        for strip in range(n_strips):
            rows = slice(strip * len(points) // n_strips, (strip + 1) * len(points) // n_strips)
            weights, raised = tile_weights(
                points[rows], targets, own[rows] - start, peaks[rows], metric
            )
            shrink = xp.exp(xp.maximum(peaks[rows], raised + MIN_LOG) - raised)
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
            logs = -cdist(points[rows], targets, "cityblock")
        selves = xp.flatnonzero((own[rows] >= 0) & (own[rows] < logs.shape[1]))
        logs[selves, own[rows][selves]] = -np.inf
        peaks[rows] = xp.maximum(peaks[rows], logs.max(axis=1))
        with np.errstate(over="ignore"):  # Too far for single precision is as good as infinite.
            logs -= peaks[rows, None]
            weights[rows] = logs
        xp.exp(xp.maximum(weights[rows], MIN_LOG, out=weights[rows]), out=weights[rows])
    return weights, peaks


@dataclass(frozen=True, eq=False)
class Targets:
    """The targets' places and values, which a worker streams a block at a time."""

    points: Any
    values: Source
    center: NDArray[np.float64]
    length_scale: float
    metric: Metric
    device: Device
    #: The type that distances need if the values are multiplied as they are, sparse; or None.
    sparse_dtype: Any

    def scaled(self, points: NDArray[Any]) -> Any:
        """Return places in length scales from the centre, on the device."""
        return to_device((points - self.center) / self.length_scale, self.device)

    def means(
        self, points: NDArray[Any], own: NDArray[np.intp], blocks: list[Block]
    ) -> tuple[Any, Any]:
        """Return `weighted_means` over these blocks, in main memory."""
        tiles = ((b.start, self.scaled(self.points[b.rows]), self.values.read(b)) for b in blocks)
        if self.sparse_dtype is not None:
            from .sparse_tiles import sparse_weighted_means

            rule = self.values.shape[1], self.metric, self.sparse_dtype
            return sparse_weighted_means(self.scaled(points), own, tiles, *rule)
        tiles = ((start, near, dense(to_device(part, self.device))) for start, near, part in tiles)
        found = weighted_means(self.scaled(points), to_device(own, self.device), tiles, self.metric)
        return to_host(found[0]), to_host(found[1])
