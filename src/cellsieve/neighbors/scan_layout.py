"""The arrays that `scan` works on. They need no numba, which the client is then spared."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

#: The targets in a tile.
LANES = 16
_FAR = np.finfo(np.float32).max


def as_tiles(offsets: NDArray[Any]) -> NDArray[np.float32]:
    """Lay out points, given from their cluster's centre, as tiles × (`−2t`, `|t|²`) × `LANES`."""
    n_points, n_dims = offsets.shape
    rows = np.zeros((-(-n_points // LANES) * LANES, n_dims + 1), np.float32)
    rows[:n_points, :-1] = -2 * offsets
    rows[:n_points, -1] = np.einsum("ij,ij->i", offsets, offsets)
    rows[n_points:, -1] = _FAR
    return np.ascontiguousarray(rows.reshape(-1, LANES, n_dims + 1).transpose(0, 2, 1))


def empty_heaps(n_queries: int, k: int) -> tuple[NDArray[np.float32], NDArray[np.int32]]:
    """Return each query's squared distances and slots, as max-heaps with nothing found yet."""
    return np.full((n_queries, k), _FAR / 2, np.float32), np.zeros((n_queries, k), np.int32)
