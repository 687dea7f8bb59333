"""The linear model of samples, which HiDDEN's test and its markers share.

    y_s = α_block(s) + x_s·γ + β·t_s + e_s,    Var(e_s) ∝ τ² + 1/n_s

A row is a sample of n_s cells, and y its pseudobulk or any other mean over them, in standard
deviations of a cell. A block is a pair or a stratum, x are covariates, and the tested term t is any
number. τ² is the variance between samples.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from .groups import Codes, Floats, group_sums

#: τ² where it is not estimated: past 100 cells, the donor limits a mean more than counting does.
TYPICAL_BETWEEN = 0.01


def precisions(sizes: Any, between: Any = TYPICAL_BETWEEN) -> Floats:
    """Give 1 / (τ² + 1/n), which is 0 for a sample without cells."""
    return np.asarray(sizes / (1 + between * sizes), np.float64)


@dataclass(frozen=True, eq=False)
class LinearModel:
    """Weighted least squares. Each array has one row a sample."""

    term: Floats
    block: Codes
    covariates: Floats
    weights: Floats

    def weighted(self, weights: Floats) -> Self:
        """Give the same model under other weights."""
        return replace(self, weights=weights)

    @cached_property
    def roots(self) -> Floats:
        return np.sqrt(self.weights)[:, None]

    @property
    def rank(self) -> int:
        """How many degrees of freedom the covariates take."""
        return int(self._basis.shape[1])

    @cached_property
    def dof(self) -> int:
        """The degrees of freedom that blocks and covariates leave; the term takes one of them."""
        return int(np.count_nonzero(self.weights) - np.count_nonzero(self._totals)) - self.rank

    def residuals(self, values: Floats) -> Floats:
        """Take blocks and covariates out of samples × columns, and multiply by √weight."""
        centered = self.within_blocks(values) * self.roots
        return np.asarray(centered - self._basis @ (self._basis.T @ centered))

    def errors(self, values: Floats) -> Floats:
        """As `residuals`, with the term taken out too."""
        return self.residuals(values) - np.outer(self.tested, self.contrast @ values)

    @cached_property
    def tested(self) -> Floats:
        """The term's own `residuals`."""
        return self.residuals(self.term[:, None])[:, 0]

    @cached_property
    def contrast(self) -> Floats:
        """The coefficients c for which c·y estimates β."""
        return np.asarray(self.tested * self.roots[:, 0] / (self.tested @ self.tested + 1e-12))

    @property
    def tolerance(self) -> float:
        """The share of the term's variance within blocks that the covariates leave."""
        whole = self.weights @ self.within_blocks(self.term[:, None])[:, 0] ** 2
        return float(self.tested @ self.tested / (whole + 1e-12))

    @cached_property
    def leverages(self) -> Floats:
        """How much each sample pulls the fit of blocks and covariates to itself."""
        of_block = self.weights / self._totals.clip(1e-300)[self.block]
        return np.asarray(of_block + (self._basis**2).sum(axis=1))

    def between(self, values: Floats, sizes: Any, scales: Any = 1, *, null: bool = True) -> Floats:
        """Estimate each column's τ² by the method of moments (DerSimonian and Laird 1986).

        Sample s has the variance τ²·scale_s + 1/n_s. With `null`, the term has no part in it.
        """
        room, residuals = 1 - self.leverages, self.residuals(values)
        if not null:
            room = room - self.tested * self.contrast / self.roots[:, 0]
            residuals = self.errors(values)
        weights = room.clip(0) * self.weights
        excess = np.einsum("sk,sk->k", residuals, residuals) - weights @ (1 / sizes)
        return np.asarray(excess.clip(0) / max((weights * scales).sum(), 1e-6))

    def within_blocks(self, values: Floats) -> Floats:
        """Subtract each block's weighted mean."""
        sums = group_sums(values, self.block, len(self._totals), self.weights)
        return np.asarray(values - (sums / self._totals.clip(1e-300)[:, None])[self.block])

    @cached_property
    def _totals(self) -> Floats:
        return np.asarray(np.bincount(self.block, self.weights), np.float64)

    @cached_property
    def _basis(self) -> Floats:
        """An orthonormal basis of the weighted covariates within blocks."""
        if not self.covariates.size:
            return np.zeros((len(self.term), 0))
        left, sizes, _ = np.linalg.svd(self.within_blocks(self.covariates) * self.roots, False)
        return np.asarray(left[:, sizes > 1e-6 * np.sqrt(self.weights.sum())])
