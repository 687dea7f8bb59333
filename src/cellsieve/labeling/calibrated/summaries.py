"""Reduce the cells to one row of features a replicate, without looking at the condition."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from .arrays import Codes, Floats, Mask, dense_codes, group_sums, shuffled_ranks, spans
from .design import Design

# A cell counts towards a tail by a ramp between these two shares of all cells.
_TAILS = np.array([[0.15, 0.05], [0.04, 0.015], [0.008, 0.002]])
_FEWEST_TAIL_CELLS = 10
# Means are winsorised at this share, so that a few wild cells do not set their variance.
_WILD = 0.005
_PRIOR_CELLS = 10
_CELLS_FOR_QUANTILES = 50_000
_BUNDLES_AN_ARM = 100
_MOST_BUNDLES = 2000


@dataclass(frozen=True)
class Units:
    """The things whose labels can be exchanged, within blocks."""

    of_cell: Codes
    """Negative for a cell that no comparison uses."""
    is_case: Mask
    block: Codes
    is_paired: Mask
    sizes: Codes


@dataclass(frozen=True)
class Features:
    """Units × features in standard deviations of a cell. Components' means come first, then tails."""

    values: Floats
    n_means: int
    skewness: Floats
    """Of a single cell, for each tail."""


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
    most = np.ceil(design.stratum_sizes.min(axis=1) * _MOST_BUNDLES / smaller_arm)
    return np.where(bundle < most[design.strata], arm * _MOST_BUNDLES + bundle, -1)


def unit_features(embedding: NDArray[Any], design: Design, units: Units) -> Features:
    """Average, in each unit, every principal axis and the crowding of both its tails."""
    origins = design.stratum_means(embedding, np.ones(len(embedding), dtype=bool))
    cells = np.flatnonzero(units.of_cell >= 0)

    def centred(rows: Codes) -> Floats:
        return np.asarray(embedding[rows] - origins[design.strata[rows]])

    some = centred(cells[:: -(-len(cells) // _CELLS_FOR_QUANTILES)])
    axes = _principal_axes(some)
    some = some @ axes
    tails = _TAILS[: max(1, (_TAILS.mean(axis=1) * len(cells) >= _FEWEST_TAIL_CELLS).sum())]
    lowest, highest = np.quantile(some, [_WILD, 1 - _WILD], axis=0)
    starts, ends = np.quantile(some, np.concatenate([tails, 1 - tails]).T, axis=0)
    outwards = np.repeat([-1, 1], len(tails))[:, None]
    slopes = outwards / np.maximum(np.abs(ends - starts), 1e-3)

    n_units, n_axes = len(units.sizes), axes.shape[1]
    sums = np.zeros((n_units, n_axes * (1 + len(starts))))
    squares = np.zeros(sums.shape[1])
    for span in spans(len(cells)):
        x = centred(cells[span]) @ axes
        crowding = ((x[:, None, :] - starts) * slopes).clip(0, 1)
        features = np.hstack([x.clip(lowest, highest), crowding.reshape(len(x), -1)])
        sums += group_sums(features, units.of_cell[cells[span]], n_units)
        squares += np.einsum("ij,ij->j", features, features)
    means = sums / units.sizes[:, None]
    variance = squares / len(cells) - (sums.sum(axis=0) / len(cells)) ** 2
    # Shifts are measured against the spread within samples: the total spread grows with the shift.
    within = (squares - (sums * means).sum(axis=0) + _PRIOR_CELLS * variance)[:n_axes]
    variance[:n_axes] = within / (len(cells) - n_units + _PRIOR_CELLS)
    spread = np.sqrt(variance.clip(1e-9))
    return Features(means / spread, n_axes, 1 / spread[n_axes:].clip(0.05))


def _principal_axes(x: Floats) -> Floats:
    """Turn any embedding to its principal axes, along which small populations tend to lie."""
    covariance = x.T @ x / len(x)
    # Equal variances would leave the axes to rounding error: favour the earlier column.
    covariance += np.diag(np.diag(covariance) * np.linspace(0.01, 0, len(covariance)))
    variances, axes = np.linalg.eigh(covariance)
    real = variances > 1e-10 * variances[-1]
    return np.asarray(axes[:, real] / np.sqrt(variances[real]))[:, ::-1]
