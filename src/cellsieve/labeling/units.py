"""The things whose labels can be exchanged if the condition has no effect."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ..results import Design
from ..stats import (
    Codes,
    Floats,
    Mask,
    combine_codes,
    dense_codes,
    group_means,
    group_sums,
    shuffled_ranks,
)

_BUNDLES_AN_ARM = 50
_MAX_BUNDLES = 400


@dataclass(frozen=True, eq=False)
class Units:
    """Samples, or bundles of independent cells, exchangeable within blocks.

    A block is a pair, or the unpaired units of a stratum. `of_cell` is negative for a cell that no
    comparison uses; the other arrays have one row a unit.
    """

    of_cell: Codes
    is_case: Mask
    block: Codes
    is_paired: Mask
    sizes: Codes
    covariates: Floats

    @classmethod
    def of(cls, design: Design, rng: np.random.Generator) -> Self:
        unit = design.replicates if design.has_samples else _bundles(design, rng)
        used = (unit >= 0) & (design.stratum_sizes[design.strata, 1] > 0)
        _, first, unit = np.unique(unit[used], return_index=True, return_inverse=True)
        is_case, donor = design.is_case[used][first], design.donors[used][first]
        is_paired = np.bincount(donor)[donor] == 2
        # A sample that spans strata has one label in all of them, so they are permuted as one.
        n_units, strata = len(first), design.strata[used]
        free = ~is_paired[unit]
        n_nodes = n_units + len(design.stratum_sizes)
        edges = np.ones(free.sum()), (unit[free], n_units + strata[free])
        linked = connected_components(coo_array(edges, (n_nodes,) * 2), directed=False)[1]
        block = dense_codes(np.where(is_paired, -1 - donor, linked[:n_units]))
        share_of_cases = np.bincount(block, is_case) / np.bincount(block)
        kept = ((share_of_cases > 0) & (share_of_cases < 1))[block]
        of_cell = np.full(len(used), -1)
        of_cell[used] = np.where(kept, np.cumsum(kept) - 1, -1)[unit]
        of_samples = design.allowing_for(
            name
            for name in design.covariates
            if not (design.has_samples and design.is_of_cells(name))
        )
        covariates = group_means(of_samples.covariate_matrix[used], unit)[kept]
        sizes = np.bincount(unit)[kept]
        return cls(
            of_cell, is_case[kept], dense_codes(block[kept]), is_paired[kept], sizes, covariates
        )

    def __len__(self) -> int:
        return len(self.sizes)

    def means(self, x: Any) -> Floats:
        """Average the cells of each unit. A unit with none gets zeros."""
        unit = self.of_cell + 1
        sizes = np.bincount(unit, minlength=len(self) + 1).clip(1)
        return np.asarray((group_sums(x, unit, len(sizes)) / sizes[:, None])[1:])

    def precisions(self, means: Floats) -> Floats:
        """Weight a unit by 1 / (variance between donors + 1 / cells): DerSimonian and Laird.

        `means` are in standard deviations of a cell.
        """
        sizes = self.sizes.astype(np.float64)
        squares = (UnitModel(self, sizes).project(means) ** 2).mean(axis=1)
        room = 1 - sizes / np.bincount(self.block, sizes)[self.block]
        between = np.zeros(len(sizes))
        # A pair shares its donor, so its samples differ less than unpaired ones.
        for kind in self.is_paired, ~self.is_paired:
            if kind.any():
                excess = squares[kind].sum() - room[kind].sum()
                between[kind] = max(excess, 0) / (sizes * room)[kind].sum()
        return np.asarray(1 / (between + 1 / sizes))


class UnitModel:
    """Weighted least squares on the units' blocks and covariates."""

    def __init__(self, units: Units, weights: Floats) -> None:
        self.units, self.roots = units, np.sqrt(weights)[:, None]
        self._weights, self._totals = weights, np.bincount(units.block, weights)
        left, sizes, _ = np.linalg.svd(self._centered(units.covariates), full_matrices=False)
        self._basis = left[:, sizes > 1e-6 * self.roots.max()]
        self.rank = self._basis.shape[1]
        self.dof = int(np.count_nonzero(weights) - np.count_nonzero(self._totals)) - self.rank

    def with_sizes(self, sizes: Floats) -> "UnitModel":
        """Give the model for means of only this many cells of each unit."""
        between = (1 / self._weights - 1 / self.units.sizes).clip(0)
        return UnitModel(self.units, 1 / (between + 1 / sizes))

    def project(self, values: Floats) -> Floats:
        """Give the residuals of units × columns, each times the root of its weight."""
        centered = self._centered(values)
        return np.asarray(centered - self._basis @ (self._basis.T @ centered))

    @cached_property
    def arm(self) -> Floats:
        """What blocks and covariates leave of the condition."""
        return self.project(self.units.is_case[:, None].astype(np.float64))[:, 0]

    @property
    def contrast(self) -> Floats:
        """The coefficients that turn the units' means into case minus control."""
        return np.asarray(self.arm * self.roots[:, 0] / max(float(self.arm @ self.arm), 1e-12))

    def _centered(self, values: Floats) -> Floats:
        block = self.units.block
        sums = group_sums(values, block, len(self._totals), self._weights)
        means = sums / self._totals.clip(1e-300)[:, None]
        return np.asarray((values - means[block]) * self.roots)


def _bundles(design: Design, rng: np.random.Generator) -> Codes:
    """Gather like cells into random bundles of one size, which are cheaper to permute."""
    smaller_arm = int(design.stratum_sizes.min(axis=1).sum())
    size = max(-(-smaller_arm // _BUNDLES_AN_ARM), 1)
    labels = design.covariates.select_dtypes("category")
    kind = combine_codes(
        design.strata, design.is_case, *(labels[name].cat.codes.to_numpy() for name in labels)
    )
    bundle = shuffled_ranks(kind, rng) // size
    # Once an arm is many times the other, more of its cells add nothing.
    arm_sizes = np.bincount(design.is_case)[design.is_case.astype(np.intp)]
    most = np.ceil(np.bincount(kind)[kind] * _MAX_BUNDLES / arm_sizes)
    return np.where(bundle < most, kind.astype(np.int64) * _MAX_BUNDLES + bundle, -1)
