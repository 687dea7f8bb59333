"""The compiled loop of `nmf`, apart so that numba is imported only when it is needed."""

from typing import Any

import numpy as np
from numba import njit

from ..matrix import row_kernel

# Rows are solved side by side, this many at a time, in vector registers.
_LANES = 64
_SWEEPS = 8
_TINY = 1e-12

_add_rows = row_kernel(_LANES)


@njit(cache=True, nogil=True, fastmath=True)
def coordinate_descent(gram: Any, cross: Any, solution: Any) -> None:
    """Move `solution` towards the non-negative one of `solution @ gram = cross`, in place."""
    n_factors = len(gram)
    own, factors = np.zeros((n_factors, _LANES), np.float32), np.arange(n_factors, dtype=np.int32)
    wanted, left = np.zeros_like(own), np.empty((1, _LANES), np.float32)
    for first in range(0, len(solution), _LANES):
        n_rows = min(_LANES, len(solution) - first)
        own[:, :n_rows] = solution[first : first + n_rows].T
        wanted[:, :n_rows] = cross[first : first + n_rows].T
        for _ in range(_SWEEPS):
            for factor in range(n_factors):
                left[:] = 0
                _add_rows(left, 0, 0, own, factors, gram[factor], 0, n_factors)
                scale = np.float32(1 / max(gram[factor, factor], _TINY))
                for lane in range(_LANES):
                    step = (wanted[factor, lane] - left[0, lane]) * scale
                    own[factor, lane] = max(own[factor, lane] + step, np.float32(0))
        solution[first : first + n_rows] = own[:, :n_rows].T
