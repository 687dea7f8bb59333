"""What sets a selection of cells apart, such as one drawn with the lasso."""

from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..compute import Executor, resolve_executor
from ..errors import InputError
from ..matrix import Matrix, Normalize, strip_pass
from ..stats import benjamini_hochberg, rank_genes, two_sided
from ..store import Data, Mask, MatrixRef, cell_mask, open_cells, temporary_context
from .moments import EffectScale, Measures, describe, join_strips


def contrast(
    data: Data,
    mask: Mask,
    *,
    reference: Mask | None = None,
    layer: str | None = None,
    normalize: Normalize = "auto",
    executor: Executor | None = None,
) -> pd.DataFrame:
    """Rank the genes that differ between chosen cells and the rest, by the Wilcoxon test.

    Cells chosen by their expression always differ from the rest, so read the p-values as an order
    and not as evidence. Nothing is written.

    Parameters
    ----------
    data
        An AnnData, or the path of a zarr store.
    mask
        The chosen cells: a boolean array, or the name of a boolean `obs` column.
    reference
        The cells to compare them with, less the chosen ones. By default, all others.
    layer
        Read this layer in place of `X`.
    normalize
        Whether to scale to 10,000 counts a cell and take logs. `"auto"` does so for counts.
    executor
        Where the work runs. By default, threads in this process.

    Returns
    -------
    DataFrame
        One row a `gene`, highest score first: `effect`, `score`, `p_value`, `p_adjusted`, and the
        `mean` and non-zero `share` in the chosen cells and in the rest. `attrs["effect_unit"]` is
        "log2 fold change", or "difference of means" on residuals.
    """
    cells, executor = open_cells(data), resolve_executor(executor)
    chosen, others = cell_mask(cells, mask, "mask"), cell_mask(cells, reference, "reference")
    if chosen is None:
        raise InputError("mask must say which cells are chosen, with True or False for each.")
    rows = np.ones_like(chosen) if others is None else chosen | others
    if chosen[rows].all():
        raise InputError("Every cell is chosen, which leaves none to compare with. Choose fewer.")

    matrix = MatrixRef.of(layer, normalize=normalize)
    with temporary_context(cells, executor) as ctx:
        expression = matrix.open(cells, ctx, rows=rows, leave_out="mask and reference=")
        measure = partial(_measure, chosen[rows])
        strips, compute = strip_pass(measure, expression, ctx, label="Testing genes")
        measures = join_strips(list(compute(strips)))

    scale, score = EffectScale.of(cells, expression, matrix), measures.pop("score")
    table = pd.DataFrame(
        {
            "gene": cells.genes(layer).symbols.astype(str),
            "effect": scale.effect(measures["mean"], measures["mean_rest"]),
            "score": score,
            "p_value": two_sided(score),
            "p_adjusted": benjamini_hochberg(two_sided(score)),
            **measures,
        }
    ).sort_values("score", ascending=False, kind="stable", ignore_index=True)
    table.attrs["effect_unit"] = scale.unit
    return table


def _measure(chosen: NDArray[np.bool_], x: Matrix) -> Measures:
    return {**describe(x, chosen), "score": rank_genes(x).scores(chosen)}
