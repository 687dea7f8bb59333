"""`evaluate`: the verdict on a stored SiFT run."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..compute import Block, Executor, resolve_executor, seeded
from ..errors import InputError
from ..filtering import draw_rows
from ..matrix import dense
from ..results import SiftResult, kernel_names
from ..store import Cells, Data, open_cells
from .baseline import Baseline, centered
from .sampling import SampledCells, sample_size
from .signals import Names, names_of
from .verdicts import Evaluation


def evaluate(
    data: Data,
    key: str = "sift",
    *,
    removed: Names | None = None,
    kept: Names | None = None,
    out: Data | None = None,
    n_cells: int | None = None,
    rng: int | np.random.Generator | None = 0,
    executor: Executor | None = None,
) -> Evaluation:
    """Say whether a filter removed its signal and kept the biology. Nothing is written.

    Each signal is measured by the variance it explains, before and after, on one scale. So a
    filter that erases everything scores 0, as does one that changes nothing.

    Parameters
    ----------
    data
        The `AnnData` or zarr store that was given to `sift`.
    key
        The `key_added` of that run.
    removed
        What should be gone: one or several `obs` columns (labels or numbers), `obsm` keys, boolean
        `var` columns or genes. Single genes count together as one signal. By default, the signal
        of the run's own kernel.
    kept
        What should have stayed, named in the same way. By default, the strongest patterns that
        `removed` does not explain.
    out
        The store that holds the result, if `sift` was given `out`.
    n_cells
        The most cells to read. By default 5,000, or fewer with over 12,000 genes.
    rng
        The seed for the sample.
    executor
        Who reads the sample: `None` for threads in this process, or a cluster.

    Returns
    -------
    Evaluation
        `verdict`, `score`, `is_good`, a `table` of the signals, and the variance that each of the
        `genes` lost.
    """
    removed, kept = names_of(removed, "removed"), names_of(kept, "kept")
    executor, generator = resolve_executor(executor), seeded(rng)
    cells = open_cells(data)
    holder = cells if out is None else open_cells(out)
    result = _result(cells, holder, key)
    before, source = result.require_input(cells), _source(result)
    n_sources = cells.n_obs if source is None else int(source.sum())
    size = sample_size(n_cells, n_sources, result.output.stored(holder).shape[1])
    rows = draw_rows(source, cells.n_obs, size, generator)
    after = dense(
        result.output.stored(SampledCells(holder, rows, executor)).read(Block(0, len(rows)))
    )
    if not (filtered := np.isfinite(after).all(axis=1)).all():
        rows, after = rows[filtered], after[filtered]

    baseline = Baseline(
        SampledCells(cells, rows, executor),
        layer=before.layer,
        obsm=before.obsm,
        normalize=before.normalize,
        columns=_filtered_genes(cells, result),
    )
    if baseline.values.shape != after.shape:
        raise result.stale(f"{before} has other columns")
    after = centered(after)
    removed = removed or kernel_names(result.kernel)
    return baseline.evaluator(removed, kept, generator, after).judge(after)


def _result(cells: Cells, holder: Cells, key: str) -> SiftResult:
    if holder is cells and not cells.results("sift"):
        raise InputError(
            "The data holds no sift result. Run sift first. If it wrote to a new store, pass "
            "that store here as out= too."
        )
    result = SiftResult.open(holder, key)
    if holder is cells and result.output.slot == "X":
        raise InputError(
            "This store holds only the filtered values. Pass the data that was filtered, and "
            "this store as out=."
        )
    if holder is not cells and not cells.obs_names.equals(holder.obs_names):
        raise InputError("out= holds other cells than the data. Pass the data it was made from.")
    return result


def _source(result: SiftResult) -> NDArray[np.bool_] | None:
    """Return the filtered cells, or None if only the NaN in the other rows still tell."""
    try:
        return result.source
    except InputError:
        return None


def _filtered_genes(cells: Cells, result: SiftResult) -> Any:
    """Return the data's column for each column of the result, or None if they are the same."""
    if result.input.obsm is not None:
        return None
    names = result.output.genes or result.holder.var_names
    return cells.genes(result.input.layer).positions(names)
