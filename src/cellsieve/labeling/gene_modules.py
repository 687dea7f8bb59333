"""Small sets of genes that rise together, too weakly for any principal component to hold them.

Their correlations still stand out pair by pair, so the others are set to zero: covariance
thresholding (Deshpande and Montanari 2016).
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

# In standard errors. The cap keeps a few close pairs from outweighing a dozen looser genes.
_NOISE, _CAP = 3, 4
_STEPS = 10
_LEAST_LOADING = 0.2


def gene_modules(x: NDArray[np.float32], known: NDArray[Any], count: int) -> NDArray[np.float32]:
    """Give genes × at most `count` loadings, for centred cells × genes less `known` scores."""
    explained = np.linalg.qr(known)[0].T @ x
    links = x.T @ x - explained.T @ explained
    spread = np.sqrt(np.diag(links).clip(1e-9) / np.sqrt(np.float32(len(x))))
    links = (links / spread / spread[:, None] - _NOISE).clip(0, _CAP)
    np.fill_diagonal(links, 0)
    modules: list[NDArray[np.float32]] = []
    while len(modules) < count and links.any():
        # A truncated power iteration, from the gene with most links.
        loadings = links[links.sum(axis=1).argmax()].copy()
        for _ in range(_STEPS):
            members = np.flatnonzero(loadings)
            loadings += loadings[members] @ links[members]
            loadings /= loadings.max()
            loadings[loadings < _LEAST_LOADING] = 0
        modules.append(loadings)
        links[loadings > 0], links[:, loadings > 0] = 0, 0
    return np.array(modules, np.float32).reshape(-1, x.shape[1]).T
