"""Checksums of a matrix that do not depend on how its rows were cut into blocks.

A run may resume on workers with other memory, and so with other blocks.
"""

import zlib
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from .sources import Matrix

# Polynomials over GF(2) as zlib writes them, with the constant term in the highest bit.
_MODULUS, _ONE, _X_TO_THE_8 = 0xEDB88320, 1 << 31, 1 << 23


@dataclass(frozen=True)
class Crc:
    """The CRC-32 of `n_bytes` bytes. The sum of two is that of the bytes end to end."""

    value: int
    n_bytes: int

    def __add__(self, after: Self) -> Self:
        shifted, power = self.value, _X_TO_THE_8
        for bit in range(after.n_bytes.bit_length()):
            if after.n_bytes >> bit & 1:
                shifted = _times(shifted, power)
            power = _times(power, power)
        return type(self)(shifted ^ after.value, self.n_bytes + after.n_bytes)


def checksums(rows: Matrix) -> list[Crc]:
    """Return the checksum of a block's values and, if it is sparse, those of their places."""
    parts = [rows]
    if sparse.issparse(rows):
        places = rows.indices, np.diff(rows.indptr)
        parts = [rows.data, *(part.astype(np.int32, copy=False) for part in places)]
    return [Crc(zlib.crc32(np.ascontiguousarray(part).data), part.nbytes) for part in parts]


def _times(a: int, b: int) -> int:
    product = 0
    for degree in range(32):
        if a & _ONE >> degree:
            product ^= b
        b = b >> 1 ^ (_MODULUS if b & 1 else 0)
    return product
