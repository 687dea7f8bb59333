"""Which cells are cases, and which cells are not independent of one another."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...errors import InputError, count
from .arrays import Codes, Floats, Mask, dense_codes, group_sums, spans


@dataclass(frozen=True, eq=False)
class Design:
    """One value a cell. Codes are any integers.

    Parameters
    ----------
    is_case
        Whether the cell comes from a case sample.
    sample
        `None` says that cells are the replicates. A code found in both arms is a pair.
    pair
        The donor, where paired samples have codes of their own. Negative where there is none.
    stratum
        Cells are compared only within their stratum.
    """

    is_case: Mask
    sample: NDArray[np.integer[Any]] | None = None
    pair: NDArray[np.integer[Any]] | None = None
    stratum: NDArray[np.integer[Any]] | None = None

    def __post_init__(self) -> None:
        n_case = int(self.is_case.sum())
        n_control = len(self.is_case) - n_case
        if min(n_case, n_control) < 1:
            raise InputError(
                f"A comparison needs cells in both arms, not {count(n_case, 'case cell')} "
                f"and {count(n_control, 'control cell')}."
            )
        alone = self.is_case & (self.stratum_sizes[self.strata, 0] == 0)
        if alone.any():
            raise InputError(
                f"No control cell shares a stratum with {count(int(alone.sum()), 'case cell')}. "
                "Leave them out, or use wider strata."
            )

    def subset(self, rows: NDArray[Any]) -> "Design":
        """Give the design of some cells, chosen by a mask or by their positions."""
        codes = self.sample, self.pair, self.stratum
        return Design(self.is_case[rows], *(c if c is None else c[rows] for c in codes))

    @property
    def has_samples(self) -> bool:
        """Whether samples, not cells, are the replicates."""
        return self.sample is not None or self.pair is not None

    @cached_property
    def donors(self) -> Codes:
        """The cells that are held out together: a pair, an unpaired sample, or a single cell."""
        own = np.arange(len(self.is_case)) if self.sample is None else dense_codes(self.sample)
        if self.pair is None:
            return own
        return dense_codes(np.where(self.pair >= 0, self.pair, -1 - own))

    @cached_property
    def replicates(self) -> Codes:
        """A donor's cells in one arm: several samples of one donor count once."""
        return dense_codes(2 * self.donors + self.is_case)

    @cached_property
    def strata(self) -> Codes:
        """Strata numbered from 0."""
        if self.stratum is None:
            return np.zeros(len(self.is_case), dtype=np.intp)
        return dense_codes(self.stratum)

    @cached_property
    def stratum_sizes(self) -> Codes:
        """Cells in each stratum (rows) and arm (control, case)."""
        slots = 2 * (self.strata.max() + 1)
        return np.bincount(2 * self.strata + self.is_case, minlength=slots).reshape(-1, 2)

    @cached_property
    def matched_weights(self) -> Floats:
        """Weights that sum to 1 in each arm and spread controls over strata as the cases are."""
        n_control, n_case = self.stratum_sizes.T
        per_control = n_case / n_control
        return np.asarray(np.where(self.is_case, 1, per_control[self.strata]) / n_case.sum())

    def stratum_means(self, embedding: NDArray[Any], cells: Mask) -> Floats:
        """Average the chosen cells of each stratum."""
        n_strata = len(self.stratum_sizes)
        sums = np.zeros((n_strata, embedding.shape[1]))
        for span in spans(len(embedding)):
            chosen = cells[span]
            values = embedding[span][chosen].astype(np.float64)
            sums += group_sums(values, self.strata[span][chosen], n_strata)
        return sums / np.bincount(self.strata[cells], minlength=n_strata)[:, None]
