"""Any classifier as a function from an embedding to scores between 0 and 1."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import InputError
from ..stats import fit_logistic
from .choices import CHOICES

Scorer = Callable[[NDArray[Any]], NDArray[np.float64]]

#: The names under which the method as published runs its logistic regression.
LOGISTIC = ("auto", "logistic")
# liblinear copies its input at 16 bytes a value, and 60 weights need no more cells than this.
_MAX_SVM_CELLS = 200_000


def check_classifier(classifier: Any) -> None:
    """Refuse anything but a known name or a scikit-learn classifier that gives graded output."""
    if isinstance(classifier, str) and classifier in CHOICES["classifier"]:
        return
    if isinstance(classifier, type):
        raise InputError(f"classifier must be an instance: pass {classifier.__name__}().")
    graded = hasattr(classifier, "predict_proba") or hasattr(classifier, "decision_function")
    if not (graded and hasattr(classifier, "fit") and hasattr(classifier, "get_params")):
        raise InputError(
            "classifier must be 'auto', 'logistic', 'svm' or a scikit-learn classifier with "
            f"predict_proba or decision_function, not {classifier!r}."
        )


def fit_scorer(
    classifier: Any,
    x: NDArray[Any],
    is_case: NDArray[np.bool_],
    *,
    weights: NDArray[np.float64] | None = None,
    seed: int = 0,
) -> Scorer:
    """Train a fresh copy of `classifier`, and return the function that scores cells with it."""
    if classifier in LOGISTIC:
        return fit_logistic(x, is_case, weights=weights).scores

    from sklearn.utils.validation import has_fit_parameter

    estimator = _fresh_estimator(classifier, seed)
    rng = np.random.default_rng(seed)
    if classifier == "svm" and len(x) > _MAX_SVM_CELLS:
        rows = _at_most_per_arm(is_case, _MAX_SVM_CELLS // 2, rng)
        weights = _keeping_arm_totals(is_case, weights, rows)
        x, is_case = x[rows], is_case[rows]
    if weights is None:
        estimator.fit(x, is_case)
    elif has_fit_parameter(estimator, "sample_weight"):
        estimator.fit(x, is_case, sample_weight=weights / weights.mean())
    else:
        rows = rng.choice(len(x), len(x), p=weights / weights.sum())
        estimator.fit(x[rows], is_case[rows])

    if hasattr(estimator, "predict_proba"):
        return lambda new: np.asarray(estimator.predict_proba(new)[:, 1], dtype=np.float64)
    platt = fit_logistic(estimator.decision_function(x)[:, None], is_case, weights=weights)
    return lambda new: platt.scores(estimator.decision_function(new)[:, None])


def _fresh_estimator(classifier: Any, seed: int) -> Any:
    from sklearn.base import clone
    from sklearn.svm import LinearSVC

    estimator = LinearSVC(dual=False) if classifier == "svm" else clone(classifier)
    unseeded = [
        name
        for name, value in estimator.get_params().items()
        if name.split("__")[-1] == "random_state" and value is None
    ]
    return estimator.set_params(**dict.fromkeys(unseeded, seed % 2**32))


def _at_most_per_arm(
    is_case: NDArray[np.bool_], most: int, rng: np.random.Generator
) -> NDArray[np.intp]:
    arms = np.flatnonzero(is_case), np.flatnonzero(~is_case)
    return np.concatenate([rng.permutation(rows)[:most] for rows in arms])


def _keeping_arm_totals(
    is_case: NDArray[np.bool_], weights: NDArray[np.float64] | None, rows: NDArray[np.intp]
) -> NDArray[np.float64]:
    weights = np.ones(len(is_case)) if weights is None else weights
    growth = np.bincount(is_case, weights) / np.bincount(is_case[rows], weights[rows])
    return np.asarray(weights[rows] * growth[is_case[rows].astype(np.intp)])
