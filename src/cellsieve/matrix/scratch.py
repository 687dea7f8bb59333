"""Temporary arrays that every worker can read."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ..compute import Location, describe_bytes, require_memory, short_id
from ..errors import ResourceError
from .sources import CsrSource, DenseSource, Matrix, MemorySource, Sliceable, Source


@dataclass(frozen=True)
class ScratchArray:
    """An array in a file of its own, C-ordered, with no header and no compression."""

    location: Location
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    def __getitem__(self, rows: slice) -> NDArray[Any]:
        start, stop, _ = rows.indices(self.shape[0])
        row_bytes = self.dtype.itemsize * math.prod(self.shape[1:])
        wanted = row_bytes and stop > start
        content = self.location.read(start * row_bytes, stop * row_bytes) if wanted else b""
        return np.frombuffer(content, self.dtype).reshape(stop - start, *self.shape[1:])


@dataclass(frozen=True)
class Scratch:
    """A place for temporary arrays: a folder that all workers see, or memory if there is none."""

    location: Location | None

    def put(self, array: NDArray[Any]) -> Sliceable:
        """Keep an array, and return a handle that is sliced like it."""
        if self.location is None:
            return array
        file = self.location / short_id()
        file.write(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
        return ScratchArray(file, array.shape, array.dtype)

    def put_rows(self, matrix: Matrix) -> Source:
        """Keep a dense or sparse matrix, and return it as a source."""
        if self.location is None:
            return MemorySource(matrix)
        if not sparse.issparse(matrix):
            return DenseSource(self.put(matrix))
        rows = matrix.tocsr()
        data, indices, indptr = map(self.put, (rows.data, rows.indices, rows.indptr))
        return CsrSource(data, indices, indptr, rows.shape[1])

    def require(self, n_bytes: float, what: str) -> None:
        """Refuse work whose temporary arrays cannot fit."""
        if self.location is None:
            hint = "Write the data to a zarr store with cellsieve.convert, and pass its path."
            require_memory(n_bytes, what, hint)
        elif (free := self.location.free_bytes()) is not None and n_bytes > free:
            raise ResourceError(
                f"{what} needs {describe_bytes(n_bytes)} of disk at {self.location.parent}, and "
                f"{describe_bytes(free)} is free. Free some space, or pass out= (--out) to write "
                "to another disk."
            )
