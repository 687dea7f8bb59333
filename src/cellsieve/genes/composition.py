"""Shifts that most genes share.

When some genes rise, scaling each cell to one total makes all the others seem to fall.
"""

import numpy as np
from scipy import ndimage

from ..stats import Floats

# Among fewer genes, such as a targeted panel, most may well have changed.
_MIN_GENES = 200
_TREND_GENES = 101


def sensitivity(mean: Floats, share: Floats, log_base: float) -> Floats:
    """Give how far each gene's mean of logged values follows a change in the cells' totals."""
    when_expressed = np.divide(mean, share, out=np.zeros_like(mean), where=share > 0)
    return np.asarray(-share * np.expm1(-when_expressed * np.log(log_base)))


def common_shift(contrast: Floats, error: Floats, response: Floats) -> Floats:
    """Give the part of each gene's contrast that it shares with most genes.

    As in the median-of-ratios normalisation of bulk data, most genes are taken to be unchanged.
    `response` is each gene's `sensitivity`.
    """
    usable = response > 0
    if usable.sum() < _MIN_GENES:
        return np.zeros_like(contrast)
    ratios, weights = contrast[usable] / response[usable], response[usable] / error[usable]
    # No handful of abundant genes may outvote the others.
    weights = np.minimum(weights, np.quantile(weights, 0.9))
    return np.asarray(np.quantile(ratios, 0.5, weights=weights, method="inverted_cdf") * response)


def depth_trend(contrast: Floats, mean: Floats, share: Floats) -> Floats:
    """Give the contrast of a typical gene that is detected as often.

    That is how depth shows in logs whose counts are lost, and which so cannot be thinned.
    """
    trend = np.zeros_like(contrast)
    order = np.flatnonzero(mean > 0)
    if len(order) >= _MIN_GENES:
        order = order[np.lexsort((mean[order], share[order]))]
        relative = ndimage.median_filter(contrast[order] / mean[order], _TREND_GENES, mode="mirror")
        trend[order] = relative * mean[order]
    return trend
