"""Step 2: candidate states, found without the labels.

They start as varimax factors of two sets of components: of all genes, and of the variable genes,
where a small study's states lie. The axes on which samples differ most start a few more. Each is
then replaced by the discriminant of its own upper tail, in steps like FastICA's (Hyvärinen 1999).
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtri

from ..decomposition import varimax
from . import priors
from .discriminant import Components, principal_axes, soft_tail
from .features import Features
from .within import Narrow


@dataclass(frozen=True, eq=False)
class Candidates:
    """Gene weights, and the learning cells' scores on them, with the longer tail upwards."""

    components: Components
    weights: Narrow
    scores: Narrow
    #: The scores, less each sample's mean.
    residuals: Narrow

    @classmethod
    def find(cls, features: Features, n_components: int | None) -> Self:
        n_cells = len(features)
        if n_components is None:
            n_components = round(priors.COMPONENTS_PER_DOUBLING * np.log2(n_cells))
            n_components = min(n_components, n_cells // 4)
        components = Components.of(features, n_components)
        starts = [features.scale * _rotated(components.axes)]
        if features.variability is not None:
            scale = np.sqrt(features.variability) * features.scale
            count = min(priors.VARIABLE_COMPONENTS, n_components)
            starts.append(scale * _rotated(principal_axes(features.scatter_times, scale, count)[1]))
        if features.units.model.dof > 0:
            starts.append(features.scale * _sample_axes(components))
        weights = np.hstack(starts)
        tails = features.within.centered(features.scores(weights))
        tails *= np.sign(np.einsum("ik,ik,ik->k", tails, tails, tails))
        cut = np.float32(-ndtri(min(priors.TAIL_CELLS / np.sqrt(n_cells), 0.2)))
        for _ in range(priors.ROUNDS):
            top = soft_tail(tails / (tails.std(axis=0) + 1e-30), cut)
            top = features.within.centered(top)
            top /= np.linalg.norm(top, axis=0) + 1e-30
            weights, scores = components.discriminant(top[..., None], np.zeros(n_cells, np.intp))
            tails = features.within.centered(scores)
        return cls(components, weights, scores, tails)


def _rotated(axes: Narrow) -> Narrow:
    return axes @ varimax(axes) if axes.size else axes


def _sample_axes(components: Components) -> Narrow:
    """Give the pseudobulk's principal axes, damped along the components that cells vary on too."""
    features, axes, variances = components.features, components.axes, components.variances
    levels = features.units.model.residuals(features.levels) * features.spread.T
    levels = levels.astype(np.float32)
    found = principal_axes(lambda v: levels.T @ (levels @ v), features.scale, priors.SAMPLE_AXES)[1]
    return np.asarray(found - axes * (1 - variances[-1] / variances) @ (axes.T @ found))
