"""Checks on the arrays that the measures take."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..compute import Block
from ..errors import InputError, count
from ..matrix import as_source, dense
from .variance import Values


def as_points(embedding: Any, option: str = "embedding") -> Values:
    """Return a table of cells as a dense array of finite numbers, which is ours to change."""
    if isinstance(embedding, str) or hasattr(embedding, "obs"):
        raise InputError(f"{option} must be an array, such as adata.obsm['X_pca'].")
    source = as_source(embedding if hasattr(embedding, "shape") else np.asarray(embedding), option)
    if min(source.shape) < 1 or source.shape[0] < 3:
        raise InputError(f"{option} needs 3 cells and a column, but its shape is {source.shape}.")
    values = dense(source.read(Block(0, source.shape[0])))
    points: Values = values.astype(np.result_type(values.dtype, np.float32))
    if broken := int((~np.isfinite(points).all(axis=1)).sum()):
        raise InputError(
            f"{option} has NaN or infinite values in {count(broken, 'cell')}. Leave those rows "
            "out; after sift, they are the cells outside source=."
        )
    return points


def as_column(values: Any, option: str, n_cells: int | None = None) -> pd.Series:
    """Return one value for each cell, indexed by position."""
    if np.ndim(values) != 1 or not len(values):
        raise InputError(f"{option} must hold one value for each cell, such as adata.obs['phase'].")
    column = pd.Series(values).reset_index(drop=True)
    if n_cells not in (None, len(column)):
        raise InputError(f"{option} has {len(column):,} values, but there are {n_cells:,} cells.")
    if missing := int(column.isna().sum()):
        raise InputError(f"{option} is missing for {count(missing, 'cell')}. Leave them out.")
    return column


def as_codes(labels: Any, option: str, n_cells: int | None = None) -> NDArray[np.intp]:
    """Number the labels from 0."""
    return np.asarray(as_column(labels, option, n_cells).factorize()[0], dtype=np.intp)


def several(codes: NDArray[np.intp], option: str) -> int:
    """Count the labels, which must be two or more, and not one for each cell."""
    n_labels = len(np.unique(codes))
    if not 1 < n_labels < len(codes):
        raise InputError(
            f"{option} must sort the cells into two or more groups, but the "
            f"{count(len(codes), 'cell')} have {count(n_labels, 'distinct value')}."
        )
    return n_labels
