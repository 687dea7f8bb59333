"""Principal components for the datasets' `X_pca`."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.linalg import svds

N_COMPONENTS = 30


@dataclass(frozen=True)
class Components:
    """Axes of log-normalised expression, fitted on some cells and applied to any."""

    mean: NDArray[np.float32]
    axes: NDArray[np.float32]

    @classmethod
    def fit(cls, counts: sparse.csr_matrix) -> Self:
        """Find the leading axes of `counts`."""
        centred = _log_normalised(counts).toarray()
        mean = centred.mean(axis=0)
        centred -= mean
        _, strengths, axes = svds(centred, min(N_COMPONENTS, min(centred.shape) - 1), rng=0)
        return cls(mean, np.ascontiguousarray(axes[np.argsort(-strengths)].T))

    def project(self, counts: sparse.csr_matrix) -> NDArray[np.float32]:
        """Return each cell's position on the axes."""
        return np.asarray(_log_normalised(counts) @ self.axes - self.mean @ self.axes)


def _log_normalised(counts: sparse.csr_matrix) -> sparse.csr_matrix:
    totals = np.maximum(np.asarray(counts.sum(axis=1)).ravel(), 1)
    values = np.log1p(counts.data * np.repeat(1e4 / totals, np.diff(counts.indptr)))
    return sparse.csr_matrix((values, counts.indices, counts.indptr), shape=counts.shape)
