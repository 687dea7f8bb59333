"""A kernel that is given as a matrix: checking it, and making its rows sum to one."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ...compute import even_blocks, notify, require_memory
from ...errors import InputError, count
from ...kernels import Inputs
from ...matrix import Matrix

_ONLY_SELF = 0.99
_ROWS = 1 << 16


def row_normalized(weights: Matrix, inputs: Inputs) -> Matrix:
    """Return a float32 copy of the sources × targets of `weights`, with rows that sum to one."""
    matrix = sparse.csr_array(weights) if sparse.issparse(weights) else np.asarray(weights)
    shape = int(inputs.source.sum()), int(inputs.target.sum())
    whole = inputs.n_cells, inputs.n_cells
    if matrix.shape == whole:
        matrix = select(matrix, inputs.source, inputs.target)
    elif matrix.shape != shape:
        also = "" if shape == whole else f", or sources × targets, {shape}"
        raise InputError(f"The kernel must be cells × cells, {whole}{also}, not {matrix.shape}.")
    check_weights(matrix, "The kernel")
    hint = "Keep each row's largest weights in a sparse matrix."
    require_memory(4 * matrix.size, "A copy of the kernel", hint)
    if inputs.levels is not None:
        matrix = _within_levels(matrix, inputs.levels[inputs.source], inputs.levels[inputs.target])
    totals = row_sums(matrix)
    if n_empty := int((totals == 0).sum()):
        raise InputError(
            f"The kernel has an empty row for {count(n_empty, 'cell')}: no weight on any "
            f"{'target' if inputs.has_target else 'cell'}{' of their level' * bool(inputs.keep)}, "
            "so nothing to average. Give them neighbours, or leave them out with source=."
        )
    matrix = scale_rows(matrix, 1 / totals)
    _check_identity(matrix, inputs)
    return matrix


def _within_levels(
    matrix: Matrix, of_rows: NDArray[np.intp], of_columns: NDArray[np.intp]
) -> Matrix:
    if not sparse.issparse(matrix):
        return matrix * (of_rows[:, None] == of_columns)
    kept = matrix.copy()
    kept.data[np.repeat(of_rows, np.diff(kept.indptr)) != of_columns[kept.indices]] = 0
    kept.eliminate_zeros()
    return kept


def _check_identity(matrix: Matrix, inputs: Inputs) -> None:
    rows = np.flatnonzero(inputs.target[inputs.source])
    columns = np.flatnonzero(inputs.source[inputs.target])
    if not len(rows):
        return
    n_alone = int((matrix[rows, columns] > _ONLY_SELF).sum())
    problem = (
        f"For {count(n_alone, 'cell')} the kernel is the identity: all weight is on the cell "
        f"itself, so filtering gives {inputs.alone_value}. Widen the kernel, or set its diagonal "
        "to zero."
    )
    if n_alone > matrix.shape[0] / 2:
        raise InputError(problem)
    if n_alone:
        inputs.record(n_alone=n_alone)
        notify(problem)


def select(
    matrix: Matrix, rows: NDArray[np.bool_] | None, columns: NDArray[np.bool_] | None = None
) -> Matrix:
    """Return some rows and columns, with no copy when they are all."""
    if rows is not None and not rows.all():
        matrix = matrix[rows]
    return matrix if columns is None or columns.all() else matrix[:, columns]


def row_sums(matrix: Matrix) -> NDArray[np.float64]:
    """Sum each row in double precision, which also keeps small integers from overflowing."""
    if not sparse.issparse(matrix):
        return np.asarray(matrix.sum(axis=1, dtype=np.float64))
    sums, filled = np.zeros(matrix.shape[0]), np.diff(matrix.indptr) > 0
    sums[filled] = np.add.reduceat(matrix.data, matrix.indptr[:-1][filled], dtype=np.float64)
    return sums


def scale_rows(matrix: Matrix, factors: NDArray[np.float64]) -> Matrix:
    """Return a float32 copy with each row multiplied by its factor."""
    if not sparse.issparse(matrix):
        return np.multiply(matrix, factors[:, None], out=np.empty(matrix.shape, np.float32))
    data = np.empty(matrix.nnz, np.float32)
    for strip in even_blocks(len(factors), _ROWS):
        starts = matrix.indptr[strip.start : strip.stop + 1]
        entries = slice(starts[0], starts[-1])
        data[entries] = matrix.data[entries] * np.repeat(factors[strip.rows], np.diff(starts))
    return sparse.csr_array((data, matrix.indices, matrix.indptr), shape=matrix.shape)


def check_weights(matrix: Matrix, name: str) -> None:
    """Refuse weights that are negative, NaN or infinite."""
    values = matrix.data if sparse.issparse(matrix) else matrix
    lowest, highest = float(values.min(initial=0)), float(values.max(initial=0))
    if not np.isfinite(lowest + highest):
        n_broken = int((~np.isfinite(values)).sum())
        raise InputError(f"{name} has {count(n_broken, 'NaN or infinite weight')}. Repair them.")
    if lowest < 0:
        n_rows = int((row_sums(matrix < 0) > 0).sum())
        raise InputError(
            f"{name} has negative weights, down to {lowest:.3g}, in {count(n_rows, 'row')}. "
            "Weights are similarities: clip them at zero, or shift them."
        )
