"""Step 3: does anything go with the condition? One Bayes factor over samples, and its p-value.

Each sample is reduced to features that ignore the labels: the share of its cells in each tail of
each candidate; the pseudobulk of the genes that vary most between samples; and its share in a
state of its own. For a feature's residuals f, and the term's u of unit length,

    log B = −½·(dof + d₀)·log(1 − cos²·g / (1 + g)) − ½·log(1 + g)      cos = u·f / √(f·f + d₀)

This is Zellner's g-prior on the effect, with a variance moderated as in Smyth (2004). The statistic
is the prior-weighted mean of B, and its null distribution comes from resampling u.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from math import log1p
from typing import Any

import numpy as np
from scipy.special import logsumexp

from ..results import Caution
from ..stats import (
    Floats,
    LinearModel,
    directions,
    evenly,
    n_permutations,
    permutation_rank,
    precisions,
    rotation_p_value,
    spans,
)
from . import priors
from .private import own_states
from .tails import tail_shares
from .units import Units
from .within import Narrow

_LEVEL = 0.05
# Permutation is at its floor where at most this share of the other labellings do as well.
_RIVALS = 0.002
# Arms within a third of one size are even, and unequal variances then do little harm.
_UNEVEN = 0.2
_SMALLEST_P = 1e-30
_MAX_PEAKS = 32
# `exp` is slow where it underflows.
_NEGLIGIBLE_LOG = -60
# So many Bayes factors stay in the processor's cache from step to step.
_CACHED_FACTORS = 100_000
_FEW_UNITS = 3
# The nearest sample is sought among so many, which keeps the work linear in the donors.
_MAX_NEIGHBORS = 500


@dataclass(frozen=True)
class Evidence:
    """A p-value (NaN if the design allows none), the test's name, and the kind of its caution."""

    p_value: float
    test: str
    limit: str = ""


@dataclass(frozen=True)
class Expected:
    """Candidates that are known to matter, so that their means are tested too."""

    #: Units × candidates.
    levels: Floats
    #: The prior weights of a rise in each, and then of a fall.
    weights: Floats
    #: Whether they are stored states, beside whose tails nothing else is tested.
    is_all: bool


