"""A study's arms and samples, with their cells and sequencing depth."""

from typing import Any

import numpy as np
import pandas as pd

from ..compute import Executor
from ..matrix import Depths
from ..results import Design
from ..store import Cells, MatrixRef, temporary_context


def measure_depths(cells: Cells, matrix: MatrixRef, executor: Executor) -> Depths | None:
    """Measure each cell's depth in one pass; None for scaled values."""
    with temporary_context(cells, executor) as ctx:
        values, depths = matrix.open_with_depths(cells, ctx)
    return None if values.signed else depths


def design_table(
    design: Design, depths: Depths | None, by: list[str], affected: Any = False
) -> pd.DataFrame:
    """Count the cells, and give their median counts and genes, by level or by sample too.

    Controls come first. `affected` marks the cells to count as `n_affected`.
    """
    cells = design.table.assign(
        affected=affected,
        counts=depths.total if depths is not None and depths.has_counts else np.nan,
        genes=np.nan if depths is None else depths.n_genes,
    )
    table = cells.groupby(by, observed=True).agg(
        is_control=("is_control", "first"),
        n_samples=("sample", "nunique"),
        n_cells=("affected", "size"),
        n_affected=("affected", "sum"),
        counts=("counts", "median"),
        genes=("genes", "median"),
    )
    return table.reset_index().sort_values("is_control", ascending=False, kind="stable")
