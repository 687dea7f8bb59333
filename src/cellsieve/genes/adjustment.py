"""Linear adjustment of a marker test for covariates, of samples or of cells."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from ..matrix import dense
from ..results import Design
from ..stats import Floats, group_means, group_sums
from .replicates import Replicates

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
    def of(cls, design: Design) -> Self:
        parts = Replicates.of(design)
        of_cells = [name for name in design.covariates if design.is_of_cells(name)]
        terms = design.allowing_for(of_cells).covariate_matrix
        others = design.allowing_for(design.covariates.columns.difference(of_cells, sort=False))
        sums = group_sums(terms, parts.part, len(parts.sizes))
        means = sums / parts.sizes[:, None]
        within, axes = np.linalg.eigh(dense(terms.T @ terms) - sums.T @ means)
        varies = within > _ROUNDING * len(design)
        covariates = group_means(others.covariate_matrix, parts.part)
        basis = axes[:, varies] / np.sqrt(within[varies])
        # What does not vary within the parts, as a batch that is all of one arm, lies between them.
        covariates = np.hstack([parts.covariates, covariates, means @ axes[:, ~varies]])
        return cls(replace(parts, covariates=covariates), terms, means, basis)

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
