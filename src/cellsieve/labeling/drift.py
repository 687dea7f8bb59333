"""How far donors alone move one arm's scores from the other's."""

import numpy as np
from scipy.special import ndtri, stdtrit

from ..results import Design
from ..stats import Floats, dense_codes


def donor_drift(logits: Floats, design: Design) -> float:
    """Give the standard error of the offset between the arms, in standard deviations of a cell.

    It is read from the cells within the controls' range, and widened where samples are few.
    """
    if not design.has_samples:
        return 0.0
    controls = np.sort(logits[~design.is_case])
    ranks = np.searchsorted(controls, logits, "left") + np.searchsorted(controls, logits, "right")
    inside = ranks < 2 * len(controls)
    normal = ndtri((ranks[inside] + 1) / (2 * len(controls) + 2))

    excess = room = dof = 0.0
    for arm in design.is_case[inside], ~design.is_case[inside]:
        if arm.any():
            sample = dense_codes(design.replicates[inside][arm])
            sizes, values = np.bincount(sample), normal[arm] - normal[arm].mean()
            excess += (np.bincount(sample, values) ** 2 / sizes).sum() - (len(sizes) - 1)
            room += float(sizes.sum() - sizes @ sizes / sizes.sum())
            dof += len(sizes) - 1
    if dof == 0:
        return 0.0
    shares = np.bincount(design.replicates, design.matched_weights)
    error = np.sqrt(max(excess, 0) / room * (shares @ shares))
    return float(error * stdtrit(dof, 0.975) / ndtri(0.975))
