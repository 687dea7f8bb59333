"""Turn loadings so that each factor rests on few genes."""

import numpy as np
from numpy.typing import NDArray

_ROUNDS = 30


def varimax(loadings: NDArray[np.float32]) -> NDArray[np.float32]:
    """Give the rotation of genes × factors that maximises the variance of the squared loadings."""
    precise, rotation = loadings.astype(np.float64), np.eye(loadings.shape[1])
    for _ in range(_ROUNDS):
        turned = precise @ rotation
        squares = turned * turned
        left, _, right = np.linalg.svd(precise.T @ (turned * (squares - squares.mean(axis=0))))
        rotation = left @ right
    return rotation.astype(np.float32)
