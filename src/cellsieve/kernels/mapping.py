"""The kernel of shared states: labels, bins or probabilities."""

from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ..compute import notify
from ..errors import InputError, check_whole, count, listing
from .fields import Names, freeze_names
from .forms import States
from .inputs import Inputs

if TYPE_CHECKING:
    import pandas as pd

_MAX_ALONE = 0.01
# Every study has a few rare types, of which a donor gives one cell.
_MAX_ALONE_IN_LEVELS = 0.05


@dataclass(frozen=True)
class Mapping:
    """For a signal that sorts cells into groups, such as phase, batch or sex.

    Subtracts the mean of the cells in the same state:
    ``K = p(state given cell) · p(cell given state)``.

    Parameters
    ----------
    on
        An ``obs`` column; several, whose values combine into one state; or the ``obsm`` key of
        a cells × states table of probabilities, dense or sparse.
    bins
        A numeric column with more distinct values than this is cut into this many bins of equal
        width. A categorical column is never cut.
    """

    on: Names = field(
        metadata={
            "help": "The columns that hold the signal, such as phase or batch, or a table "
            "of each cell's probability of each state."
        },
    )
    _: KW_ONLY
    bins: int = field(
        default=15,
        metadata={"help": "How many bins of equal width a numeric column is cut into."},
    )

    def __post_init__(self) -> None:
        if self.on is None:
            raise InputError("Mapping needs on: obs columns, or an obsm key of probabilities.")
        freeze_names(self, "on")
        check_whole("bins", self.bins, 1)

    def weights(self, inputs: Inputs) -> States:
        """Return each cell's states."""
        key = inputs.obsm_key(self.on)
        if key is not None:
            return _soft_states(inputs, key)
        columns = inputs.columns(self.on)
        if inputs.keep is not None:
            columns[inputs.keep] = inputs.obs(inputs.keep).astype("category")
        codes = self._codes(columns, inputs)
        self._check_states(codes, columns, inputs)
        known = codes >= 0
        indptr = np.concatenate([[0], np.cumsum(known)])
        ones = np.ones(indptr[-1], np.float32)
        shape = (len(codes), codes.max() + 1)
        return States(sparse.csr_array((ones, codes[known], indptr), shape=shape))

    def _codes(self, columns: "pd.DataFrame", inputs: Inputs) -> NDArray[np.intp]:
        """Number the combinations of values that occur; a cell that lacks a value gets −1."""
        import pandas as pd

        codes = np.zeros(len(columns), np.intp)
        known = np.ones(len(columns), bool)
        binned = []
        for name, column in columns.items():
            if pd.api.types.is_numeric_dtype(column) and column.nunique() > self.bins:
                values = column.to_numpy(float, na_value=np.nan)
                finite = np.where(np.isfinite(values), values, np.nan)
                column = pd.cut(finite, self.bins, labels=False)
                binned.append(name)
            own, levels = pd.factorize(column)
            inputs.require(own >= 0, f"obs[{name!r}]")
            known &= own >= 0
            codes[known] = pd.factorize(codes[known] * len(levels) + own[known])[0]
        if binned:
            notify(f"Cut {listing(binned)} into {self.bins} bins of equal width.")
            inputs.record(binned=binned)
        return np.where(known, codes, -1)

    def _check_states(self, codes: NDArray[Any], columns: "pd.DataFrame", inputs: Inputs) -> None:
        targets_in_state = np.bincount(codes[inputs.target], minlength=codes.max() + 1)[codes]
        orphans = inputs.source & (targets_in_state == 0)
        if orphans.any():
            first = np.unique(codes[orphans], return_index=True)[1]
            examples = columns[orphans].iloc[first].astype(str).agg(" / ".join, axis=1)
            raise InputError(
                f"No target cell shares the state of {count(orphans.sum(), 'source cell')}: "
                f"{listing(examples)} in {listing(columns)}. Leave them out with source=, widen "
                "target=, or use coarser states."
            )
        _check_alone(inputs.source & inputs.target & (targets_in_state == 1), inputs)


def _soft_states(inputs: Inputs, key: str) -> States:
    table = inputs.obsm(key)
    if (table < 0).sum():
        raise InputError(
            f"obsm[{key!r}] holds negative values, but Mapping needs each cell's probability of "
            "each state. For coordinates, use Knn or Distance."
        )
    totals = table.sum(axis=1, dtype=np.float64)
    inputs.require(np.isfinite(totals) & (totals > 0), f"obsm[{key!r}]")
    held = table > 0
    shared = held[inputs.target].sum(axis=0) > 1
    _check_alone(inputs.source & inputs.target & (held[:, shared].sum(axis=1) == 0), inputs)
    return States(table)


def _check_alone(alone: NDArray[np.bool_], inputs: Inputs) -> None:
    n_alone, n_sources = int(alone.sum()), int(inputs.source.sum())
    if n_alone > (_MAX_ALONE if inputs.keep is None else _MAX_ALONE_IN_LEVELS) * n_sources:
        raise InputError(
            f"{n_alone:,} of {count(n_sources, 'cell')} are alone in their state, so filtering "
            f"would turn them into {inputs.alone_value}. Use fewer bins or columns, leave those "
            "cells out with source=, or use Knn or Distance."
        )
    inputs.record(n_alone=n_alone)
    if n_alone:
        notify(
            f"No other cell shares the state of {count(n_alone, 'cell')}, whose filtered values "
            f"are therefore {inputs.alone_value}."
        )
