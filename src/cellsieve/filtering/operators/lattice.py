"""A Gaussian kernel on one to three dimensions, as a product through the nodes of a grid.

With distances in length scales, ``exp(−|x − y|²/2)`` is proportional to the integral over ``z`` of
``φ(x, z) φ(y, z)``, where ``φ(x, z) = exp(−|x − z|²)``. Summing over a grid of spacing ``h``
instead changes every weight by a factor within ``1 ± 2 exp(−π²/2h²)`` for each dimension, however
far apart the cells are. Nodes come in small cubes, called bricks, so that the work is dense
products, and a cell uses only the bricks within reach.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

_SIDE = {1: 32, 2: 8, 3: 4}
_KEY_BITS = 21
_MIDDLE = 1 << (_KEY_BITS - 1)
# Coordinates are clipped here, in nodes, so that a brick's number fits its bits.
_EDGE = 1 << 21


@dataclass(frozen=True, eq=False)
class Contacts:
    """Pairs of a cell and a brick near it, sorted by brick. `gaps` are in length scales."""

    cells: NDArray[np.intp]
    bricks: NDArray[np.int64]
    gaps: NDArray[Any]
    offsets: NDArray[Any]

    def among(self, bricks: NDArray[np.int64]) -> Iterator[tuple[int, slice]]:
        """Yield the place of each of `bricks` that has pairs, and its run of them."""
        starts, stops = (np.searchsorted(self.bricks, bricks, side) for side in ("left", "right"))
        for place in np.flatnonzero(stops > starts).tolist():
            yield place, slice(starts[place], stops[place])


@dataclass(frozen=True)
class Lattice:
    """A grid. `spacing` and `reach` are in length scales, as are the points given to it."""

    n_dims: int
    spacing: float
    reach: float

    @property
    def nodes_per_brick(self) -> int:
        """The number of nodes in a brick."""
        return int(_SIDE[self.n_dims] ** self.n_dims)

    @property
    def unit(self) -> float:
        """The sum of ``φ·φ`` over the nodes for two cells at one place: a weight of one."""
        return float((np.sqrt(np.pi / 2) / self.spacing) ** self.n_dims)

    @property
    def ripple(self) -> float:
        """The most by which the spacing changes a weight, as a share of it."""
        return float(2 * self.n_dims * np.exp(-((np.pi / self.spacing) ** 2) / 2))

    def beside(self, points: NDArray[Any], bricks: NDArray[np.int64]) -> NDArray[np.intp]:
        """Return the points that may reach sorted `bricks`, judging by the first dimension."""
        side, radius = _SIDE[self.n_dims], self.reach / self.spacing + 1
        first, last = (bricks[[0, -1]] >> _KEY_BITS * (self.n_dims - 1)) - _MIDDLE
        places = points[:, 0] / self.spacing
        return np.flatnonzero(
            (places > first * side - radius) & (places < (last + 1) * side + radius)
        )

    def order(self, points: NDArray[Any]) -> NDArray[np.intp]:
        """Return an order of the points in which neighbours reach the same bricks."""
        return np.lexsort(np.floor(points.T / (self.spacing * _SIDE[self.n_dims])))

    def covers(self, points: NDArray[Any]) -> NDArray[np.bool_]:
        """Say which points are well inside the edge at which coordinates are clipped."""
        return np.asarray((abs(points) < self.spacing * _EDGE / 2).all(axis=1))

    def contacts(self, points: NDArray[Any], reach: float | None = None) -> Contacts:
        """Pair each point with every brick that has a corner, edge or face within reach."""
        side = _SIDE[self.n_dims]
        radius = (reach or self.reach) / self.spacing
        # The points run along the last axis throughout, which keeps NumPy's inner loops long.
        places = np.clip(np.ascontiguousarray(points.T) / self.spacing, -_EDGE, _EDGE)[:, None]
        steps = np.arange(int((2 * radius + side - 1) // side) + 1)
        # Dimensions × the bricks along that dimension that may be in reach × points.
        along = np.ceil((places - radius - side + 1) / side) + steps[:, None]
        offsets = (places - along * side).astype(np.float32)
        squared = _outer(np.add, np.maximum(np.maximum(-offsets, offsets - (side - 1)), 0) ** 2)
        shifts = _KEY_BITS * np.arange(self.n_dims)[::-1, None, None]
        bricks = _outer(np.add, (along.astype(np.int64) + _MIDDLE) << shifts).ravel()
        pairs = np.flatnonzero(squared <= radius**2)
        pairs = pairs[np.argsort(bricks[pairs], kind="stable")]

        *chosen, cells = np.unravel_index(pairs, (*(len(steps),) * self.n_dims, len(points)))
        picked = np.array([part[step, cells] for part, step in zip(offsets, chosen, strict=True)])
        return Contacts(cells, bricks[pairs], np.sqrt(squared.take(pairs)) * self.spacing, picked.T)

    def weights(self, offsets: NDArray[Any]) -> NDArray[np.float32]:
        """Return ``φ``, pairs × the nodes of a brick."""
        gaps = offsets.T[:, None] - np.arange(_SIDE[self.n_dims], dtype=np.float32)[:, None]
        # The floor keeps products clear of subnormal numbers, which are slow.
        logs = np.maximum(gaps * gaps * np.float32(-(self.spacing**2)), -75 / max(2, self.n_dims))
        return _outer(np.multiply, np.exp(logs)).T


def _outer(operation: np.ufunc, factors: NDArray[Any]) -> NDArray[Any]:
    """Combine dimensions × choices × points into every combination of choices × points."""
    combined: NDArray[Any] = factors[0]
    for factor in factors[1:]:
        combined = operation(combined[:, None], factor).reshape(-1, factors.shape[2])
    return combined
