"""How a comparison's cells fall into samples, and the contrast of the arms that respects them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, sparse, special
from scipy.sparse.csgraph import connected_components

from ..results import Design
from ..stats import Codes, Floats, combine_codes, group_sums

# Past about this many cells, a sample's mean is limited by the donor and not by counting.
_ENOUGH_CELLS = 100
# With less than this share of the arms' difference left by the covariates, it is theirs.
_MIN_UNCONFOUNDED = 1e-3
_RIDGE = 0.1


@dataclass(frozen=True)
class Replicates:
    """The parts of a comparison: a part is the cells of one replicate in one stratum.

    A replicate is a sample, or all samples of one donor in one arm. Arms are compared within
    blocks: a donor's parts in a stratum if it has both arms there, or else the stratum's others.
    Every array but `part` has one entry for each part.
    """

    part: Codes
    sizes: Codes
    is_case: NDArray[np.bool_]
    stratum: Codes
    replicate: Codes
    block: Codes
    #: Parts × terms: what is regressed out along with the blocks.
    covariates: Floats

    @classmethod
    def of(cls, design: Design) -> "Replicates":
        is_case, nothing = design.is_case, np.full(len(design), -1)
        sample, pair, stratum = (
            nothing if each is None else each
            for each in (design.sample, design.pair, design.stratum)
        )
        replicate = combine_codes(is_case, pair, np.where(pair < 0, sample, -1))
        part = combine_codes(replicate, stratum)
        first = np.unique(part, return_index=True)[1]
        is_case, pair, stratum = is_case[first], pair[first], stratum[first]
        visit = combine_codes(pair, stratum)
        in_both_arms = (np.bincount(visit) > 1)[visit]
        block = combine_codes(np.where(in_both_arms, pair, -1), stratum)
        no_terms = np.empty((len(first), 0))
        return cls(part, np.bincount(part), is_case, stratum, replicate[first], block, no_terms)

    @property
    def n_replicates(self) -> int:
        return int(self.replicate.max()) + 1

    @cached_property
    def df(self) -> int:
        """The degrees of freedom left for differences between replicates."""
        membership = sparse.coo_array((np.ones(len(self.block)), (self.block, self.replicate)))
        n_baselines = connected_components(membership @ membership.T, return_labels=False)
        return self.n_replicates - int(n_baselines) - int(self._terms.shape[1]) - 1

    @property
    def is_confounded(self) -> bool:
        """Whether the arm cannot be told from the covariates."""
        arm, weights = self.is_case[:, None].astype(np.float64), self._weights
        left, whole = (weights @ each**2 for each in (self._residuals(arm), self._less_block(arm)))
        return bool(left <= _MIN_UNCONFOUNDED * whole)

    def balance(self) -> Floats:
        """Weigh each control part, such that the controls have about the cases' covariates.

        This is entropy balancing, with a ridge that keeps the weights moderate.
        """
        controls, weights = ~self.is_case, np.ones(len(self.sizes))
        if not self._terms.shape[1]:
            return weights
        terms = self._less_block(self.covariates)
        gaps = terms[controls] - np.average(terms[self.is_case], 0, self.sizes[self.is_case])
        shares = self.sizes[controls] / self.sizes[controls].sum()

        def loss(tilt: Floats) -> tuple[float, Floats]:
            logs = gaps @ tilt + np.log(shares)
            value = special.logsumexp(logs) + _RIDGE * tilt @ tilt / 2
            return value, special.softmax(logs) @ gaps + _RIDGE * tilt

        tilt = optimize.minimize(loss, np.zeros(gaps.shape[1]), jac=True, method="L-BFGS-B").x
        weights[controls] = special.softmax(gaps @ tilt + np.log(shares)) / shares
        return weights

    def by_replicate(self, values: Floats) -> Floats:
        """Add up rows of parts × genes."""
        return group_sums(values, self.replicate, self.n_replicates)

    def arm_contrast(self) -> Floats:
        """Give the coefficients that turn the parts' means into case minus control."""
        arm = self._residuals(self.is_case[:, None].astype(np.float64))[:, 0]
        weighted = arm * self._weights
        return np.asarray(weighted / max(float(weighted @ arm), 1e-12))

    def arm_variance(self, means: Floats) -> Floats:
        """Estimate that contrast's variance for each gene from the scatter of the replicates."""
        contrast, weights = self.arm_contrast(), self._weights
        residuals = self._residuals(means - np.outer(self.is_case, contrast @ means))
        totals = np.bincount(self.replicate, weights)
        scatter = (1 / totals) @ self.by_replicate(weights[:, None] * residuals) ** 2
        leverage = np.bincount(self.replicate, contrast) ** 2 @ (1 / totals)
        return np.asarray(scatter * leverage / max(self.df, 1))

    def less_baselines(self, means: Floats) -> Floats:
        """Take out what blocks and covariates explain, and leave the arms' difference in."""
        arms = np.outer(self.is_case, self.arm_contrast() @ means)
        return arms + self._residuals(means - arms)

    @cached_property
    def _terms(self) -> Floats:
        """The covariates within blocks, made orthonormal under the weights."""
        roots = np.sqrt(self._weights)[:, None]
        left, lengths, _ = np.linalg.svd(roots * self._less_block(self.covariates), False)
        return np.asarray(left[:, lengths > 1e-6 * np.sqrt(self._weights.sum())] / roots)

    def _residuals(self, values: Floats) -> Floats:
        values = self._less_block(values)
        return np.asarray(values - self._terms @ ((self._terms.T * self._weights) @ values))

    @cached_property
    def _weights(self) -> Floats:
        whole = np.bincount(self.replicate, self.sizes)[self.replicate]
        return np.asarray(self.sizes / (1 + whole / _ENOUGH_CELLS))

    def _less_block(self, values: Floats) -> Floats:
        weights = self._weights
        totals = np.bincount(self.block, weights)
        means = group_sums(values, self.block, len(totals), weights) / totals[:, None]
        return np.asarray(values - means[self.block])
