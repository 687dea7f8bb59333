"""Logistic regression by Newton's method; by default with no penalty, as in the paper."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

_ROWS_AT_ONCE = 8192
_MAX_STEPS = 60
# Per cell. Arms that separate perfectly have no optimum, and this is also what stops them.
_MIN_GAIN = 1e-10


@dataclass(frozen=True)
class Logistic:
    """A fitted model: the intercept comes first in `coefficients`."""

    coefficients: NDArray[np.float64]
    log_likelihood: float

    def scores(self, x: NDArray[Any]) -> NDArray[np.float64]:
        """Give each row's probability of being a case."""
        return np.concatenate([expit(rows @ self.coefficients) for _, rows in _with_intercept(x)])


def fit_logistic(
    x: NDArray[Any],
    is_case: NDArray[np.bool_],
    *,
    weights: NDArray[np.float64] | None = None,
    penalty: NDArray[np.float64] | None = None,
    start: Logistic | None = None,
) -> Logistic:
    """Maximise the likelihood, starting from a model of the first columns if given.

    `penalty` has a ridge strength for each column: ½ Σ penalty·β² comes off the log likelihood.
    """
    ridge = np.zeros(x.shape[1] + 1) if penalty is None else np.append(0, penalty)
    weights = np.ones(len(x)) if weights is None else weights
    coefficients = np.zeros(x.shape[1] + 1)
    if start is not None:
        coefficients[: len(start.coefficients)] = start.coefficients
    best, step = Logistic(coefficients, -np.inf), np.zeros_like(coefficients)
    for _ in range(_MAX_STEPS):
        trial = best.coefficients + step
        log_likelihood, gradient, curvature = _derivatives(x, is_case, weights, trial)
        log_likelihood -= float(ridge @ trial**2) / 2
        gradient -= ridge * trial
        curvature += np.diag(ridge)
        if log_likelihood < best.log_likelihood:
            step /= 2
            continue
        best = Logistic(trial, log_likelihood)
        # Equilibrated least squares copes with any units and with constant or repeated columns.
        unit = np.sqrt(np.diag(curvature)).clip(1e-150)
        scaled = curvature / np.outer(unit, unit)
        step = np.linalg.lstsq(scaled, gradient / unit, rcond=1e-12)[0] / unit
        if step @ gradient < _MIN_GAIN * weights.sum():
            break
    return best


def _derivatives(
    x: NDArray[Any],
    is_case: NDArray[np.bool_],
    weights: NDArray[np.float64],
    coefficients: NDArray[np.float64],
) -> tuple[float, NDArray[np.float64], NDArray[np.float64]]:
    size = len(coefficients)
    log_likelihood, gradient, curvature = 0.0, np.zeros(size), np.zeros((size, size))
    for span, rows in _with_intercept(x):
        logit, weight = rows @ coefficients, weights[span]
        probability = expit(logit)
        log_likelihood -= float(weight @ np.logaddexp(0, np.where(is_case[span], -logit, logit)))
        gradient += (weight * (is_case[span] - probability)) @ rows
        rows *= np.sqrt(weight * probability * (1 - probability))[:, None]
        curvature += rows.T @ rows
    return log_likelihood, gradient, curvature


def _with_intercept(x: NDArray[Any]) -> Iterator[tuple[slice, NDArray[np.float64]]]:
    """Yield float64 pieces, so that a million cells are never copied whole."""
    for start in range(0, len(x), _ROWS_AT_ONCE):
        span = slice(start, start + _ROWS_AT_ONCE)
        rows = np.ones((len(x[span]), x.shape[1] + 1))
        rows[:, 1:] = x[span]
        yield span, rows
