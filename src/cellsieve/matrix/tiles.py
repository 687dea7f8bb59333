"""Sparse rows as tiles in sliced ELLPACK form, for products that use each value many times.

Such products wait on loads, not on arithmetic, so the form is the one that needs the fewest. A
tile is so few rows that a strip of `TILE_LANES` numbers for each stays in the nearest cache. A
slice is three of its genes with about as many entries, whose strips all stay in registers. Each
step of a slice is four words: a value for each gene, and their three rows packed into one.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .sources import Matrix

#: Three genes' strips take twelve of the sixteen registers that most processors have.
TILE_LANES = 32
ROW_BITS = 10
# Each gene needs enough entries in a tile to pay for loading its strip.
_ROWS, _ENTRIES_A_GENE = (256, 1 << ROW_BITS), 25


@dataclass(frozen=True, eq=False)
class Tiles:
    """A block of sparse rows, cut into tiles of `size` rows."""

    shape: tuple[int, int]
    size: int
    n_entries: int
    #: What `tile_kernels.slice_tiles` returns.
    arrays: tuple[Any, Any]

    @classmethod
    def of(cls, values: Matrix) -> Self:
        """Make it from a CSR matrix."""
        from .tile_kernels import slice_tiles

        n_rows, n_genes = values.shape
        size = int(np.clip(_ENTRIES_A_GENE * n_rows * n_genes // max(values.nnz, 1), *_ROWS))
        data, genes, indptr = csr_arrays(values)
        arrays = slice_tiles(indptr, genes, data, size, n_genes)
        return cls((n_rows, n_genes), size, values.nnz, arrays)


def csr_arrays(block: Matrix) -> tuple[Any, Any, Any]:
    """Return values, columns and row starts in the types that the loops are compiled for."""
    data, indices = np.asarray(block.data, np.float32), np.asarray(block.indices, np.int32)
    return data, indices, block.indptr.astype(np.int64)
