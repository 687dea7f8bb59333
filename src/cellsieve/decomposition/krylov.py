"""The leading eigenvectors of a matrix that is known only through its products."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

Matrix = NDArray[np.float32]

MAX_PRODUCTS = 12
_SPARE_COLUMNS = 4
_MIN_WIDTH = 16
# Directions shorter than this, relative to the largest eigenvalue, are float32 rounding error.
_NOISE = 2e-6


def random_start(size: int, count: int, rng: np.random.Generator, lanes: int = 1) -> Matrix:
    """Return vectors from which to look for `count` eigenvectors: a few more than that.

    Where products are made for `lanes` columns at a time, all but the last of them are filled.
    """
    width = max(count + _SPARE_COLUMNS, _MIN_WIDTH) // lanes * lanes + lanes - 1
    return rng.standard_normal((size, min(width, size)), dtype=np.float32)


def leading_eigenvectors(
    multiply: Callable[[Matrix], Matrix], vectors: Matrix, count: int, min_gain: float = 2e-3
) -> tuple[NDArray[np.float64], Matrix]:
    """Decompose a positive semi-definite matrix by block Lanczos iteration from these `vectors`.

    Each product may be a pass over the data, and this needs far fewer than subspace iteration.
    It stops once a product adds less than `min_gain` to the wanted eigenvalues, on average.
    Returns eigenvalues, largest first, and their vectors: fewer than `count` if the rank is lower.
    """
    size, width = vectors.shape
    basis: Matrix = np.empty((size, min(width * MAX_PRODUCTS, size)), dtype=np.float32, order="F")
    projected: NDArray[np.float64] = np.zeros((basis.shape[1],) * 2)
    block = _orthonormal(vectors, 0)
    used, previous = 0, np.zeros(0)
    for _ in range(MAX_PRODUCTS):
        start, used = used, used + block.shape[1]
        basis[:, start:used] = block
        known = basis[:, :used]
        image = multiply(block)
        overlap = known.T @ image
        projected[:used, start:used] = overlap
        # SciPy has its own BLAS, whose threads would fight NumPy's for the cores.
        values = np.linalg.eigvalsh(projected[:used, :used], "U")[::-1][:count]
        floor = _NOISE * values[0]
        values = values[values > floor]
        if len(values) == len(previous) and np.sum(1 - previous / values) <= min_gain * count:
            break
        previous = values
        # But for rounding, an image overlaps only the last two blocks.
        recent = slice(max(used - 2 * width, 0), used)
        block = _orthonormal(image - known[:, recent] @ overlap[recent], floor)
        # Once is not enough in float32: what was left of the basis has just been magnified.
        block = _orthonormal(block - known @ (known.T @ block), 0.5, np.float32)
        block = block[:, : basis.shape[1] - used]
        if not block.shape[1]:
            break
    rotation = np.linalg.eigh(projected[:used, :used], "U")[1][:, ::-1][:, : len(values)]
    vectors = basis[:, :used] @ rotation.astype(np.float32)
    largest = vectors[np.abs(vectors).argmax(axis=0), np.arange(len(values))]
    return values, vectors * np.sign(largest)


def _orthonormal(block: Matrix, shortest: float, precision: type = np.float64) -> Matrix:
    """Give an orthonormal basis of the columns, without directions shorter than `shortest`."""
    precise: Matrix = block.astype(precision, copy=False)
    squares, directions = np.linalg.eigh(precise.T @ precise)
    kept = np.flatnonzero(squares > max(shortest**2, 1e-14 * squares.max(initial=0)))[::-1]
    return np.asarray(precise @ (directions[:, kept] / np.sqrt(squares[kept])), dtype=np.float32)
