"""A response of each patient's own, as in tumours: a state that one sample has, and no other.

    excess_s = max_j [ (k_sj − OWN_CELLS) / n_s − max_{r ≠ s} k_rj / n_r ]

k_sj counts the cells of sample s in the tail of candidate j. This ignores the labels, so controls
get a state of their own just as cases do, and the test compares the two.
"""

import numpy as np

from ..stats import Codes, Floats
from . import priors
from .tails import tail_sums
from .units import Units
from .within import Narrow


def own_states(residuals: Narrow, units: Units) -> tuple[Codes, Floats]:
    """Give each unit's candidate j, and its excess."""
    shares = tail_sums(residuals, units, np.arange(len(residuals)))[0][:, 1] / units.sizes[:, None]
    second, first = np.sort(shares, axis=0)[-2:]
    excess = shares - np.where(shares < first, first, second)
    return excess.argmax(axis=1), (excess.max(axis=1) - priors.OWN_CELLS / units.sizes).clip(0)