class Association:
    """The test of these units, from their `pseudobulk` and the cells' `residuals` on candidates."""

    def __init__(
        self,
        units: Units,
        pseudobulk: Floats,
        residuals: Narrow,
        *,
        has_samples: bool,
        expected: Expected | None = None,
    ) -> None:
        self.units, self.model, self._has_samples = units, units.model, has_samples
        self._term = directions(self.model, self.model.term[None])[0]
        n_genes = int(np.clip(priors.GENES_PER_DOF * self.model.dof, *priors.N_GENES))
        left = self.model.residuals(pseudobulk)
        order = np.argsort(-np.einsum("sg,sg->g", left, left), kind="stable")
        pseudobulk = pseudobulk[:, order[:n_genes]]
        own = _own_variances(units, pseudobulk)
        # Permutation within pairs holds whatever the variances, and a lone sample's is its effect.
        is_weighted = has_samples and np.bincount(self.model.block).max() > 2
        self._scales = own / own.mean() if is_weighted and not _is_lone(self.model) else 1
        self._tails = self._tail_features(residuals)
        upper, lower = (each.reshape(len(units), -1) for each in np.split(self._tails, 2, axis=2))
        #: Each unit's own candidate, if samples are the units.
        self.own, self._excess = None, np.zeros((len(units), 1))
        self._of_axis: tuple[Floats, float] | None = None

        gained, changed, of_genes, _, of_own = priors.WEIGHTS
        most = priors.NEAREST * own.mean()
        kinds = [_kind(upper, gained, priors.TAIL_DOF)]
        if expected is not None:
            levels = self._moderated(expected.levels, priors.GENE_DOF, most)
            kinds.append(_kind(np.hstack([levels, -levels]), expected.weights))
        if expected is None or not expected.is_all:
            if has_samples and len(units) > 1:
                self.own, self._excess = self._own_feature(residuals)
            genes = self._moderated(pseudobulk, priors.GENE_DOF, most)
            self._of_axis = pseudobulk, own.mean()
            kinds += [
                _kind(np.hstack([lower, -upper]), changed, priors.TAIL_DOF),
                _kind(genes, of_genes, is_two_sided=True),
                _kind(self._excess, of_own),
            ]
        self._kinds = kinds

    def test(self, rng: np.random.Generator) -> Evidence:
        """Permute the term, and rotate it where permutation has reached its floor."""
        if untestable(self.model):
            return Evidence(np.nan, "none", "untestable")
        name = f"permutation of {'samples' if self._has_samples else 'cells'}"
        # Donors' own clusters lie on the first axis, and would take the few ranks that are called.
        kinds = self._with_axis if n_permutations(self.model) < 2 / _LEVEL else self._kinds
        statistic = _Statistic(kinds, self.model.dof)
        n_extreme, n_tried, n_rivals = permutation_rank(self.model, statistic, rng)
        p_value = n_extreme / n_tried
        if _is_lone(self.model):
            # Rotation would call any outlying sample, and real donors do lie out.
            return Evidence(p_value, name, "lone_sample")
        # Real donors form clusters, which rotation would call if the arms roughly follow them.
        if n_rivals <= _RIVALS * n_tried:
            statistic = _Statistic(self._with_axis, self.model.dof)
            rotated = rotation_p_value(self.model, statistic, statistic.peaks(), rng)
            rotated *= priors.ROTATION
            # Where the floor is the level itself, the two tests must not each get a chance.
            p_value = min((n_extreme + 0.5) / n_tried, rotated)
            name = name.replace("permutation", "rotation") if p_value == rotated else name
        return Evidence(max(p_value, _SMALLEST_P), name, "few_replicates" * _is_weak(self.model))

    def evidence(
        self, residuals: Narrow | None = None, *, among: Any = None, sign: int = 1
    ) -> Floats:
        """Give each score's log Bayes factor for an upper tail that is gained, or with −1 lost.

        The scores, which by default are the candidates, are followed by their opposites.
        """
        tails = self._tails if residuals is None else self._tail_features(residuals, among)
        logs = _log_factors(
            np.tensordot(sign * self._term, tails, 1), self.model.dof + priors.TAIL_DOF
        )
        return np.asarray(logsumexp(logs, axis=0) - np.log(len(logs)))

    def level_evidence(self, levels: Floats) -> Floats:
        """Give each column's log Bayes factor for a change either way."""
        cosines = self._term @ self._moderated(levels, priors.GENE_DOF)
        return _log_factors(np.abs(cosines), self.model.dof + priors.GENE_DOF)

    @property
    def own_evidence(self) -> float:
        """The log Bayes factor for states of the samples' own."""
        return float(_log_factors(self._term @ self._excess, self.model.dof + priors.GENE_DOF)[0])

    def shows_tail(self, residuals: Narrow, among: Any, sign: int) -> bool:
        """Test by permutation whether a score or its opposite gains, or with −1 loses, a tail."""
        tails = self._tail_features(residuals, among).reshape(len(self.units), -1)

        def statistic(terms: Floats) -> Any:
            return logsumexp(
                _log_factors(sign * terms @ tails, self.model.dof + priors.TAIL_DOF), axis=1
            )

        rank = permutation_rank(self.model, statistic, np.random.default_rng(0))
        return rank.n_extreme <= _LEVEL * rank.n_tried

    def _own_feature(self, residuals: Narrow) -> tuple[Any, Floats]:
        own, excess = own_states(residuals, self.units)
        excess = self.model.residuals(excess[:, None] / self.model.roots / priors.OWN_SD)
        return own, excess / np.sqrt((excess**2).sum() + priors.GENE_DOF)

    @cached_property
    def _with_axis(self) -> list[tuple[Any, ...]]:
        """Add the pseudobulk's first axis, by which a rotation sees a shift of whole samples."""
        if self._of_axis is None:
            return self._kinds
        pseudobulk, between = self._of_axis
        # Scaling a balanced design by noisy variances would only turn its axis from the term.
        if abs(np.mean(np.sign(self.model.tested))) < _UNEVEN:
            residuals = self.model.residuals(pseudobulk)
        else:
            residuals = self._standardized(pseudobulk, self.units.sizes, between)
        axis = _first_axis(residuals, self.model)
        return [*self._kinds, _kind(axis, priors.WEIGHTS[3], is_two_sided=True)]

    def _tail_features(self, residuals: Narrow, among: Any = None) -> Floats:
        """Give units × tails × the scores and then their opposites.

        With `among`, the shares are of those cells, which another state's change spares.
        """
        units, rows, found = self.units, np.arange(len(residuals)), []
        if among is not None:
            rows = np.flatnonzero(among)
            sizes = np.bincount(units.of_cell[rows] + 1, minlength=len(units) + 1)[1:].clip(1)
            units = replace(units, sizes=sizes)
        for way in 1, -1:
            shares = tail_shares(residuals, units, rows, way)
            flat = shares.reshape(len(shares), -1)
            found.append(
                self._moderated(flat, priors.TAIL_DOF, sizes=units.sizes).reshape(shares.shape)
            )
        return np.dstack(found)

    def _moderated(
        self, values: Floats, prior_dof: float, most: float = np.inf, sizes: Any = None
    ) -> Floats:
        """Give f / √(f·f + d₀)."""
        model, sizes = self.model, self.units.sizes if sizes is None else sizes
        between = min(model.between(values, sizes, self._scales).mean(), most)
        residuals = self._standardized(values, sizes, between)
        return np.asarray(residuals / np.sqrt((residuals**2).sum(axis=0) + prior_dof))

    def _standardized(self, values: Floats, sizes: Any, between: float) -> Floats:
        """Give every unit a variance of 1, or small and variable ones would stand out."""
        residuals = self.model.weighted(precisions(sizes, between * self._scales)).residuals(values)
        return self.model.residuals(residuals / self.model.roots)


