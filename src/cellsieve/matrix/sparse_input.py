"""Sparse matrices as they come from outside.

SciPy trusts their indices, and would read or write outside its memory. It also sorts them and sums
duplicate entries in place, through views too, in methods that seem only to read.
"""

from typing import Any

import numpy as np
from scipy import sparse

from ..errors import StoreError


def damaged(name: str) -> StoreError:
    """Build the error for indices that no sparse matrix can have."""
    return StoreError(
        f"{name} is damaged: its indices are out of range or out of step with its values. If the "
        "data was copied, copy it again."
    )


def check_pointers(indptr: Any, n_entries: int, name: str) -> None:
    """Refuse rows that do not follow one another within the entries."""
    if indptr[0] != 0 or indptr[-1] > n_entries or np.any(indptr[1:] < indptr[:-1]):
        raise damaged(name)


def check_range(indices: Any, size: int, name: str) -> None:
    """Refuse an index outside `range(size)`."""
    if len(indices) and not 0 <= indices.min() <= indices.max() < size:
        raise damaged(name)


def check_indices(matrix: Any, name: str) -> None:
    """Refuse a whole sparse matrix that is damaged."""
    if matrix.format in ("csr", "csc"):
        check_pointers(matrix.indptr, min(len(matrix.data), len(matrix.indices)), name)
        size = matrix.shape[-1 if matrix.format == "csr" else 0]
        check_range(matrix.indices[: matrix.indptr[-1]], size, name)
    elif matrix.format == "coo":
        for indices, size in zip(matrix.coords, matrix.shape, strict=True):
            check_range(indices, size, name)


def canonical(rows: sparse.csr_array) -> sparse.csr_array:
    """Return rows with sorted indices and no duplicates: a copy, unless they are so already."""
    if not rows.has_canonical_format:
        rows = rows.copy()
        rows.sum_duplicates()
    return rows


def checked_csr(matrix: Any, name: str) -> sparse.csr_array:
    """Return any sparse matrix as canonical rows, which may share its memory."""
    check_indices(matrix, name)
    return canonical(sparse.csr_array(matrix))


def read_only(matrix: Any) -> Any:
    """Return a view of a dense or CSR matrix that cannot be written to; anything else as it is."""
    if isinstance(matrix, np.ndarray):
        view = np.asarray(matrix).view()
        view.flags.writeable = False
        return view
    if not sparse.issparse(matrix) or matrix.format != "csr":
        return matrix
    rows = sparse.csr_array(matrix.shape, dtype=matrix.dtype)
    rows.data, rows.indices, rows.indptr = map(
        read_only, (matrix.data, matrix.indices, matrix.indptr)
    )
    return rows
