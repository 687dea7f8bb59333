"""Empirical Bayes shrinkage of many estimates, most of which are only noise."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

# The variance of a z-score under each component of the prior, and that component's first weight.
_VARIANCES = np.array([1, 2.5, 10, 100], np.float32)[:, None, None]
_WEIGHTS = np.array([0.6, 0.25, 0.1, 0.05], np.float32)[:, None]
_EM_ROUNDS = 5


def shrinkage_factors(z_squared: NDArray[Any], groups: Iterable[Any]) -> NDArray[np.float32]:
    """Give the share of each estimate that is real: features × contrasts, from 0 to 1.

    The prior is a scale mixture of normals (Stephens 2017), fitted to each contrast within each
    group of features.
    """
    factors = np.empty(z_squared.shape, np.float32)
    for group in groups:
        likelihood = np.exp(z_squared[group].clip(0, 150).astype(np.float32) / (-2 * _VARIANCES))
        likelihood /= np.sqrt(_VARIANCES)
        prior = np.tile(_WEIGHTS, z_squared.shape[1])
        for _ in range(_EM_ROUNDS):
            total = np.einsum("kgc,kc->gc", likelihood, prior)
            prior = prior * np.einsum("kgc,gc->kc", likelihood, 1 / total) + 0.02
            prior[0] += 2
            prior /= prior.sum(axis=0)
        real = np.einsum("kgc,kc->gc", likelihood, prior * (1 - 1 / _VARIANCES[:, 0]))
        factors[group] = real / np.einsum("kgc,kc->gc", likelihood, prior)
    return factors
