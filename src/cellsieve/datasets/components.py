"""Principal components for the datasets' `X_pca`."""

import numpy as np
from numpy.typing import NDArray

from ..compute import Block
from ..decomposition import Components, pca
from ..matrix import Context, Expression, Matrix, MemorySource

N_COMPONENTS = 30


def fit_components(counts: Matrix) -> Components:
    """Find the leading axes of the log-normalised counts."""
    return pca(Expression(MemorySource(counts), normalize=True), N_COMPONENTS, Context())


def project(components: Components, counts: Matrix) -> NDArray[np.float32]:
    """Return the position of other cells on those axes."""
    values = Expression(MemorySource(counts), normalize=True)
    return components.project(values.read(Block(0, counts.shape[0])))
