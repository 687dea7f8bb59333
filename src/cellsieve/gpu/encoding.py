"""Centre and scale each gene, so that half precision spends its digits on what varies."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ..matrix import Matrix, dense

# Rounding moves a value by up to 1/8192 of its gene's range, and the weights move a mean by about
# as much again. This range keeps both within 2e-3, and covers log1p of 10,000 counts.
MAX_HALF_RANGE = 10
# Tensor cores are quickest on rows of a multiple of this many values.
ALIGNMENT = 8


def gene_ranges(block: Matrix) -> NDArray[np.float32]:
    """Return each gene's lowest and highest value, as two rows."""
    return np.vstack([dense(block.min(axis=0)), dense(block.max(axis=0))])


@dataclass(frozen=True, eq=False)
class Encoding:
    """Maps each gene's range to −1 … 1. A mean of encoded values decodes to the values' mean."""

    center: NDArray[np.float32]
    radius: NDArray[np.float32]
    half: bool

    @classmethod
    def choose(cls, ranges: NDArray[np.float32], *, exact: bool) -> Self:
        """Take half precision where it is accurate enough, from stacked `gene_ranges`."""
        lowest, highest = ranges.min(axis=0), ranges.max(axis=0)
        if exact or (highest - lowest).max() > MAX_HALF_RANGE:
            return cls(np.zeros_like(lowest), np.ones_like(lowest), half=False)
        radius = np.where(highest > lowest, (highest - lowest) / 2, 1).astype(np.float32)
        return cls((highest + lowest) / 2, radius, half=True)

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(np.float16 if self.half else np.float32)

    @property
    def width(self) -> int:
        """The number of genes, with padding."""
        return -(-len(self.center) // ALIGNMENT) * ALIGNMENT

    def encode(self, values: Any, xp: Any) -> Any:
        encoded = xp.zeros((len(values), self.width), self.dtype)
        encoded[:, : len(self.center)] = (values - xp.asarray(self.center)) / xp.asarray(
            self.radius
        )
        return encoded

    def decode(self, means: Any, xp: Any) -> Any:
        return means[:, : len(self.center)] * xp.asarray(self.radius) + xp.asarray(self.center)
