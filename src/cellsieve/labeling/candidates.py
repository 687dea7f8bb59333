"""Step 2: candidate states, found without the labels.

They start as varimax factors of two sets of components: of all genes, and of the variable genes,
where a small study's states lie. The axes on which samples differ most start a few more. Each is
then replaced by the discriminant of its own upper tail, in steps like FastICA's (Hyvärinen 1999).
A programme that is weak in each of several cell types is learnt from all of them together.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import ndtri

from ..decomposition import varimax
from ..stats import Codes, correlations, lengths, rows_by_code
from . import priors
from .discriminant import Components, principal_axes
from .features import Features
from .tails import robust_scale, soft_tail
from .within import Narrow


@dataclass(frozen=True, eq=False)
class Candidates:
    """Gene weights, and the learning cells' scores on them, with the longer tail upwards."""

    components: Components
    weights: Narrow
    scores: Narrow
    #: The scores, less each sample's mean.
    residuals: Narrow

    @cached_property
    def correlations(self) -> Narrow:
        return correlations(self.residuals)

    @classmethod
    def find(
        cls, features: Features, n_components: int | None, shared: Callable[[], Narrow] | None
    ) -> Self:
        """`shared` gives the weights of further candidates, which are taken as they are."""
        components = _components(features, n_components)
        starts = _factors(components)
        if features.units.model.dof > 0:
            starts = np.hstack([starts, features.scale * _sample_axes(components)])
        weights, scores = _sharpened(components, starts)
        if shared is not None and (further := shared()).size:
            weights = np.hstack([weights, further])
            scores = np.hstack([scores, features.scores(further)])
        return cls(components, weights, scores, features.within.centered(scores))

    @classmethod
    def given(cls, components: Components, weights: Narrow, scores: Narrow) -> Self:
        """Take `weights` as they are, with their `scores`."""
        residuals = components.features.within.centered(scores)
        spread = residuals.std(axis=0) + 1e-30
        return cls(components, weights / spread, scores / spread, residuals / spread)

    @classmethod
    def stored(cls, features: Features, effects: Narrow) -> Self:
        """Take another study's states: genes × states, in standard deviations of a cell."""
        axes = effects * features.spread * features.scale
        weights, spanning = (features.scale * each for each in (axes, np.linalg.qr(axes)[0]))
        components = Components.spanning(features, spanning, features.scores(spanning))
        return cls.given(components, weights, features.scores(weights))


def shared_weights(features: Features, group: Codes) -> Narrow:
    """Give the candidates whose tail is most distinct in a second cell type, from all types."""
    components = _components(features, None)
    weights, scores = _sharpened(components, _factors(components))
    residuals = features.within.centered(scores)
    tails = []
    for rows in rows_by_code(group).values():
        middle, spread = robust_scale(residuals, rows)
        tails.append(soft_tail((residuals[rows] - middle) / spread, priors.TAILS[1]).mean(axis=0))
    order = np.argsort(-np.sort(tails, axis=0)[-2], kind="stable")
    return np.ascontiguousarray(
        weights[:, distinct(correlations(residuals), order, priors.N_SHARED)]
    )


def distinct(alike: Narrow, order: Codes, count: int) -> list[int]:
    """Pick columns in this order, passing over those whose correlation repeats an earlier one."""
    chosen = list[int]()
    for at in order.tolist():
        if len(chosen) < count and (alike[at, chosen] < priors.MAX_CORRELATION).all():
            chosen.append(at)
    return chosen


def _components(features: Features, count: int | None) -> Components:
    if count is None:
        count = round(priors.COMPONENTS_PER_DOUBLING * np.log2(len(features)))
        count = min(count, len(features) // 4)
    return Components.of(features, count)


def _factors(components: Components) -> Narrow:
    features = components.features
    starts = [features.scale * _rotated(components.axes)]
    if features.variability is not None:
        scale = np.sqrt(features.variability) * features.scale
        count = min(priors.VARIABLE_COMPONENTS, len(components.variances))
        axes = principal_axes(features.scatter_times, scale, count, len(features))[1]
        starts.append(scale * _rotated(axes))
    return np.hstack(starts)


def _sharpened(components: Components, weights: Narrow) -> tuple[Narrow, Narrow]:
    """Give the weights and scores of the discriminants of each column's own longer tail."""
    features, n_cells = components.features, len(components.features)
    scores = features.within.centered(features.scores(weights))
    scores *= np.sign(np.einsum("ik,ik,ik->k", scores, scores, scores))
    cut = np.float32(-ndtri(min(priors.TAIL_CELLS / np.sqrt(n_cells), 0.2)))
    for _ in range(priors.ROUNDS):
        top = features.within.centered(scores)
        del scores  # Each copy of cells × candidates counts on a small worker.
        top /= lengths(top) / np.sqrt(n_cells, dtype=np.float32)
        top = features.within.centered(soft_tail(top, cut))
        top /= lengths(top)
        weights, scores = components.discriminant(top[..., None], np.zeros(n_cells, np.intp))
    return weights, scores


def _rotated(axes: Narrow) -> Narrow:
    return axes @ varimax(axes) if axes.size else axes


def _sample_axes(components: Components) -> Narrow:
    """Give the pseudobulk's principal axes, damped along the components that cells vary on too."""
    features, axes, variances = components.features, components.axes, components.variances
    levels = features.units.model.residuals(features.levels) * features.spread.T
    levels = levels.astype(np.float32)
    found = principal_axes(
        lambda v: levels.T @ (levels @ v), features.scale, priors.SAMPLE_AXES, len(features)
    )[1]
    return np.asarray(found - axes * (1 - variances[-1] / variances) @ (axes.T @ found))
