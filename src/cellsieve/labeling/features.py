"""Reduce scores to one row of features a unit, without looking at the condition."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import linalg
from scipy.special import expit

from ..stats import Codes, Floats, group_means
from .comparisons import Rows
from .units import UnitModel, Units

_SPREAD_CUT, _FAR_CUT = 1.25, 6
_COLUMNS_AT_ONCE = 8
_CELLS_FOR_QUANTILES = 20_000
_N_GENE_AXES, _N_GENES = 8, 100


def score_features(
    scores: NDArray[Any], rows: Rows, units: Units, has_samples: bool
) -> dict[str, Floats]:
    """Give units × scores of each kind, in standard deviations of a cell, from these `rows`.

    `"mean"` is the unit's level. `"tail"` is the share of its cells well above that level, and
    `"far"` the share so far above that they are another state, however few.
    """
    used = units.of_cell >= 0
    columns = range(0, scores.shape[1], _COLUMNS_AT_ONCE)
    parts = [
        _features(
            scores[rows[used], at : at + _COLUMNS_AT_ONCE], units.of_cell[used], units, has_samples
        )
        for at in columns
    ]
    return {name: np.hstack([part[name] for part in parts]) for name in parts[0]}


def gene_features(
    means: Floats, model: UnitModel, covariance_along: Callable[[Floats], Floats]
) -> dict[str, Floats]:
    """Pick the genes on which units × genes vary most, and the axes that best tell units apart."""
    residuals = model.project(means)
    sizes, left = np.linalg.eigh(residuals @ residuals.T)
    if not len(kept := np.flatnonzero(sizes > 1e-9 * sizes[-1] + 1e-12)[-_N_GENE_AXES:]):
        return {}
    genes = np.argsort(-np.einsum("ug,ug->g", residuals, residuals), kind="stable")[:_N_GENES]
    axes = residuals.T @ left[:, kept] / np.sqrt(sizes[kept])
    within = covariance_along(axes) + 0.01 * np.eye(len(kept))
    between = (residuals @ axes).T @ (residuals @ axes)
    canonical = axes @ linalg.eigh(between, within)[1][:, ::-1]
    return {"gene axes": means @ canonical, "genes": means[:, genes]}


def _features(x: NDArray[Any], unit: Codes, units: Units, has_samples: bool) -> dict[str, Floats]:
    sizes = units.sizes[:, None]
    means = group_means(x, unit)
    if has_samples:
        # A tail is read from its own sample's level, so that a donor's shift cannot fill it.
        gain = np.sqrt(sizes / (sizes - 1).clip(1)).astype(np.float32)
        x = (x - means.astype(np.float32)[unit]) * gain[unit]
    else:
        x = x - x.mean(axis=0, dtype=np.float64).astype(np.float32)
    spread = x.std(axis=0, dtype=np.float64) + 1e-3 * means.std(axis=0) + 1e-30
    x /= spread.astype(np.float32)
    low, middle = np.quantile(x[:: -(-len(x) // _CELLS_FOR_QUANTILES)], [0.16, 0.5], axis=0)
    far = 2 * (
        (x - middle.astype(np.float32)) / (middle - low).clip(0.02).astype(np.float32) - _FAR_CUT
    )

    def shares(tail: NDArray[Any]) -> tuple[Floats, Floats, Floats]:
        own = group_means(tail, unit)
        overall, sd = np.average(own, axis=0, weights=units.sizes), tail.std(axis=0) + 0.01
        # A sample of one cell has no tail of its own.
        own = np.where((sizes == 1) & has_samples, overall, own)
        return own, overall + 1e-3, sd

    # The share in a tail varies by a factor between donors. Its log is too low in small samples.
    own, overall, sd = shares(expit(3 * (x - _SPREAD_CUT)))
    error = sd / (1.3 * overall)
    tail = np.log(own + 0.3 * overall) / error + error / (2 * sizes + 2 * error**2)
    own, overall, sd = shares(expit(far))
    return {
        "mean": means / spread,
        "tail": tail,
        "far": 2 * np.sqrt(overall * (own + 0.1 * overall)) / sd,
    }
