"""Split columns of cells into each sample's level, the covariates' part and a residual.

    y_i = r_i·(m_sample(i) + x_i·γ) + e_i

r is the root of the cell's relative depth, and x are the covariates that vary within samples.
"""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ..results import Design
from ..stats import Mask, dense_codes, one_hot

Narrow = NDArray[np.float32]

# A smaller sample shows no spread about its own mean, so such samples are centred as one.
_MIN_CELLS = 3


class WithinSamples:
    """The least-squares fit of that equation, for any columns."""

    def __init__(self, design: Design, roots: NDArray[Any]) -> None:
        sample = design.replicates if design.has_samples else np.zeros(len(design), np.intp)
        self.sample = dense_codes(np.where(np.bincount(sample)[sample] < _MIN_CELLS, -1, sample))
        self.n_samples = int(self.sample.max()) + 1
        members, covariates = one_hot(self.sample, roots), _terms_of_cells(design)
        covariates.data = covariates.data * np.repeat(roots, np.diff(covariates.indptr))
        #: Cells × the samples and then the covariates, times r.
        self.terms = members
        if covariates.shape[1]:
            self.terms = sparse.hstack([members, covariates], format="csr", dtype=np.float32)
        self._totals = np.bincount(self.sample, np.square(roots, dtype=np.float64))[:, None]
        crossed = (covariates.T @ members).toarray().T
        self._covariate_means = crossed / self._totals
        within = (covariates.T @ covariates).toarray() - crossed.T @ self._covariate_means
        sizes, axes = np.linalg.eigh(within)
        is_real = sizes > 1e-8 * len(sample)
        self._inverse = axes[:, is_real] / sizes[is_real] @ axes[:, is_real].T
        self.dof = max(len(sample) - self.n_samples - int(is_real.sum()), 1)

    def coefficients(self, sums: Any) -> Narrow:
        """Give the rows m and then γ, from `terms.T @ y`."""
        of_samples, of_covariates = sums[: self.n_samples], sums[self.n_samples :]
        slopes = self._inverse @ (of_covariates - self._covariate_means.T @ of_samples)
        levels = of_samples / self._totals - self._covariate_means @ slopes
        return np.vstack([levels, slopes], dtype=np.float32)

    def centered(self, x: Narrow, among: Mask | None = None) -> Narrow:
        """Subtract each sample's plain mean, of all its cells or only of some."""
        members = self._members if among is None else self._members * among
        means = members @ x / members.sum(axis=1).clip(1)[:, None]
        found = means.astype(x.dtype)[self.sample]
        return np.asarray(np.subtract(x, found, out=found))

    def adjusted(self, y: Narrow) -> Narrow:
        """Give m + e, which is free of depth and covariates."""
        coefficients = self.coefficients(self.terms.T @ y)
        found = self._less_terms @ coefficients
        found += y
        return np.asarray(found)

    def adjusted_transposed(self, contrast: Narrow) -> Narrow:
        """Give the weights of y that amount to these weights of `adjusted(y)`."""
        sums = -(self.terms.T @ contrast)
        sums[: self.n_samples] += self._members @ contrast
        found = self.terms @ self.coefficients(sums)
        found += contrast
        return np.asarray(found)

    @cached_property
    def _members(self) -> sparse.csc_array:
        return one_hot(self.sample, np.ones(len(self.sample), np.float32)).T

    @cached_property
    def _less_terms(self) -> sparse.csr_array:
        """Times the coefficients, this gives m less the fit."""
        terms = -self.terms
        terms.data[terms.indptr[:-1]] += 1  # Each row begins with its sample.
        return terms


def _terms_of_cells(design: Design) -> sparse.csr_array:
    names = [name for name in design.covariates if design.is_of_cells(name)]
    terms = design.allowing_for(names).covariate_matrix
    if design.stratum is not None and design.varies_within_samples(
        strata := one_hot(design.strata)
    ):
        return sparse.csr_array(sparse.hstack([terms, strata]))
    return sparse.csr_array(terms)
