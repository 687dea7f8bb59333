"""Turn the user's choice of cells or genes into masks and indices."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from ..errors import InputError, count, near_matches
from .cells import Cells

#: A boolean array, or the name of a boolean column.
Mask: TypeAlias = str | ArrayLike

_MOST_GENES_NAMED = 8


def cell_mask(cells: Cells, mask: Mask | None, option: str) -> NDArray[np.bool_] | None:
    """Resolve `mask_obs`, `source` or `target`, named by `option`. None stays None: all cells."""
    if mask is None:
        return None
    if isinstance(mask, str):
        return _boolean(cells.obs(mask), cells.n_obs, f"{option}={mask!r}", "cell")
    return _boolean(_aligned(mask, lambda: cells.obs_names, option), cells.n_obs, option, "cell")


def gene_mask(cells: Cells, mask: Any, option: str = "mask_var") -> NDArray[np.bool_] | None:
    """Resolve a boolean array, the name of a boolean `var` column, or a list of gene names."""
    if mask is None:
        return None
    if isinstance(mask, str):
        return _boolean(cells.var(mask), cells.n_vars, f"{option}={mask!r}", "gene")
    if np.ndim(mask) == 1 and pd.api.types.infer_dtype(list(mask)) == "string":
        return np.isin(np.arange(cells.n_vars), find_genes(cells.var_names, mask))
    return _boolean(_aligned(mask, lambda: cells.var_names, option), cells.n_vars, option, "gene")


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


def find_genes(var_names: Iterable[str], genes: str | Iterable[str]) -> NDArray[np.intp]:
    """Return the columns of the named genes, in the order given and each once.

    A name that differs only in letter case or surrounding spaces matches. A name that the data
    holds twice gives both columns.
    """
    names = [str(name) for name in var_names]
    by_folded = defaultdict(list)
    for column, name in enumerate(names):
        by_folded[name.strip().casefold()].append(column)

    columns, unknown = [], []
    for gene in dict.fromkeys([genes] if isinstance(genes, str) else map(str, genes)):
        found = by_folded.get(gene.strip().casefold(), [])
        found = [column for column in found if names[column].strip() == gene.strip()] or found
        if len(spellings := sorted({names[column] for column in found})) > 1:
            raise InputError(f"The gene {gene!r} could be any of {spellings}. Write one exactly.")
        columns += found
        if not found:
            unknown.append(gene)
    if unknown:
        raise InputError(_unknown_genes(unknown, names))
    if not columns:
        raise InputError("The list of genes is empty. Name at least one.")
    return np.array(list(dict.fromkeys(columns)), dtype=np.intp)


def _unknown_genes(unknown: list[str], names: list[str]) -> str:
    described = []
    for gene in unknown[:_MOST_GENES_NAMED]:
        near = " or ".join(map(repr, near_matches(gene, names)))
        described.append(f"{gene!r} (did you mean {near}?)" if near else repr(gene))
    if len(unknown) > _MOST_GENES_NAMED:
        described.append(f"and {len(unknown) - _MOST_GENES_NAMED:,} more")
    return (
        f"The data lacks {count(len(unknown), 'gene')}: {', '.join(described)}. Correct or "
        f"remove them; the data's names look like {names[0]!r}."
    )
