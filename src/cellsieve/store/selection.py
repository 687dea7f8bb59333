"""Turn the user's choice of cells or genes into masks and indices."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from ..compute import notify
from ..errors import InputError, count
from .cells import Cells

#: A boolean array, or the name of a boolean column.
Mask: TypeAlias = str | ArrayLike


def cell_mask(cells: Cells, mask: Mask | None, option: str) -> NDArray[np.bool_] | None:
    """Resolve `mask_obs`, `source` or `target`, named by `option`. None stays None: all cells."""
    if mask is None:
        return None
    if isinstance(mask, str):
        return _boolean(cells.obs(mask), cells.n_obs, f"{option}={mask!r}", "cell")
    return _boolean(_aligned(mask, lambda: cells.obs_names, option), cells.n_obs, option, "cell")


def gene_mask(
    cells: Cells, mask: Any, option: str = "mask_var", *, layer: str | None = None
) -> NDArray[np.bool_] | None:
    """Resolve a boolean array, the name of a boolean `var` column, or a list of gene names."""
    if mask is None:
        return None
    genes = cells.genes(layer)
    if isinstance(mask, str):
        return _boolean(cells.var(mask, layer), len(genes), f"{option}={mask!r}", "gene")
    if np.ndim(mask) == 1 and pd.api.types.infer_dtype(list(mask)) == "string":
        return np.isin(np.arange(len(genes)), genes.find(mask))
    return _boolean(_aligned(mask, lambda: genes.names, option), len(genes), option, "gene")


def embedded_genes(
    cells: Cells, mask: Any, option: str = "mask_var", *, layer: str | None = None
) -> NDArray[np.bool_] | None:
    """As `gene_mask`, less antibodies, guides and other features, unless only those are chosen."""
    chosen, is_gene = gene_mask(cells, mask, option, layer=layer), cells.genes(layer).is_gene
    genes = is_gene if chosen is None else chosen & is_gene
    n_others = int((len(is_gene) if chosen is None else chosen.sum()) - genes.sum())
    if not n_others or not genes.any():
        return chosen
    notify(f"Left out {count(n_others, 'feature')} that var marks as not genes.")
    return genes


def _aligned(mask: Any, read_names: Callable[[], pd.Index], option: str) -> Any:
    """Put a Series that is indexed by name into the order of the data."""
    if not isinstance(mask, pd.Series) or pd.api.types.is_integer_dtype(mask.index):
        return mask
    names = read_names()
    if mask.index.equals(names):
        return mask
    if not mask.index.is_unique or not names.isin(mask.index).all():
        raise InputError(
            f"{option} is a Series whose index does not match the names in the data. "
            "Build it from this data, or pass its .to_numpy() to go by position."
        )
    return mask.reindex(names)


def _boolean(values: Any, length: int, what: str, noun: str) -> NDArray[np.bool_]:
    array = np.asarray(values)
    if array.shape != (length,):
        raise InputError(
            f"{what} must have one True or False for each of the {count(length, noun)}, "
            f"but its shape is {array.shape}."
        )
    if missing := int(pd.isna(array).sum()):
        raise InputError(f"{what} is missing for {count(missing, noun)}. Fill in True or False.")
    if pd.api.types.infer_dtype(array) != "boolean":
        raise InputError(
            f"{what} must be True or False for each {noun}, but it holds values such as "
            f"{array[:1].tolist()[0]!r}. Compare it with the value you want, to get a mask."
        )
    if not array.any():
        raise InputError(f"{what} is False for every {noun}, which leaves nothing to work on.")
    return array.astype(bool)
