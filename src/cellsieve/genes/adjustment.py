"""Linear adjustment of a marker test for covariates, of samples or of cells."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from ..matrix import dense
from ..stats import Floats, group_sums
from .replicates import Replicates

# With less of its variance inside the samples, a covariate belongs to the samples.
_MIN_WITHIN = 0.1
_ROUNDING = 1e-8


@dataclass(frozen=True)
class Adjustment:
    """The covariates of a comparison, split by where their slopes can be learnt.

    Those that vary between the cells of a sample get their slopes from within the samples, at no
    cost in replicates. The others are terms of the regression across samples, in `parts`.
    """

    parts: Replicates
    #: Cells × terms, and its means in each part.
    terms: sparse.csr_array
    part_means: Floats
    #: Terms × the combinations of them that are orthonormal within the parts.
    basis: Floats

    @classmethod
    def of(cls, terms: sparse.csr_array, parts: Replicates, *, has_samples: bool) -> Self:
        n_cells = terms.shape[0]
        sums = group_sums(terms, parts.part, len(parts.sizes))
        means, squares = sums / parts.sizes[:, None], dense(terms.T @ terms)
        spread, axes = np.linalg.eigh(squares - np.outer(*2 * [sums.sum(axis=0)]) / n_cells)
        varies = spread > _ROUNDING * n_cells
        whitening = axes[:, varies] / np.sqrt(spread[varies])
        within, axes = np.linalg.eigh(whitening.T @ (squares - sums.T @ means) @ whitening)
        axes = whitening @ axes
        of_cells = within > (_MIN_WITHIN if has_samples else _ROUNDING)
        parts = replace(parts, covariates=means @ axes[:, ~of_cells] * np.sqrt(n_cells))
        return cls(parts, terms, means, axes[:, of_cells] / np.sqrt(within[of_cells]))

    @property
    def n_slopes(self) -> int:
        return int(self.basis.shape[1])

    @property
    def offsets(self) -> Floats:
        """Parts × slopes: what each part's mean gains from one unit of each slope."""
        return self.part_means @ self.basis

    def slopes(self, by_term: Floats, by_part: Floats) -> Floats:
        """Regress genes within the parts, given their sums by term and by part: slopes × genes."""
        if not self.n_slopes:
            return np.zeros((0, by_part.shape[1]))
        return np.asarray(self.basis.T @ (by_term - self.part_means.T @ by_part))

    def weighted(self, weights: Any) -> Floats:
        """Parts × slopes: the same for sums under weights that add up to zero in each part."""
        return group_sums(self.terms, self.parts.part, len(self.parts.sizes), weights) @ self.basis

    def less_covariates(self, values: Floats) -> Floats:
        """Take out of one value a cell what the covariates and blocks explain, but not the arm."""
        parts, part = self.parts, self.parts.part
        sums = np.bincount(part, values)[:, None]
        slopes = self.slopes(self.terms.T @ values[:, None], sums)
        means = sums / parts.sizes[:, None] - self.offsets @ slopes
        explained = (means - parts.less_baselines(means))[part] + self.terms @ (self.basis @ slopes)
        return np.asarray(values - explained[:, 0])
