"""`residuals`: chosen genes and cells of a filter, lazy or not."""

from typing import Any

import numpy as np
import pandas as pd

from ..compute import Block, Threads, require_memory
from ..errors import InputError, count, listing
from ..matrix import Expression, Rows, by_rows, dense
from ..results import SiftResult
from ..store import Cells, Data, Mask, cell_mask, gene_mask, temporary_context
from .lazy import LazyResiduals

# Up to here a lazy result computes the rows at once, with no copy of its input.
_FEW_CELLS = 5000


def residuals(
    data: Data, key: str = "sift", *, genes: Mask | None = None, cells: Mask | None = None
) -> pd.DataFrame:
    """Return filtered values as a table of cells × genes. A lazy result computes only those.

    Parameters
    ----------
    data
        The `AnnData` or zarr store that holds the result.
    key
        The `key_added` of the `sift` run.
    genes
        One name or several, a boolean ``var`` column, or a boolean array. By default, all.
    cells
        One name or several, a boolean ``obs`` column, or a boolean array. By default, all.

    Returns
    -------
    DataFrame
        Float32, in the order in which names were given. Cells outside ``source`` are NaN.

    Examples
    --------
    >>> import cellsieve as cs
    >>> adata = cs.datasets.example(600)
    >>> cs.sift(adata, cs.kernels.Mapping("phase"), lazy=True)
    >>> cs.residuals(adata, genes=["CYCLE1", "DIS1"], cells=adata.obs_names[:5]).shape
    (5, 2)
    """
    result = SiftResult.open(data, key)
    holder, index = result.holder, result.output_genes
    stored = result.output.stored(holder)
    columns = filter_columns(result, genes, "genes")
    labels = pd.RangeIndex(stored.shape[1]) if index is None else index.symbols
    labels = labels if columns is None else labels[columns]
    asked = _rows(holder, cells)
    rows, order = np.unique(asked, return_inverse=True)
    what = f"A table of {count(len(asked), 'cell')} by {count(len(labels), 'column')}"
    require_memory(8 * len(asked) * len(labels), what, "Choose fewer with genes= or cells=.")

    with temporary_context(holder, Threads()) as ctx:
        if isinstance(stored, LazyResiduals):
            picked, columns = stored if columns is None else stored.pick(columns), None
            stored = picked if len(rows) <= _FEW_CELLS else picked.bind(ctx)
        else:
            stored = by_rows(stored, ctx)
        chosen = Expression(stored, normalize=False).select(rows=rows, columns=columns)
        blocks = [Block(0, len(rows))] if stored.scans else chosen.blocks(ctx.executor)
        values = np.empty(chosen.shape, np.float32)
        parts = ctx.executor.map(chosen.read, blocks, label="Reading residuals")
        for block, part in zip(blocks, parts, strict=True):
            values[block.rows] = dense(part)
    values = values if np.array_equal(asked, rows) else values[order]
    return pd.DataFrame(values, holder.obs_names[asked], labels, copy=False)


def filter_columns(result: SiftResult, genes: Any, option: str) -> Rows | None:
    """Return the columns of a filter's output that the user's choice of genes names."""
    if genes is None:
        return None
    if (index := result.output_genes) is None:
        raise InputError(f"{result.key!r} filtered an embedding, so {option}= has nothing to name.")
    holder = result.holder
    layer = None if result.output.slot == "X" else result.input.layer
    if isinstance(genes, str) and genes not in holder.var_keys(layer):
        genes = [genes]
    if _are_names(genes):
        return index.find(genes)
    if result.output.obsm is not None and not isinstance(genes, str | pd.Series):
        mask = np.asarray(genes)
        if mask.dtype == bool and mask.shape == (len(index),) and mask.any():
            return np.flatnonzero(mask)
    wanted = gene_mask(holder, genes, option, layer=layer if result.output.obsm else None)
    assert wanted is not None
    if result.output.obsm is not None:
        wanted = index.names.isin(holder.genes(layer).names[wanted])
    if not np.any(wanted):
        raise InputError(f"{option}= names none of the genes that {result.key!r} filtered.")
    return np.flatnonzero(wanted)


def _rows(holder: Cells, cells: Any) -> Rows:
    if isinstance(cells, str) and cells not in holder.keys("obs") and cells in holder.obs_names:
        cells = [cells]
    if not _are_names(cells):
        mask = cell_mask(holder, cells, "cells")
        return np.arange(holder.n_obs) if mask is None else np.flatnonzero(mask)
    rows, missing = holder.obs_names.get_indexer_non_unique(list(cells))
    if len(missing):
        names = np.asarray(list(cells))[missing]
        raise InputError(f"The data lacks {count(len(names), 'cell')}: {listing(names, 3)}.")
    return np.asarray(rows)


def _are_names(given: Any) -> bool:
    return np.ndim(given) == 1 and pd.api.types.infer_dtype(list(given)) == "string"
