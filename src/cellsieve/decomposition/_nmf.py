"""Non-negative factors of scaled expression, by alternating least squares over row blocks."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..compute import array_module, to_host
from ..matrix import Context, Matrix, Source, held, map_rows, sum_blocks, times, transposed_times

Floats = NDArray[np.float32]

MAX_ROUNDS = 40
# Stop once a round adds less than this share to the sum of squares that the factors explain.
_MIN_GAIN = 2e-4


def nmf(
    source: Source, n_components: int, ctx: Context, *, genes: NDArray[np.intp]
) -> tuple[Floats, Floats]:
    """Return the cells' weights and the genes' unit loadings, the most variable factor first.

    The weights are solved afresh in each pass, so nothing of the cells' size is kept between them.
    """
    source, rng = held(source, ctx), np.random.default_rng(ctx.seed)
    loadings = np.zeros((source.shape[1], min(n_components, len(genes))), dtype=np.float32)
    loadings[genes] = rng.standard_exponential((len(genes), loadings.shape[1])) ** 2
    explained = 0.0
    for number in range(1, MAX_ROUNDS + 1):
        loadings = _unit_columns(loadings)
        label = f"Finding factors, round {number}"
        cross, gram = sum_blocks(source, _normal_equations, ctx, loadings, label=label)
        loadings = _coordinate_descent(gram, cross, loadings)
        previous, explained = explained, np.sum(loadings * (2 * cross - loadings @ gram))
        if abs(explained - previous) <= _MIN_GAIN * explained:
            break
    loadings = _unit_columns(loadings)
    weights = map_rows(
        source, _weights, ctx, loadings, width=loadings.shape[1], label="Projecting cells"
    )
    variance = np.array([column.var(dtype=np.float64) for column in weights.T])
    order = np.argsort(-variance, kind="stable")[: np.count_nonzero(variance)]
    return weights.take(order, axis=1), loadings[:, order]


def _unit_columns(loadings: Floats) -> Floats:
    lengths = np.linalg.norm(loadings, axis=0)
    return np.ascontiguousarray(loadings[:, lengths > 0] / lengths[lengths > 0])


def _normal_equations(block: Matrix, loadings: Any) -> tuple[Any, Any]:
    (weights,) = _weights(block, loadings)
    return transposed_times(block, weights), weights.T @ weights


def _weights(block: Matrix, loadings: Any) -> tuple[Any]:
    xp = array_module(loadings)
    gram, cross = loadings.T @ loadings, times(block, loadings)
    # A little ridge keeps the unconstrained start sane when two factors are nearly one.
    inverse = xp.linalg.inv(gram + 1e-2 * xp.eye(len(gram), dtype=gram.dtype))
    return (_coordinate_descent(gram, cross, (cross @ inverse).clip(0, None)),)


def _coordinate_descent(gram: Any, cross: Any, start: Any) -> Any:
    """Approach the non-negative solution of `solution @ gram = cross`, on the CPU."""
    from .nmf_kernels import coordinate_descent

    arrays = [np.array(to_host(each), np.float32, order="C") for each in (gram, cross, start)]
    coordinate_descent(*arrays)
    return array_module(start).asarray(arrays[2])
