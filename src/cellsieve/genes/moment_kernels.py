"""The compiled loops of `moments` and `tally`, apart so that numba is imported only when needed.

Rows are in CSR form, and dense if there are no `indices`.
"""

from typing import Any

import numpy as np

from ..compute import compiled


@compiled
def add_rows(data: Any, indices: Any, indptr: Any, group: Any, sums: Any) -> None:
    """Add x, x² and x ≠ 0 to `sums`, groups × genes × terms. A group of −1 is left out."""
    for row in np.flatnonzero(group >= 0):
        own, start = sums[group[row]], np.uint64(indptr[row])
        for entry in range(start, np.uint64(indptr[row + 1])):
            gene = np.uint64(indices[entry]) if len(indices) else entry - start
            value = np.float64(data[entry])
            own[gene, 0] += value
            own[gene, 1] += value * value
            own[gene, 2] += value != 0


@compiled
def add_tally(
    data: Any,
    indices: Any,
    indptr: Any,
    affected: Any,
    part: Any,
    weights: Any,
    shares: Any,
    whole: Any,
    parts: Any,
) -> None:
    """Add to the sums that `CellTally` describes."""
    for row in range(len(part)):
        own, start = parts[part[row]], np.uint64(indptr[row])
        side, share = affected[row], shares[part[row]]
        weight = np.float64(weights[row]) if len(weights) else 0.0
        for entry in range(start, np.uint64(indptr[row + 1])):
            gene = np.uint64(indices[entry]) if len(indices) else entry - start
            value = np.float64(data[entry])
            whole[gene, side] += value
            whole[gene, 2] += value * value
            whole[gene, 3] += value * value * share
            own[gene, 0] += value
            if len(weights):
                weighted = weight * value
                whole[gene, 4] += weighted * weighted
                own[gene, 1] += weighted
                own[gene, 2] += weight * weighted
