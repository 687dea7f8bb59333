"""The compiled loop of `nmf`, apart so that numba is imported only when it is needed."""

from typing import Any

import numpy as np

from ..compute import compiled
from ..matrix import vectors as v

# Rows are solved side by side, this many at a time, in vector registers.
_LANES = 64
_SWEEPS = 8
_TINY = 1e-12


@compiled(fastmath=True)
def coordinate_descent(gram: Any, cross: Any, solution: Any) -> None:
    """Move `solution` towards the non-negative one of `solution @ gram = cross`, in place."""
    n_factors = len(gram)
    own = np.zeros((n_factors, _LANES), np.float32)
    wanted = np.zeros_like(own)
    for first in range(0, len(solution), _LANES):
        n_rows = min(_LANES, len(solution) - first)
        own[:, :n_rows] = solution[first : first + n_rows].T
        wanted[:, :n_rows] = cross[first : first + n_rows].T
        for _ in range(_SWEEPS):
            for factor in range(n_factors):
                left = v.zeros(own, _LANES)
                for other in range(n_factors):
                    left += v.load(own, other * _LANES, _LANES) * gram[factor, other]
                scale = 1 / max(gram[factor, factor], _TINY)
                step = (v.load(wanted, factor * _LANES, _LANES) - left) * scale
                moved = v.load(own, factor * _LANES, _LANES) + step
                v.store(own, factor * _LANES, v.maximum(moved, 0))
        solution[first : first + n_rows] = own[:, :n_rows].T
