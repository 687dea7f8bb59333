"""How a comparison's cells fall into samples, and the contrast of the arms that respects them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, sparse, special
from scipy.sparse.csgraph import connected_components

from ..results import Design
from ..stats import Codes, Floats, LinearModel, combine_codes, group_means, group_sums, precisions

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
    term: Floats

    @classmethod
    def of(cls, design: Design) -> "Replicates":
        is_case, nothing = design.is_case, np.full(len(design), -1)
        sample, pair, stratum = (
            nothing if each is None else each
            for each in (design.sample, design.pair, design.stratum)
        )
        replicate = combine_codes(design.settings, pair, np.where(pair < 0, sample, -1))
        part = combine_codes(replicate, stratum)
        first = np.unique(part, return_index=True)[1]
        is_case, pair, stratum = is_case[first], pair[first], stratum[first]
        visit = combine_codes(pair, stratum)
        in_both_arms = (np.bincount(visit) > 1)[visit]
        block = combine_codes(np.where(in_both_arms, pair, -1), stratum)
        terms = (
            group_means(design.main_effects, part),
            group_means(design.term[:, None], part)[:, 0],
        )
        return cls(part, np.bincount(part), is_case, stratum, replicate[first], block, *terms)

    @property
    def n_replicates(self) -> int:
        return int(self.replicate.max()) + 1

    @cached_property
    def model(self) -> LinearModel:
        """The linear model of the parts. A replicate's weight is shared among its own."""
        whole = np.bincount(self.replicate, self.sizes)[self.replicate]
        weights = precisions(whole) * self.sizes / whole
        return LinearModel(self.term, self.block, self.covariates, weights)

    @cached_property
    def df(self) -> int:
        """The degrees of freedom left for differences between replicates."""
        membership = sparse.coo_array((np.ones(len(self.block)), (self.block, self.replicate)))
        n_baselines = connected_components(membership @ membership.T, return_labels=False)
        return self.n_replicates - int(n_baselines) - self.model.rank - 1

    @property
    def is_confounded(self) -> bool:
        """Whether the arm cannot be told from the covariates."""
        return self.model.tolerance <= _MIN_UNCONFOUNDED

    def balance(self) -> Floats:
        """Weigh each control part, such that the controls have about the cases' covariates.

        This is entropy balancing, with a ridge that keeps the weights moderate.
        """
        controls, weights = ~self.is_case, np.ones(len(self.sizes))
        if not self.model.rank:
            return weights
        terms = self.model.within_blocks(self.covariates)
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

    def arm_variance(self, means: Floats) -> Floats:
        """Estimate the contrast's variance for each gene from the scatter of the replicates."""
        model = self.model
        totals = np.bincount(self.replicate, model.weights)
        scatter = (1 / totals) @ self.by_replicate(model.roots * model.errors(means)) ** 2
        leverage = np.bincount(self.replicate, model.contrast) ** 2 @ (1 / totals)
        return np.asarray(scatter * leverage / max(self.df, 1))

    def less_baselines(self, means: Floats) -> Floats:
        """Take out what blocks and covariates explain, and leave the arms' difference in."""
        arms = np.outer(self.term, self.model.contrast @ means)
        return np.asarray(arms + self.model.errors(means) / self.model.roots)
