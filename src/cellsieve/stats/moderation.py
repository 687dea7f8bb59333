"""Borrow strength across genes to learn how much samples differ (Smyth 2004)."""

import numpy as np
from scipy import special

from .groups import Floats

_GENES_FOR_A_TERM = 40
_HIGHEST_DEGREE = 4
# A prior is never trusted as more than this many samples. Genes such as LYZ vary far more between
# donors than any trend says, and few donors do not show how many do. So there it counts for no
# more than the data does. Within a donor that cancels.
_MAX_PRIOR_DF, _MAX_PRIOR_DF_WITHIN = 4, 50


def moderate(
    ratio: Floats, df: float, abundance: Floats, *, within_donors: bool = False
) -> tuple[Floats, float]:
    """Shrink variance ratios, each on `df` degrees of freedom, towards their trend in abundance.

    A ratio is the variance between samples over what counting their cells would give, so the
    result is never under 1. Also returns the degrees of freedom that the result is worth.
    """
    if df < 1:
        return np.ones_like(ratio), np.inf
    if len(ratio) < _GENES_FOR_A_TERM:
        return np.maximum(ratio, 1), df
    logs = np.log(np.maximum(ratio, 1e-3)) - special.digamma(df / 2) + np.log(df / 2)
    position = np.searchsorted(np.sort(abundance), abundance) / len(ratio)
    terms = np.vander(position, min(len(ratio) // _GENES_FOR_A_TERM, _HIGHEST_DEGREE + 1))
    trend = terms @ np.linalg.lstsq(terms, logs)[0]

    # What the sampling noise of the ratios does not explain is real spread between genes.
    spread = np.var(logs - trend, ddof=terms.shape[1]) - special.polygamma(1, df / 2)
    candidates = np.geomspace(
        _MAX_PRIOR_DF_WITHIN if within_donors else min(_MAX_PRIOR_DF, df), 0.1, 200
    )
    prior_df = float(np.interp(spread, special.polygamma(1, candidates / 2), candidates))
    prior = np.exp(trend + special.digamma(prior_df / 2) - np.log(prior_df / 2))
    return np.maximum((prior_df * prior + df * ratio) / (prior_df + df), 1), prior_df + df


def t_to_z(t: Floats, df: float) -> Floats:
    """Give the z-scores with the tail areas of these t statistics.

    This is Wallace's (1959) approximation, which keeps genes in order where p would underflow.
    """
    if np.isinf(df):
        return t
    return np.asarray(np.sign(t) * (8 * df + 1) / (8 * df + 3) * np.sqrt(df * np.log1p(t * t / df)))
