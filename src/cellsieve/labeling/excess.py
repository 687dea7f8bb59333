"""Step 5 for a trend or an interaction, where no samples are free of the state.

    P(affected | x, t) = 1 − f(x | t₀) / f(x | t)      f(x | t) = f(x | t₀) + b(x)·(t − t₀)

t₀ is the lowest value of the term, and b the term's coefficient in the linear model of the
samples' densities. P is made to rise with the score by isotonic regression.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import stats
from scipy.optimize import isotonic_regression

from ..results import Design
from ..stats import Floats, LinearModel
from . import priors
from .densities import GRID, best_cut, histograms, places, smoothed
from .mixture import Mixture
from .units import Units

_HIGHEST = 0.999


def fit_excess(score: NDArray[Any], design: Design) -> Mixture:
    """Give each cell's chance that it would not score so at the lowest value of the term."""
    units, dose = Units.of(design), design.term - design.term.min()
    model, used = units.model, units.of_cell >= 0
    scores = _less_offsets(score.astype(np.float64), units, design.term.min())
    place = places(scores)
    counts = histograms(place[used], units.of_cell[used], len(units), np.ones(used.sum()))
    densities = smoothed(counts, int(used.sum()))
    # Blocks and covariates are in b, and the cases' own density is read without them.
    plain = LinearModel(model.term, 0 * model.block, model.covariates[:, :0], model.weights)
    typical = float(dose[design.is_case].mean())
    step = typical + design.term.min() - np.average(model.term, weights=model.weights)
    mean = np.average(densities, axis=0, weights=model.weights)
    own = np.maximum(mean + step * plain.contrast @ densities, mean / 2) + 1e-12
    chance = isotonic_regression(typical * model.contrast @ densities / own, weights=own).x
    chance = chance.clip(0, _HIGHEST) * (GRID > priors.LOWEST)
    odds = np.interp(place, np.arange(len(GRID)), chance / (1 - chance)) * dose / typical
    probability = odds / (1 + odds)

    share = float(probability[design.is_case].mean())
    slope, error = _slope(model, densities @ chance)
    margin = share * error / max(slope, 1e-12) * stats.t.ppf(0.975, max(model.dof - 1, 1))
    variance = (margin / stats.norm.ppf(0.975)) ** 2 / max(4 * share * (1 - share), 1e-3)
    cut = best_cut(chance, probability[design.is_case], least=0)
    gain = model.dof / 2 * np.log1p((max(slope, 0) / (error + 1e-12)) ** 2 / max(model.dof - 1, 1))
    return Mixture(scores, probability, cut, float(gain), (variance, 0, 0))


def _less_offsets(score: Floats, units: Units, lowest: float) -> Floats:
    """Measure cells from their sample's lower ones, but keep a sure shift with the term."""
    model, sample = units.model, units.of_cell
    ordered = score[np.lexsort((score, sample))][np.count_nonzero(sample < 0) :]
    starts = np.cumsum(units.sizes) - units.sizes
    low, level = (ordered[starts + (q * units.sizes).astype(np.intp)] for q in (0.1, 0.3))
    slope, error = _slope(model, level)
    kept = slope * max(1 - priors.SURE_SHIFT * error**2 / (slope**2 + 1e-300), 0) * (slope > 0)
    offsets = level - kept * (model.term - lowest)
    z = stats.norm.ppf([0.1, 0.3])
    spread = np.average(level - low, weights=units.sizes) / np.ptp(z) + 1e-4 * np.ptp(score)
    offsets = np.append(offsets, offsets.mean())
    return np.asarray((score - offsets[sample]) / (spread + 1e-30) + z[1])


def _slope(model: LinearModel, values: Floats) -> tuple[float, float]:
    """Give the term's coefficient and its standard error."""
    variance = (model.errors(values[:, None]) ** 2).sum() / max(model.dof - 1, 1)
    error = np.sqrt(variance / (model.tested @ model.tested + 1e-12))
    return float(model.contrast @ values), float(error)
