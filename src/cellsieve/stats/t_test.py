"""The t-test of a linear model's term."""

from typing import Any

import numpy as np

from .groups import Floats
from .linear import LinearModel


def has_replicates(model: LinearModel) -> bool:
    """Say whether the term and its error can be told. A lone sample's would pass for an effect."""
    n_alike = np.unique(model.term, return_counts=True)[1].max(initial=0)
    return bool(n_alike < len(model.term) - 1 and model.dof >= 2 and model.tolerance > 1e-3)


def t_statistics(model: LinearModel, values: Floats, least_variance: Any = 1e-30) -> Floats:
    """Divide each column's estimate of β by its standard error, on `dof − 1` degrees of freedom."""
    variance = (model.errors(values) ** 2).sum(axis=0) / (model.dof - 1)
    variance = np.maximum(variance / (model.tested @ model.tested), least_variance)
    return np.asarray(model.contrast @ values / np.sqrt(variance))


def sandwich_variance(model: LinearModel, values: Floats) -> Floats:
    """Give β's variance from each sample's own error (HC2; MacKinnon and White 1985)."""
    share = model.tested**2 / (model.tested @ model.tested)
    room = (1 - model.leverages - share).clip(1e-6)
    return np.asarray((share / room) @ model.errors(values) ** 2 / (model.tested @ model.tested))
