"""Which labels can be exchanged if the condition has no effect."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ..results import Design
from ..stats import Codes, Mask, dense_codes, shuffled_ranks

_BUNDLES_AN_ARM = 100
_MAX_BUNDLES = 2000


@dataclass(frozen=True)
class Units:
    """The things whose labels can be exchanged, within blocks."""

    of_cell: Codes
    """Negative for a cell that no comparison uses."""
    is_case: Mask
    block: Codes
    is_paired: Mask
    sizes: Codes


def exchangeable_units(design: Design, rng: np.random.Generator) -> Units:
    """Find the units and their blocks: a pair, or the unpaired samples of a stratum."""
    unit = design.replicates if design.has_samples else _bundles(design, rng)
    used = (unit >= 0) & (design.stratum_sizes[design.strata, 1] > 0)
    _, first, unit = np.unique(unit[used], return_index=True, return_inverse=True)
    is_case, donor = design.is_case[used][first], design.donors[used][first]
    is_paired = np.bincount(donor)[donor] == 2

    # A sample that spans strata has one label in all of them, so they are permuted as one.
    n_units, strata = len(first), design.strata[used]
    free = ~is_paired[unit]
    n_nodes = n_units + len(design.stratum_sizes)
    links = coo_array((np.ones(free.sum()), (unit[free], n_units + strata[free])), (n_nodes,) * 2)
    linked = connected_components(links, directed=False)[1][:n_units]
    block = dense_codes(np.where(is_paired, -1 - donor, linked))

    share_of_cases = np.bincount(block, is_case) / np.bincount(block)
    kept = ((share_of_cases > 0) & (share_of_cases < 1))[block]
    of_cell = np.full(len(used), -1)
    of_cell[used] = np.where(kept, np.cumsum(kept) - 1, -1)[unit]
    sizes = np.bincount(unit)[kept]
    return Units(of_cell, is_case[kept], dense_codes(block[kept]), is_paired[kept], sizes)


def _bundles(design: Design, rng: np.random.Generator) -> Codes:
    """Gather independent cells into random bundles of one size, which are cheaper to permute."""
    smaller_arm = design.stratum_sizes.min(axis=1).sum()
    size = -(-smaller_arm // _BUNDLES_AN_ARM)
    arm = 2 * design.strata + design.is_case
    bundle = shuffled_ranks(arm, rng) // size
    # Once an arm is twenty times the other, more of its cells add nothing.
    most = np.ceil(design.stratum_sizes.min(axis=1) * _MAX_BUNDLES / smaller_arm)
    return np.where(bundle < most[design.strata], arm * _MAX_BUNDLES + bundle, -1)
