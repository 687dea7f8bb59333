"""Step 1: the features, which are genes on one scale, centred within samples.

    y_ig = r_i·log(1 + c_ig / (r_i²·PSEUDOCOUNT))      z_ig = e_ig / √(v_g + floor)
    floor = VARIANCE_FLOOR·mean(v)·min(1, √(genes / cells))

c are counts, thinned so that the arms have the same depths, and r_i² is the cell's depth over the
median. For low counts this is a Pearson residual (Lause et al. 2021), and for high ones a log. e is
what samples and covariates leave of y, and v its variance. Values without counts are y as they are.
z is never formed: every use of it is a product of y with a narrow matrix, over row blocks.
"""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from ..matrix import Depths, Rows, Source, Thinned
from ..results import Design
from ..stats import Floats, combine_codes, one_hot, ranks_within
from . import priors
from .units import Units
from .values import Values
from .within import Narrow, WithinSamples

# The trend of variance in the mean is read from this many groups of genes, of at least this size.
_TREND_GROUPS, _TREND_GENES = 40, 50


def stabilized(
    genes: Source, depths: Depths | None, design: Design, keep: Any
) -> tuple[Source, Any]:
    """Give y and r, for log-normalised `genes` that keep these shares of their counts."""
    if depths is None or not depths.has_counts:
        return genes, np.ones(len(design), np.float32)
    depths = depths.filled()
    sizes = depths.size_factors * keep
    sizes /= np.median(sizes)
    roots = np.sqrt(sizes, dtype=np.float32)
    return Thinned(
        genes, depths, keep, design.draws, 1 / (priors.PSEUDOCOUNT * sizes), roots
    ), roots


def learning_rows(design: Design) -> Rows:
    """Choose the cells to learn from. An arm with too many gives up its largest samples' first."""
    chosen = np.ones(len(design), dtype=bool)
    for arm in design.is_case, ~design.is_case:
        n_others = int((~arm).sum())
        most = max(priors.MAX_IMBALANCE * n_others, priors.MIN_CAPPED)
        most = min(most, max(priors.MAX_CELLS // 2, priors.MAX_CELLS - n_others))
        if arm.sum() > most:
            kind = combine_codes(design.strata, design.donors if design.has_samples else arm)[arm]
            turn = ranks_within(kind, design.draws[arm]) + design.draws[arm] / 2**32
            chosen[arm] = (turn <= np.partition(turn, most - 1)[most - 1]) | (turn < 1)
    return np.flatnonzero(chosen)


class Features:
    """z for the `rows` of a fit that it learns from, whose values are y. Weights apply to y."""

    def __init__(self, y: Values, roots: NDArray[Any], design: Design, rows: Rows) -> None:
        self._y, self.rows, self.design, self.roots = y, rows, design.subset(rows), roots[rows]
        self.within = WithinSamples(self.design, self.roots)
        self._sums, by_gene = y.moments(self.within.terms, with_squares=True)
        squares, n_detected = by_gene.T
        self._coefficients = self.within.coefficients(self._sums)
        scatter = squares - np.einsum("tg,tg->g", self._sums, self._coefficients)
        # A smaller variance is the rounding of float32.
        is_used = (scatter > 1e-5 * squares) & (n_detected >= priors.MIN_DETECTED)
        self.variance = np.where(is_used, scatter, 0) / self.within.dof
        varies = self.variance[self.variance > 0]
        floor = priors.VARIANCE_FLOOR * varies.mean() if len(varies) else 1
        # Noise blurs the components as √(genes / cells), so more cells let scarcer genes in.
        floor *= min(1, np.sqrt(max(len(varies), 1) / len(self)))
        #: Genes × 1: z = e·scale.
        self.scale = ((self.variance > 0) / np.sqrt(self.variance + floor)).astype("f4")[:, None]
        #: Genes × 1: √v, or 1 for a constant gene.
        self.spread = np.sqrt(np.where(self.variance > 0, self.variance, 1), dtype="f4")[:, None]

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def units(self) -> Units:
        return Units.of(self.design)

    @cached_property
    def levels(self) -> Floats:
        """The `pseudobulk` of the `units`."""
        return self.pseudobulk(self.units)

    @cached_property
    def variability(self) -> Narrow | None:
        """Genes × 1: soft membership of the variable genes; None if too few show a trend."""
        genes = np.flatnonzero(self.variance)
        if len(genes) < 2 * _TREND_GENES:
            return None
        means = self._sums[: self.within.n_samples, genes].sum(axis=0) / len(self)
        # Centred values have no trend.
        abundance = np.log(means) if means.min() > 0 else np.zeros(len(genes))
        dispersion = np.log(self.variance[genes]) - abundance
        n_groups = min(len(genes) // _TREND_GENES, _TREND_GROUPS) if abundance.any() else 1
        groups = np.array_split(np.argsort(abundance, kind="stable"), n_groups)
        places = [np.median(abundance[group]) for group in groups]

        def trend(values: Floats, quantile: float) -> Any:
            return np.interp(abundance, places, [np.quantile(values[g], quantile) for g in groups])

        excess = dispersion - trend(dispersion, 0.5)
        z = excess / (trend(excess, 0.5) - trend(excess, 0.16)).clip(1e-3)
        membership = np.zeros_like(self.scale)
        membership[genes, 0] = expit(2 * (z - priors.VARIABLE_Z))
        return membership

    def scores(self, weights: Any) -> Narrow:
        """Give cells × columns: weighted sums of each cell's genes, less depth and covariates."""
        return self.within.adjusted(self._y.times(weights))

    def gene_sums(self, contrasts: Narrow) -> Narrow:
        """Give genes × columns: the transpose of `scores`."""
        return self._y.transposed_times(self.within.adjusted_transposed(contrasts))

    def scatter_times(self, weights: Narrow) -> Narrow:
        """Give eᵀe·weights, in one pass."""
        return self._y.scatter_times(weights, self.within.terms, self._coefficients @ weights)

    def pseudobulk(self, units: Units) -> Floats:
        """Give units × genes: the level m of each, in standard deviations of a cell."""
        members = one_hot(units.of_cell, self.roots.astype(np.float64))[:, -len(units) :]
        slopes = self._coefficients[self.within.n_samples :]
        explained = (members.T @ self.within.terms[:, self.within.n_samples :]) @ slopes
        if np.array_equal(units.of_cell, self.within.sample):
            sums = self._sums[: len(units)] - explained
        else:
            sums = self._y.moments(members, with_squares=False)[0] - explained
        return np.asarray(sums / (members.T @ self.roots)[:, None] / self.spread.T)
