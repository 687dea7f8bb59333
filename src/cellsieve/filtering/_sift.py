"""SiFT from end to end: check, state the kernel, plan, subtract, commit."""

import os
from typing import Literal

import numpy as np

from ..compute import Executor, Seed, require_memory, resolve_device, resolve_executor, resolve_seed
from ..errors import InputError, check_choice
from ..kernels import Inputs, Kernel, describe
from ..matrix import Context, Normalize
from ..results import Fingerprint
from ..store import Data, Mask, MatrixRef, Run, Sink, cell_mask, gene_mask, open_cells, start_run
from ._residuals import Residuals, Shifted, pseudocount_of
from .binding import BoundKernel, FilterProblem
from .operators.gather import free_mirrors
from .settings import check_kernel, checked_weights, packed_masks


def sift(
    data: Data,
    kernel: Kernel,
    *,
    layer: str | None = None,
    obsm: str | None = None,
    source: Mask | None = None,
    target: Mask | None = None,
    mask_var: Mask | None = None,
    normalize: Normalize = "auto",
    pseudocount: bool = False,
    precision: Literal["auto", "full"] = "auto",
    key_added: str = "sift",
    out: str | os.PathLike[str] | None = None,
    rng: Seed = 0,
    device: Literal["auto", "cpu", "gpu"] = "auto",
    executor: Executor | None = None,
) -> None:
    """Remove a known signal from expression: ``X − K·X`` (SiFT, Piran and Nitzan).

    Each row of ``K`` sums to one and weights the cells that resemble a cell under the signal, so
    what remains is how the cell differs from them. ``X`` is never changed.

    Parameters
    ----------
    data
        An `AnnData`, or the path of an AnnData zarr store.
    kernel
        The signal to remove: one of `cellsieve.kernels`.
    layer
        Filter this layer in place of ``X``.
    obsm
        Filter this embedding, as stored, in place of ``X``.
    source
        The cells to filter: a boolean array or ``obs`` column. Other rows are NaN.
    target
        The cells to average over, such as healthy controls; all cells by default. When it is
        given, no cell is its own neighbour in `Knn` or `Distance`.
    mask_var
        The genes to filter: a boolean array, a boolean ``var`` column, or names. Cells are
        normalised on all genes first.
    normalize
        `True` scales to 10,000 counts a cell and takes log1p, `False` uses the values as stored,
        and ``"auto"`` normalises whole, non-negative numbers.
    pseudocount
        Add one constant to the result, so that its smallest value is zero.
    precision
        ``"full"`` is the formula to 1e-4, with exact neighbours. On large data ``"auto"`` may use
        a grid that is within 2e-3, or approximate neighbours, and records that it did.
    key_added
        The name of the result. A rerun replaces its own result and nothing else.
    out
        Write to this new zarr store, with the result as its ``X``, and leave `data` as it is.
    rng
        The seed for breaking ties between neighbours and for approximate search.
    device
        Where to compute.
    executor
        `None` for threads in this process, or a cluster from ``cellsieve_scale.connect``.

    Returns
    -------
    Nothing. These fields are written:

    ``layers[key_added]``
        The float32 result. It is ``obsm[key_added]`` with `obsm` or `mask_var`, and ``X`` of the
        new store with `out` (unless an `obsm` is filtered).
    ``uns[key_added]``
        ``params``; ``form``, how ``K·X`` was computed; ``normalized``; ``genes``, with
        `mask_var`; ``pseudocount``, the constant added; and what the kernel chose or measured,
        such as ``length_scale`` and ``neighbors``.
    """
    check_kernel(kernel)
    check_choice("precision", precision, ("auto", "full"))
    check_choice("pseudocount", pseudocount, (True, False))
    if obsm is not None and mask_var is not None:
        raise InputError("mask_var chooses genes, which an obsm does not have. Pass only one.")
    if key_added in (layer, obsm) and out is None:
        raise InputError(
            f"The result would replace its input {key_added!r}. Pass another key_added."
        )
    executor = resolve_executor(executor)
    context = Context(executor, resolve_device(device, executor), seed=resolve_seed(rng))
    cells = open_cells(data)
    genes = gene_mask(cells, mask_var, layer=layer)
    masks = cell_mask(cells, source, "source"), cell_mask(cells, target, "target")
    n_columns = cells.matrix(layer=layer, obsm=obsm).shape[1] if genes is None else genes.sum()
    shape = cells.n_obs, int(n_columns)
    if 0 in shape:
        raise InputError(f"There are {shape[0]:,} cells and {shape[1]:,} genes: nothing to filter.")
    field = f"{'layers' if obsm is None and genes is None else 'obsm'}/{key_added}"
    field = "X" if out is not None and obsm is None else field
    params = {
        "kernel": describe(kernel),
        "layer": layer,
        "obsm": obsm,
        "source": source,
        "target": target,
        "mask_var": mask_var,
        "normalize": normalize,
        "pseudocount": pseudocount,
        "precision": precision,
        "rng": context.seed,
    }

    with start_run(
        cells,
        method="sift",
        key=key_added,
        params=params,
        fields=[field],
        context=context,
        out=out,
        out_genes=genes,
    ) as run:
        what = (
            f"Filtering {shape[0]:,} cells × {shape[1]:,} {'genes' if obsm is None else 'columns'}"
        )
        result_bytes = 4 * shape[0] * shape[1] * (1 + pseudocount)
        if run.context.scratch.location is None:
            hint = "Pass out='result.zarr' to write it to disk, or mask_var= for fewer genes."
            require_memory(result_bytes, what, hint)
        run.reserve(what, result_bytes, announce=False)

        inputs = Inputs(
            cells,
            source=masks[0],
            target=masks[1],
            layer=layer,
            normalize=normalize,
            exact=precision == "full",
            context=run.context,
        )
        weights = checked_weights(kernel, inputs)
        cells.remember("K", (weights, inputs.source, inputs.target, genes))
        columns = None if genes is None else np.flatnonzero(genes)
        problem = FilterProblem(
            inputs, obsm, columns, shape[1], lambda extra: run.reserve(what, result_bytes + extra)
        )
        bound = problem.bind(weights)
        sink = _write(bound, inputs, run, pseudocount=pseudocount)

        inputs.record(form=bound.operator.form, **bound.means.facts)
        inputs.record(normalized=bound.sources.normalize, device=context.device, n_cells=shape[0])
        inputs.record(**packed_masks(source=(source, masks[0]), target=(target, masks[1])))
        if genes is not None:
            inputs.record(genes=cells.genes(layer).names[genes].to_numpy(object))
        read = MatrixRef.of(layer, obsm, bound.sources.normalize)
        used = np.flatnonzero(inputs.source)
        inputs.record(fingerprint=Fingerprint.take(cells, read, used, inputs.annotations).record())
        run.commit({field: sink}, inputs.facts)


def _write(bound: BoundKernel, inputs: Inputs, run: Run, *, pseudocount: bool) -> Sink:
    """Stage the dense result."""
    ctx, filtered = run.context, None if inputs.source.all() else np.flatnonzero(inputs.source)
    residuals = Residuals(bound.sources, bound.means, filtered, inputs.n_cells)
    block_rows = bound.operator.block_rows(inputs.n_cells, bound.targets, ctx.executor)
    sink = run.stage("residuals", residuals.shape, block_rows)
    try:
        sink.fill(residuals.read, label="Filtering", device=ctx.device)
    finally:
        free_mirrors(ctx)
    if not pseudocount:
        return sink
    # Into a second copy: in place, a block that is tried again would be shifted twice.
    constant = pseudocount_of(sink.source(), sink.blocks, ctx.executor)
    inputs.record(pseudocount=constant)
    shifted = run.stage("shifted", sink.shape, len(sink.blocks[0]))
    shifted.fill(Shifted(sink.source(), constant).read, label="Adding the pseudocount")
    return shifted
