"""Sequencing depth that differs between the arms, which by itself moves every gene's mean log."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..matrix import Depths, Matrix, equalizing_shares, thin
from ..results import Design
from ..stats import Floats, group_means
from .adjustment import Adjustment
from .replicates import Replicates

# A difference in log depth counts from this size, and from two standard errors.
_MIN_DIFFERENCE = 0.05


@dataclass(frozen=True)
class CellDepths:
    """The known counts behind each cell's logs, and the number that seeds their thinning."""

    depths: Depths
    numbers: NDArray[np.uint32]

    def __getitem__(self, rows: Any) -> "CellDepths":
        return CellDepths(self.depths[rows], self.numbers[rows])

    def thinned(self, x: Matrix, keep: NDArray[np.float32], genes: NDArray[Any]) -> Matrix:
        """Keep this share of each cell's counts, by binomial draws."""
        numbers: NDArray[Any] = self.numbers
        return thin(x, self.depths, keep, numbers, genes)


def log_depths(depths: Depths) -> Floats:
    """Give the log of each cell's size factor, or without counts of its detected genes."""
    sizes = (depths.size_factors if depths.has_counts else depths.n_genes).astype(np.float64)
    known = np.isfinite(sizes) & (depths.n_genes > 0)
    return np.log(np.where(known, sizes, np.median(sizes[known]) if known.any() else 1))


def arms_differ(design: Design, depths: Depths) -> bool:
    """Say whether depth differs by more than the spread between samples allows for."""
    parts = Replicates.of(design)
    means = group_means(log_depths(depths)[:, None], parts.part)
    error = np.sqrt(parts.arm_variance(means)[0])
    return bool(abs(parts.model.contrast @ means[:, 0]) > max(_MIN_DIFFERENCE, 2 * error))


def kept_shares(depths: Depths, design: Design, adjustment: Adjustment) -> NDArray[np.float32]:
    """Thin the deeper arm as the test compares the arms: within pairs, strata and covariates."""
    parts, logs = adjustment.parts, adjustment.less_covariates(log_depths(depths))
    keep = equalizing_shares(np.exp(logs), design.depth_classes)
    # Those quantiles count cells, but the test weighs a small sample nearly as a large one.
    gap = parts.model.contrast @ (np.bincount(parts.part, logs + np.log(keep)) / parts.sizes)
    keep *= np.exp(-gap * design.term)
    return np.asarray(keep / keep.max(), np.float32)
