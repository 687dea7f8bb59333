"""`pca`: principal components of `X`, a layer or a filter, kept with the data."""

from functools import partial
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .. import decomposition
from ..compute import (
    Block,
    Executor,
    Seed,
    notify,
    require_memory,
    resolve_device,
    resolve_executor,
    resolve_seed,
)
from ..errors import InputError, check_whole, count
from ..matrix import Context, Normalize, Rows, Source, dense
from ..results import Fingerprint, PcaResult, SiftResult, replacement_note
from ..store import (
    Cells,
    Data,
    Mask,
    MatrixRef,
    companion_fields,
    embedded_genes,
    open_cells,
    start_run,
)
from .lazy import LazyResiduals
from .lazy_pca import lazy_pca
from .reading import filter_columns


def pca(
    data: Data,
    *,
    layer: str | None = None,
    n_comps: int = 50,
    mask_var: Mask | None = None,
    normalize: Normalize = "auto",
    key_added: str | None = None,
    rng: Seed = 0,
    device: Literal["auto", "cpu", "gpu"] = "auto",
    executor: Executor | None = None,
) -> None:
    """Find centred principal components, cells × `n_comps`, reading a block of cells at a time.

    Genes are not scaled. For a lazy filter, the filtered values are never computed.

    Parameters
    ----------
    data
        An `AnnData`, or the path of an AnnData zarr store.
    layer
        A layer, ``"raw"``, or the key of a `sift` result, in place of ``X``.
    n_comps
        The number of components. There are fewer if the data holds no more.
    mask_var
        The genes to use: a boolean array, a boolean ``var`` column, or names. By default all,
        less antibodies and guides that ``var`` marks.
    normalize
        As in `sift`. Filtered values are never normalised.
    key_added
        The name of the result: by default ``"X_pca"`` for ``X``, or ``"X_pca_"`` and the layer.
    rng
        The seed of the iteration's start.
    device, executor
        As in `sift`.

    Returns
    -------
    Nothing. These fields are written:

    ``obsm[key_added]``
        The coordinates, with NaN for the cells outside a filter's ``source``.
    ``varm[key_added]``
        The loadings, zero for unused genes. Where the matrix has other columns than ``var``, they
        are ``uns[key_added]["loadings"]`` instead, for the used genes only.
    ``uns[key_added]``
        ``params``; each component's ``variance`` and ``variance_ratio``; and the ``genes``, unless
        all were used. For a lazy filter the total variance behind the ratio is an estimate.
    ``varm["PCs"]``, ``uns["pca"]``
        With the key ``"X_pca"``: the loadings and variances again, for scanpy's plots. Those of
        an earlier ``X_pca`` are replaced.

    Examples
    --------
    >>> import cellsieve as cs
    >>> adata = cs.datasets.example(600)
    >>> cs.sift(adata, cs.kernels.Mapping("phase"), lazy=True)
    >>> cs.pca(adata, layer="sift", n_comps=10)
    >>> adata.obsm["X_pca_sift"].shape
    (600, 10)
    """
    check_whole("n_comps", n_comps, 1)
    executor = resolve_executor(executor)
    context = Context(executor, resolve_device(device, executor), seed=resolve_seed(rng))
    cells = open_cells(data)
    matrix, filtered = _input(cells, layer, normalize)
    stored = matrix.stored(cells)
    columns, names = _columns(cells, matrix, filtered, mask_var)
    key = pca_key(layer, key_added)
    earlier = PcaResult.all(cells).get(key)
    if earlier is not None and f"obsm/{key}" in earlier.replaced_fields:
        raise InputError(
            f"obsm[{key!r}] has been replaced since pca wrote it, so it is yours and will not be "
            "overwritten. Pass another key_added, or remove it yourself."
        )
    in_var = matrix.obsm is None and not cells.is_raw(layer)
    params = {"layer": layer, "n_comps": n_comps, "mask_var": mask_var, "normalize": normalize}
    what = f"A table of {count(cells.n_obs, 'cell')} by {count(n_comps, 'component')}"
    require_memory(4 * cells.n_obs * min(n_comps, stored.shape[1]), what, "Lower n_comps.")
    if earlier is not None and (note := replacement_note(cells, key)):
        notify(note)

    with start_run(
        cells,
        method="pca",
        key=key,
        params=params | {"rng": context.seed},
        fields=[f"obsm/{key}", *([f"varm/{key}"] if in_var else [])],
        context=context,
    ) as run:
        rows: Rows
        if isinstance(stored, LazyResiduals):
            chosen = stored if columns is None else stored.pick(columns)
            rows, normalized = np.flatnonzero(chosen.kernel.source), False
            found, left = lazy_pca(chosen, n_comps, run.context)
            variance = _variances(found.coordinates)
            total = float(variance.sum()) + left
        else:
            rows = _filtered_rows(filtered, stored, executor)
            whole = len(rows) == cells.n_obs
            values = matrix.open(
                cells, run.context, rows=None if whole else rows, leave_out="a subset of the data"
            )
            values, normalized = values.select(columns=columns), values.normalize
            found = decomposition.pca(values, n_comps, run.context)
            variance = _variances(found.coordinates)
            total = decomposition.Scaling.measure(values, run.context).total_variance
        if len(rows) < 2 or not found.loadings.shape[1]:
            raise InputError(f"{matrix} is the same in all cells, so it has no components.")

        coordinates = _spread(found.coordinates, rows, cells.n_obs, np.nan)
        fields: dict[str, Any] = {f"obsm/{key}": coordinates}
        read = MatrixRef.of(matrix.layer, matrix.obsm, normalized)
        shares = {"variance": variance, "variance_ratio": variance / total}
        details: dict[str, Any] = {
            **shares,
            "input_slot": matrix.slot,
            "normalized": normalized,
            "fingerprint": Fingerprint.take(cells, read, rows, fields, stored).record(),
        }
        if in_var:
            fields[f"varm/{key}"] = _spread(found.loadings, columns, cells.n_vars, 0)
        else:
            details["loadings"] = found.loadings
        if names is not None and not (in_var and columns is None):
            details["genes"] = names if columns is None else names[columns]
        if key == "X_pca":
            fields |= _for_scanpy(cells, fields, shares)
        run.commit(fields, details)


