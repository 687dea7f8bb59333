"""95 % intervals of a share."""

from typing import Any

import numpy as np
from scipy import special

from .groups import Codes, Floats, dense_codes


def count_interval(n_affected: Any, n_cells: Any, confidence: float = 0.95) -> tuple[Any, Any]:
    """Give the paper's Beta(x + 1, n − x + 1) interval, widened to hold x / n."""
    shape = n_affected + 1, n_cells - n_affected + 1
    share = n_affected / n_cells
    return (
        np.minimum(special.betaincinv(*shape, (1 - confidence) / 2), share),
        np.maximum(special.betaincinv(*shape, (1 + confidence) / 2), share),
    )


def squared_margin(values: Floats, sample: Codes) -> float:
    """Give the squared 95 % margin of a mean over cells, from the spread of their samples.

    Samples of unequal size give fewer degrees of freedom. One sample shows no spread.
    """
    sample = dense_codes(sample)
    if not sample.max():
        return 0.0
    weights = np.bincount(sample) / len(sample)
    deviations = np.bincount(sample, values - values.mean()) / len(sample)
    dof = max(1 / (weights @ weights) - 1, 1)
    return float(special.stdtrit(dof, 0.975) ** 2 * (deviations**2 / (1 - weights)).sum())
