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
# Coordinates are clipped here, in nodes, so that a brick's number fits its bits.
_EDGE = 1 << 21


@dataclass(frozen=True, eq=False)
class Contacts:
    """Pairs of a cell and a brick near it, sorted by brick. `gaps` are in length scales."""

    cells: NDArray[np.intp]
    bricks: NDArray[np.int64]
    gaps: NDArray[Any]
    offsets: NDArray[Any]

    def by_brick(self) -> Iterator[tuple[int, slice]]:
        """Yield each brick and its run of pairs."""
        bricks, starts, sizes = np.unique(self.bricks, return_index=True, return_counts=True)
        for brick, start, size in zip(bricks, starts, sizes, strict=True):
            yield int(brick), slice(start, start + size)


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

    def covers(self, points: NDArray[Any]) -> NDArray[np.bool_]:
        """Say which points are well inside the edge at which coordinates are clipped."""
        return np.asarray((abs(points) < self.spacing * _EDGE / 2).all(axis=1))

    def contacts(self, points: NDArray[Any], reach: float | None = None) -> Contacts:
        """Pair each point with every brick that has a corner, edge or face within reach."""
        side = _SIDE[self.n_dims]
        radius = (reach or self.reach) / self.spacing
        places = np.clip(points / self.spacing, -_EDGE, _EDGE)
        steps = np.arange(int((2 * radius + side - 1) // side) + 1)
        # Points × dimensions × the bricks along that dimension that may be in reach.
        along = np.ceil((places - radius - side + 1) / side)[:, :, None] + steps
        offsets = (places[:, :, None] - along * side).astype(np.float32)
        squares = np.maximum(np.maximum(-offsets, offsets - (side - 1)), 0) ** 2
        squared = _outer(np.add, squares)
        cells, which = np.nonzero(squared <= radius**2)

        chosen = np.column_stack(np.unravel_index(which, (len(steps),) * self.n_dims))
        picks = cells[:, None], np.arange(self.n_dims), chosen
        numbers = along[picks].astype(np.int64) + (1 << (_KEY_BITS - 1))
        bricks = numbers @ (1 << (_KEY_BITS * np.arange(self.n_dims)[::-1]))
        order = np.argsort(bricks, kind="stable")
        gaps = np.sqrt(squared[cells, which]) * self.spacing
        return Contacts(cells[order], bricks[order], gaps[order], offsets[picks][order])

    def weights(self, offsets: NDArray[Any]) -> NDArray[np.float32]:
        """Return ``φ``, pairs × the nodes of a brick."""
        gaps = offsets[:, :, None] - np.arange(_SIDE[self.n_dims], dtype=np.float32)
        # The floor keeps products clear of subnormal numbers, which are slow.
        logs = np.maximum(gaps * gaps * np.float32(-(self.spacing**2)), -75 / max(2, self.n_dims))
        return _outer(np.multiply, np.exp(logs))


def _outer(operation: np.ufunc, factors: NDArray[Any]) -> NDArray[Any]:
    """Combine rows × dimensions × choices into rows × every combination of choices."""
    combined = factors[:, 0]
    for axis in range(1, factors.shape[1]):
        pairs = operation(combined[:, :, None], factors[:, axis, None, :])
        combined = pairs.reshape(len(factors), combined.shape[1] * factors.shape[2])
    return combined