def _variances(coordinates: NDArray[np.float32]) -> NDArray[np.float64]:
    squares = np.einsum("ij,ij->j", coordinates, coordinates, dtype=np.float64)
    return np.asarray(squares / max(len(coordinates) - 1, 1))


def _for_scanpy(cells: Cells, fields: dict[str, Any], shares: dict[str, Any]) -> dict[str, Any]:
    """Return copies of the loadings and variances, where scanpy's plots look for them."""
    copies = {"uns/pca": {name: values.copy() for name, values in shares.items()}}
    if "varm/X_pca" in fields:
        copies["varm/PCs"] = fields["varm/X_pca"].copy()
    free = companion_fields(cells, "pca", "X_pca")
    return {field: value for field, value in copies.items() if field in free}


def pca_key(layer: str | None, key_added: str | None = None) -> str:
    """Return the key under which `pca` stores the components of `layer`."""
    default = "X_pca" if layer is None else f"X_pca_{layer}"
    return default if key_added is None else key_added


def _input(
    cells: Cells, layer: str | None, normalize: Normalize
) -> tuple[MatrixRef, SiftResult | None]:
    """Return the matrix that `layer` names, and the filter that made it."""
    matrix = MatrixRef.of(layer, normalize=normalize)
    if layer is not None and not matrix.is_in(cells):
        filtered = SiftResult.behind(cells, MatrixRef.of(obsm=layer))
    else:
        filtered = SiftResult.behind(cells, matrix)
    return matrix if filtered is None else filtered.output, filtered


def _columns(
    cells: Cells, matrix: MatrixRef, filtered: SiftResult | None, mask_var: Mask | None
) -> tuple[Rows | None, NDArray[np.object_] | None]:
    """Return the columns to use (None for all), and the names of all columns if they are genes."""
    if filtered is None or matrix.obsm is None:
        mask = embedded_genes(cells, mask_var, layer=matrix.layer)
        names = cells.genes(matrix.layer).names.to_numpy(object)
        return None if mask is None else np.flatnonzero(mask), names
    columns = filter_columns(filtered, mask_var, "mask_var")
    if filtered.genes is None:
        return None, None
    known, names = cells.genes(filtered.input.layer), np.array(filtered.genes, object)
    columns = np.arange(len(names)) if columns is None else np.sort(columns)
    genes = columns[~pd.Index(names[columns]).isin(known.names[~known.is_gene])]
    return genes if len(genes) else columns, names


def _filtered_rows(filtered: SiftResult | None, stored: Source, executor: Executor) -> Rows:
    """Return the rows that hold values. They tell for themselves, whatever became of `source`."""
    if filtered is None or filtered.params["source"] is None:
        return np.arange(stored.shape[0])
    task = partial(_holds_values, stored)
    parts = executor.map(task, stored.blocks(executor), label="Finding the filtered cells")
    return np.flatnonzero(np.concatenate(list(parts)))


def _holds_values(stored: Source, block: Block) -> Any:
    return ~np.isnan(dense(stored.read(block)[:, :1]))[:, 0]


def _spread(values: NDArray[np.float32], rows: Rows | None, n_rows: int, fill: float) -> Any:
    if rows is None or len(rows) == n_rows:
        return values
    whole = np.full((n_rows, values.shape[1]), fill, np.float32)
    whole[rows] = values
    return whole
