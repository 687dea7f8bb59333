"""The range of a matrix's values, which tells counts from logs and from residuals."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, Self, TypeAlias

import numpy as np
from scipy import sparse

from ..errors import InputError
from .sources import Matrix
from .unlogged import unlogged_sign

Normalize: TypeAlias = bool | Literal["auto"]

# log2 of a million is 20, so no logged unit in use comes near this.
_LARGEST_LOG = 25


@dataclass(frozen=True)
class ValueRange:
    """The lowest and highest value, zero included, and whether all are whole numbers."""

    lowest: float = 0
    highest: float = 0
    whole: bool = True

    @classmethod
    def of(cls, matrix: Matrix, *, skip_nan: bool = False) -> Self:
        """Survey a dense or sparse block. A NaN makes the range NaN, unless it is skipped."""
        entries = matrix.data if sparse.issparse(matrix) else matrix
        if skip_nan and entries.dtype.kind == "f":
            entries = entries[~np.isnan(entries)]
        whole = entries.dtype.kind != "f" or bool((entries == np.rint(entries)).all())
        return cls(float(entries.min(initial=0)), float(entries.max(initial=0)), whole)

    def __or__(self, other: "ValueRange") -> "ValueRange":
        lowest, highest = min(self.lowest, other.lowest), max(self.highest, other.highest)
        return ValueRange(lowest, highest, self.whole and other.whole)

    @property
    def signed(self) -> bool:
        """Whether some value is negative, as in scaled data or residuals."""
        return self.lowest < 0

    def are_counts(self, normalize: Normalize = "auto") -> bool:
        """Say whether to log-normalise these values, given the user's `normalize`."""
        return not self.signed and (self.whole if normalize == "auto" else bool(normalize))

    def check(self, name: str, normalize: Normalize, sample: Callable[[], Matrix]) -> None:
        """Refuse values that `normalize` does not suit, or that leave it open.

        `sample` reads some cells, if it takes their shape to tell fractional counts from logs.
        """
        if normalize is True and self.signed:
            raise InputError(
                f"normalize=True needs counts, but {name} has negative values (down to "
                f"{self.lowest:.3g}), so it is already scaled or filtered. Pass normalize=False, "
                "or a layer of counts."
            )
        if normalize != "auto" or self.signed or self.whole:
            return
        is_large = self.highest > _LARGEST_LOG
        if sign := "are too large to be logs" if is_large else unlogged_sign(sample()):
            raise InputError(
                f"{name} has fractions up to {self.highest:,.1f} that {sign}: neither plain counts "
                "nor logs (corrected counts or TPM?). Pass normalize=True to log-normalise them, "
                "or normalize=False to use them as stored."
            )
