"""Take what samples and covariates explain out of the training cells."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ..results import Design
from ..stats import group_sums, one_hot
from .comparisons import Rows

# A sample's mean is averaged with that of all cells, which counts as this many of them.
PRIOR_CELLS = 10


class WithinSamples:
    """Takes each sample's level, and the covariates of cells, out of training cells × columns."""

    def __init__(self, design: Design, rows: Rows) -> None:
        self._sample = design.replicates[rows] if design.has_samples else np.zeros_like(rows)
        self._sizes = np.bincount(self._sample)
        #: All cells of the fit × the terms of those covariates.
        self.all_terms = _terms_of_cells(design)
        self.terms = self.all_terms[rows]
        centered = self._centered(self.terms.toarray())
        self._fit = centered @ np.linalg.pinv(self.terms.T @ centered, 1e-10)

    def __call__(self, x: NDArray[Any]) -> NDArray[np.float32]:
        return np.asarray(self._centered(self.adjusted(x)), np.float32)

    def slopes(self, x: Any) -> Any:
        """Give the effect of each term on each column."""
        return (x.T @ self._fit).T

    def adjusted(self, x: NDArray[Any]) -> Any:
        """Take out only the covariates."""
        return x - self.terms @ self.slopes(x) if self._fit.size else x

    def _centered(self, x: NDArray[Any]) -> Any:
        sums = group_sums(x, self._sample, len(self._sizes))
        mean = sums.sum(axis=0) / len(x)
        levels = (sums - np.outer(self._sizes, mean)) / (self._sizes + PRIOR_CELLS)[:, None]
        levels += mean - self._sizes @ levels / len(x)
        return x - levels.astype(x.dtype)[self._sample]


def _terms_of_cells(design: Design) -> sparse.csr_array:
    names = [name for name in design.covariates if design.is_of_cells(name)]
    terms = design.allowing_for(names).covariate_matrix
    if design.stratum is not None and design.varies_within_samples(
        strata := one_hot(design.strata)
    ):
        return sparse.csr_array(sparse.hstack([terms, strata]))
    return terms
