"""The unfiltered side of an evaluation."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..compute import Block, Threads
from ..errors import InputError, count
from ..matrix import Context, Expression, Normalize, dense
from ..store import Cells, MatrixRef
from .sampling import MIN_CELLS
from .signals import read_signals, subtracted_signal
from .variance import Values, center
from .verdicts import Evaluator


class Baseline:
    """What a filter was given, on a sample of cells. `columns` are the genes it filtered."""

    def __init__(
        self,
        sample: Cells,
        *,
        layer: str | None,
        obsm: str | None,
        normalize: Normalize,
        columns: Any,
    ) -> None:
        if sample.n_obs < MIN_CELLS:
            raise InputError(
                f"A filter cannot be judged on {count(sample.n_obs, 'cell')}. "
                f"At least {MIN_CELLS} must be filtered."
            )
        self._sample, self._layer, self._normalize = sample, layer, normalize
        source = self.expression if obsm is None else self._load(obsm=obsm)
        self.values = centered(source.select(columns=columns).read(Block(0, sample.n_obs)))
        if obsm is None:
            symbols = sample.genes(layer).symbols
            self.genes = symbols if columns is None else symbols[columns]
        else:
            self.genes = pd.Index([f"{obsm} {number + 1}" for number in range(source.shape[1])])

    @cached_property
    def expression(self) -> Expression:
        """All genes. Where an `obsm` is filtered, only a signal given as genes reads them."""
        return self._load(layer=self._layer)

    def evaluator(
        self,
        removed: list[str],
        kept: list[str],
        rng: np.random.Generator,
        after: Callable[[], Values] | None = None,
        *,
        protected: list[str],
    ) -> Evaluator:
        """Measure the named signals. With no name in `removed`, it is what `after` has lost.

        With no name in `kept`, that is the columns `protected` by `keep=`, and the other structure.
        """
        if both := [name for name in removed if name in kept]:
            raise InputError(
                f"{both[0]!r} is the signal to remove, so it cannot be kept too. "
                "Take it out of kept=, or name another signal with removed=."
            )
        protected = [name for name in protected if name not in removed]
        options = (("removed", removed), ("kept", kept or protected), ("keep", protected))
        to_remove, to_keep, levels = (
            read_signals(self._sample, names, option, self._layer, lambda: self.expression, rng)
            for option, names in options
        )
        if not to_remove:
            assert after is not None
            to_remove = [subtracted_signal(self.values, after(), rng)]
        signals = to_remove, to_keep, levels
        return Evaluator(self.values, self.genes, *signals, rng, with_rest=not kept)

    def _load(self, *, layer: str | None = None, obsm: str | None = None) -> Expression:
        return MatrixRef.of(layer, obsm, self._normalize).open(
            self._sample,
            Context(Threads(1)),
            leave_out="source=",
        )


def centered(matrix: Any) -> Values:
    """Make a matrix that is ours to change dense, float32 and centred."""
    return center(dense(matrix).astype(np.float32, copy=False))
