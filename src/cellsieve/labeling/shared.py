"""Candidates that all cell types learn together, without the labels."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ..compute import ONE_BLAS_THREAD
from ..matrix import Context, Depths, Rows
from ..results import Design
from ..stats import Codes, combine_codes, first_of_each
from . import priors
from .candidates import shared_weights
from .features import Features, stabilized
from .values import Values
from .within import Narrow


def shared_candidates(
    genes: Any, depths: Depths | None, rows: Rows, design: Design, group: Codes, ctx: Context
) -> Narrow | None:
    """Give gene weights from equally many cells of each `group`, among these `rows` of `genes`.

    Each sample of each cell type is centred by itself, so neither can become a candidate.
    """
    chosen = first_of_each(group, design.draws, priors.SHARED_CELLS // len(pd.unique(group)))
    design, group, rows = design.subset(chosen), group[chosen], rows[chosen]
    sample = combine_codes(group, design.replicates) if design.has_samples else group
    pooled = Design(design.is_case, sample, hashes=design.draws)
    task = partial(
        _learn, None if depths is None else depths[rows], pooled, group, ctx.within_task()
    )
    (found,) = ctx.executor.map(task, [genes.select(rows=rows)], label="Learning shared states")
    return found


def _learn(
    depths: Depths | None, design: Design, group: Codes, ctx: Context, genes: Any
) -> Narrow | None:
    with ONE_BLAS_THREAD:
        rows = np.arange(len(design))
        values, roots = stabilized(genes, depths, design, np.ones(len(rows)))
        features = Features(Values.kept(values, [rows], ctx), roots, design, rows)
        return shared_weights(features, group) if features.variance.any() else None
