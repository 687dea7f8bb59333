"""Products of a block of rows with a narrow dense matrix, in float32 and on either device."""

from typing import Any

import numpy as np
from scipy import sparse

from .sources import Matrix

# Below this, SciPy ends before numba has been imported.
_MIN_ENTRIES = 50_000


def times(block: Matrix, narrow: Any) -> Any:
    """Return `block @ narrow`."""
    if not _is_worth_compiling(block):
        return block @ narrow
    from .product_kernels import csr_times

    result = np.zeros((block.shape[0], narrow.shape[1]), np.float32)
    csr_times(*_parts(block), np.ascontiguousarray(narrow, np.float32), result)
    return result


def transposed_times(block: Matrix, narrow: Any) -> Any:
    """Return `block.T @ narrow`."""
    if not _is_worth_compiling(block):
        return block.T @ narrow
    from .product_kernels import csr_transposed_times

    result = np.zeros((block.shape[1], narrow.shape[1]), np.float32)
    csr_transposed_times(*_parts(block), np.ascontiguousarray(narrow, np.float32), result)
    return result


def _is_worth_compiling(block: Matrix) -> bool:
    return bool(sparse.issparse(block) and block.format == "csr" and block.nnz >= _MIN_ENTRIES)


def _parts(block: Matrix) -> tuple[Any, Any, Any]:
    """One signature, so that each loop is compiled once."""
    data, indices = np.asarray(block.data, np.float32), np.asarray(block.indices, np.int32)
    return data, indices, block.indptr.astype(np.int64)
