"""Candidates that all cell types learn together, without the labels."""

from dataclasses import dataclass
from threading import Lock
from typing import Any, Self

import numpy as np
import pandas as pd

from ..matrix import Context, Depths, Rows, Source
from ..results import Design
from ..stats import Codes, combine_codes, first_of_each
from . import priors
from .candidates import shared_weights
from .features import Features, stabilized
from .values import Values
from .within import Narrow

# Of the threads that need the weights, one learns them.
_LEARNING = Lock()


@dataclass(eq=False)
class SharedCandidates:
    """A fit needs them only after its own, so they are learnt then, beside the other fits.

    Each sample of each cell type is centred by itself, so neither can become a candidate.
    """

    genes: Source
    depths: Depths | None
    design: Design
    group: Codes
    _weights: Narrow | None = None

    @classmethod
    def of(
        cls, genes: Any, depths: Depths | None, rows: Rows, design: Design, group: Codes
    ) -> Self:
        """Take equally many cells of each `group`, among these `rows` of `genes`."""
        chosen = first_of_each(group, design.draws, priors.SHARED_CELLS // len(pd.unique(group)))
        design, group, rows = design.subset(chosen), group[chosen], rows[chosen]
        sample = combine_codes(group, design.replicates) if design.has_samples else group
        pooled = Design(design.is_case, sample, hashes=design.draws)
        return cls(genes.select(rows=rows), depths and depths[rows], pooled, group)

    def weights(self, ctx: Context) -> Narrow:
        """Give genes × candidates."""
        with _LEARNING:
            if self._weights is None:
                self._weights = self._learn(ctx.within_task())
        return self._weights

    def _learn(self, ctx: Context) -> Narrow:
        rows = np.arange(len(self.design))
        values, roots = stabilized(self.genes, self.depths, self.design, np.ones(len(rows)))
        features = Features(Values.kept(values, [rows], ctx), roots, self.design, rows)
        if not features.variance.any():
            return np.zeros((self.genes.shape[1], 0), np.float32)
        return shared_weights(features, self.group)
