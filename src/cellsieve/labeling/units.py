"""The rows of the linear model: the things that are exchangeable if the condition does nothing."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from ..results import Design
from ..stats import (
    Codes,
    Floats,
    LinearModel,
    Mask,
    combine_codes,
    dense_codes,
    group_means,
    group_sums,
    precisions,
    ranks_within,
)

# Cells are gathered into about this many bundles, of which an arm has at least the second number.
_N_BUNDLES, _BUNDLES_AN_ARM = 100, 16


@dataclass(frozen=True, eq=False)
class Units:
    """Samples, or bundles of cells where those are the replicates.

    A block of the `model` is a pair, or the unpaired units of a stratum. `of_cell` is negative for
    a cell whose block has one value of the term only.
    """

    of_cell: Codes
    sizes: Codes
    model: LinearModel

    @classmethod
    def of(cls, design: Design) -> Self:
        unit = design.replicates if design.has_samples else _bundles(design)
        sizes = np.bincount(unit)
        donor, term = np.empty(len(sizes), np.intp), np.bincount(unit, design.term) / sizes
        donor[unit] = design.donors
        is_paired = np.bincount(donor)[donor] > 1
        block = dense_codes(np.where(is_paired, -1 - donor, _linked(design, unit, ~is_paired)))
        departs = ~np.isclose(term, group_means(term[:, None], block)[block, 0])
        # In an interaction, a pair without a case still shows what the condition does.
        kept = np.bincount(block, departs | (is_paired & (design.factors is not None)))[block] > 0
        of_samples = design.allowing_for(
            name
            for name in design.covariates
            if not (design.has_samples and design.is_of_cells(name))
        )
        terms = of_samples.covariate_matrix, design.main_effects
        covariates = np.hstack([group_means(each, unit) for each in terms])
        sizes = sizes[kept]
        model = LinearModel(
            term[kept], dense_codes(block[kept]), covariates[kept], precisions(sizes)
        )
        return cls(np.where(kept, np.cumsum(kept, dtype=np.int32) - 1, -1)[unit], sizes, model)

    def __len__(self) -> int:
        return len(self.sizes)

    def sums(self, x: Any) -> Floats:
        """Add up cells × columns by unit."""
        return group_sums(x, self.of_cell + 1, len(self) + 1)[1:]

    def means(self, x: Any) -> Floats:
        """Average cells × columns by unit."""
        return np.asarray(self.sums(x) / self.sizes[:, None])


def _linked(design: Design, unit: Codes, is_free: Mask) -> Codes:
    """A sample that spans strata has one label in all of them, so they are permuted as one."""
    if design.stratum is None:
        return np.zeros(len(is_free), np.intp)
    free, n_nodes = is_free[unit], len(is_free) + len(design.stratum_sizes)
    edges = np.ones(free.sum(), bool), (unit[free], len(is_free) + design.strata[free])
    graph = sparse.coo_array(edges, (n_nodes,) * 2)
    return np.asarray(connected_components(graph, directed=False)[1][: len(is_free)])


def _bundles(design: Design) -> Codes:
    """Gather like cells into bundles of one size, which are cheaper to permute."""
    n_cells = np.bincount(design.is_case, minlength=2)
    n_matched = int(design.stratum_sizes.min(axis=1).sum())
    size = min(len(design) // _N_BUNDLES, n_matched // _BUNDLES_AN_ARM)
    # A far larger arm gets larger bundles, and not more of them.
    sizes = np.maximum(size + 1, n_cells // _N_BUNDLES)
    labels = design.covariates.select_dtypes("category")
    kind = combine_codes(
        design.strata, design.settings, *(labels[name].cat.codes.to_numpy() for name in labels)
    )
    bundle = ranks_within(kind, design.draws) // sizes[design.is_case.astype(np.intp)]
    return combine_codes(kind, bundle)
