"""Whether a matrix was made from a filter's output, as a copy in `X` or as components."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..errors import InputError
from ..matrix import Expression, Rows, ValueRange, dense
from ..store import Cells, MatrixRef
from .fingerprint import Change
from .sift import SiftResult

_N_CELLS = 400


def derives_from(matrix: MatrixRef, result: SiftResult, used: NDArray[np.bool_]) -> bool:
    """Say whether cells are alike in `matrix` as after the filter, more than as before it.

    Where the data no longer shows one of the two sides, the answer errs towards yes.
    """
    cells, fingerprint = result.holder, result.fingerprint
    if (
        fingerprint
        and matrix.field in fingerprint.annotations
        and not fingerprint.changed_annotations(cells)
    ):
        return False
    is_whole = result.holds_input and result.input_change(cells)[0] is not Change.VALUES
    if is_whole and matrix.field == result.input.field:
        return False
    rows: NDArray[Any] = np.flatnonzero(used)
    rows = rows[:: -(-len(rows) // _N_CELLS)]
    values = _read(cells, matrix, rows)
    # Residuals have no zeros to speak of, and expression is mostly zeros.
    if (
        matrix.obsm is None
        and not ValueRange.of(values, skip_nan=True).signed
        and np.mean(values == 0) > 0.01
    ):
        return False
    if not result.output.is_in(cells):
        return True
    try:
        if is_whole:
            before = _read(cells, result.input_change(cells)[1], rows)
            after = _read(cells, result.output, rows)
        elif fingerprint is None:
            return True
        else:
            which, rows = fingerprint.locate(cells)
            before, values = fingerprint.values[which], _read(cells, matrix, rows)
            after = _read(cells, result.output, rows)
            if result.input.obsm is None:
                names = pd.Index(result.output.genes or cells.genes(result.output.layer).names)
                before = before[:, np.isin(fingerprint.genes, names)]
                after = after[:, names.isin(fingerprint.genes)]
    except InputError:  # A lazy result whose input has changed.
        return True
    known = np.isfinite(values).all(axis=1) & np.isfinite(after).all(axis=1)
    if known.sum() < 10 or not before.shape[1]:
        return True
    own, before, after = (_similarities(each[known]) for each in (values, before, after))
    return bool(own @ after >= own @ before)


def _read(cells: Cells, matrix: MatrixRef, rows: Rows) -> NDArray[np.float32]:
    stored = matrix.stored(cells)
    values = Expression(stored, matrix.normalize is True, columns=matrix.columns(cells))
    return np.asarray(dense(values.take(rows)))


def _similarities(x: NDArray[np.float32]) -> NDArray[Any]:
    """Give the products of all pairs of cells, as one vector of length one: the linear CKA's."""
    centered = x - x.mean(axis=0)
    products = (centered @ centered.T)[np.triu_indices(len(x), 1)]
    return np.asarray(products / (np.linalg.norm(products) + 1e-30))