class _Statistic:
    """The log of the prior-weighted mean Bayes factor, less a constant, for rows of directions."""

    def __init__(self, kinds: list[tuple[Any, ...]], dof: int) -> None:
        self._features, self._log_weights, prior_dof, self._mirror = (
            np.hstack(parts, dtype=np.float32) for parts in zip(*kinds, strict=True)
        )
        self._dof = dof + prior_dof

    def __call__(self, terms: Floats) -> Any:
        found = np.empty(len(terms), np.float32)
        for span in spans(len(terms), _CACHED_FACTORS // len(self._dof) + 1):
            cosines = terms[span].astype(np.float32) @ self._features
            logs = _log_factors(cosines, self._dof, cosines * self._mirror)
            logs += self._log_weights
            peak = logs.max(axis=1, keepdims=True)
            logs -= peak
            logs.clip(_NEGLIGIBLE_LOG, None, out=logs)
            found[span] = peak[:, 0] + np.log(np.exp(logs, out=logs).sum(axis=1))
        return found

    def peaks(self) -> Floats:
        """Give the features about whose directions it is highest."""
        reach = _log_factors(np.linalg.norm(self._features, axis=0), self._dof)
        best = np.argsort(-reach - self._log_weights, kind="stable")[:_MAX_PEAKS]
        return self._features[:, best].T.astype(np.float64)


def _log_factors(cosines: Any, dof: Any, least: Any = 0) -> Floats:
    """Give log B, where `dof` includes d₀."""
    logs = np.maximum(cosines, least)
    logs *= logs
    logs *= -priors.EFFECT / (1 + priors.EFFECT)
    logs += 1
    np.log(logs, out=logs)
    logs *= -dof / 2
    logs -= log1p(priors.EFFECT) / 2
    return np.asarray(logs)


def _kind(
    features: Floats, weight: Any, prior_dof: float = priors.GENE_DOF, *, is_two_sided: bool = False
) -> tuple[Any, ...]:
    """Give the features with their log prior weights, d₀, and −1 where either sign counts.

    One weight is shared out evenly, between the signs too. The sign that fails adds a constant.
    """
    count = features.shape[1]
    weights = weight if np.ndim(weight) else np.full(count, weight / max(count, 1))
    is_used = weights > 0
    alike = (np.full(is_used.sum(), each) for each in (prior_dof, -is_two_sided))
    return features[:, is_used], np.log(weights[is_used] / (1 + is_two_sided)), *alike


def _first_axis(residuals: Floats, model: LinearModel) -> Floats:
    """Give f / √(f·f + d₀) of the first principal axis, whose variance the median axis measures."""
    dof = max(model.dof, 1)
    is_wide = len(residuals) <= residuals.shape[1]
    sizes, axes = np.linalg.eigh(residuals @ residuals.T if is_wide else residuals.T @ residuals)
    sizes = np.sqrt(sizes[::-1].clip(0))
    axis = axes[:, -1:] if is_wide else residuals @ axes[:, -1:] / (sizes[0] + 1e-30)
    squares = dof * sizes[0] ** 2 / (np.median(sizes[:dof]) ** 2 + 1e-30)
    return np.asarray(axis * np.sqrt(squares / (squares + priors.GENE_DOF)))


def _own_variances(units: Units, pseudobulk: Floats) -> Floats:
    """Give each sample's τ² from its distance to the nearest one, which a shared effect spares.

    Permutation fails without such weights where a few cases vary more than many controls.
    """
    x, counting = units.model.residuals(pseudobulk) / units.model.roots, 1 / units.sizes
    others = evenly(np.arange(len(x)), _MAX_NEIGHBORS)
    lengths = (x**2).mean(axis=1) - counting
    distances = lengths[others] + lengths[:, None] - 2 * x @ x[others].T / x.shape[1]
    distances[others, np.arange(len(others))] = np.inf
    nearest = distances.min(axis=1, initial=1e6).clip(0)
    typical = np.median(nearest) / 2 + 0.05 * counting
    return np.asarray(np.maximum(nearest - typical, typical))


def untestable(model: LinearModel) -> str:
    """Say why these units allow no test; nothing if they allow one."""
    is_estimable = model.dof >= 2 and model.tolerance > 1e-6
    if is_estimable and not (_is_lone(model) and n_permutations(model) < 1 / _LEVEL):
        return ""
    return str(Caution("untestable"))


def weakness(model: LinearModel) -> str:
    """Say so if these units are too few to show an ordinary effect."""
    return str(Caution("few_replicates")) * _is_weak(model)


def _is_weak(model: LinearModel) -> bool:
    """A small arm leaves little power, however large the other is."""
    n_others = len(model.term) - np.unique(model.term, return_counts=True)[1].max()
    return bool(n_permutations(model) < 2 / _LEVEL or n_others <= _FEW_UNITS)


def _is_lone(model: LinearModel) -> bool:
    """Whether all units but one have the same value of the term."""
    return bool(np.unique(model.term, return_counts=True)[1].max() >= len(model.term) - 1)
