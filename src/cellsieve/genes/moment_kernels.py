"""The compiled loop of `moments`, apart so that numba is imported only when it is needed."""

from typing import Any

import numpy as np

from ..compute import compiled


@compiled
def add_rows(data: Any, indices: Any, indptr: Any, group: Any, weights: Any, sums: Any) -> None:
    """Add CSR rows to `sums`, groups × genes × the terms of `add_moments`."""
    for row in range(len(group)):
        own = sums[group[row]]
        for entry in range(indptr[row], indptr[row + 1]):
            gene, value = indices[entry], np.float64(data[entry])
            own[gene, 0] += value
            own[gene, 1] += value * value
            own[gene, 2] += value != 0
            if len(weights):
                weighted = weights[row] * value
                own[gene, 3] += weighted
                own[gene, 4] += weights[row] * weighted
                own[gene, 5] += weighted * weighted
