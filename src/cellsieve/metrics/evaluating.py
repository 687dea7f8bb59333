"""`evaluate`: the verdict on a stored SiFT run."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..compute import Block, Executor, resolve_executor
from ..errors import InputError
from ..filtering.settings import seeded, stored_mask
from ..store import Cells, Data, dense, open_cells
from ..store.cells import matrix_name
from .baseline import Baseline, centred
from .sampling import SampledCells, draw_rows, sample_size
from .signals import Names, kernel_names, names_of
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
    record = _record(cells, holder, key)
    params = record["params"]
    slot = str(record["fields"][0]).partition("/")[0]
    where = {} if slot == "X" else {slot.removesuffix("s"): key}

    source = _source(holder, record)
    n_sources = cells.n_obs if source is None else int(source.sum())
    size = sample_size(n_cells, n_sources, holder.matrix(**where).shape[1])
    rows = draw_rows(source, cells.n_obs, size, generator)
    after = dense(SampledCells(holder, rows, executor).matrix(**where).read(Block(0, len(rows))))
    if not (filtered := np.isfinite(after).all(axis=1)).all():
        rows, after = rows[filtered], after[filtered]

    baseline = Baseline(
        SampledCells(cells, rows, executor),
        layer=params["layer"],
        obsm=params["obsm"],
        # Counts that the user has log-normalised since are the same values as the run saw.
        normalize=params["normalize"] if record["normalized"] or params["obsm"] else False,
        columns=_filtered_genes(cells, holder, record, slot),
    )
    if baseline.values.shape != after.shape or (
        record["normalized"] and baseline.expression.signed
    ):
        raise InputError(
            f"{matrix_name(params['layer'], params['obsm'])} has changed since it was filtered, "
            "so there is nothing to compare the result with. Restore it, or run sift again."
        )
    after = centred(after)
    removed = removed or kernel_names(params["kernel"])
    return baseline.yardstick(removed, kept, generator, after).judge(after)


def _record(cells: Cells, holder: Cells, key: str) -> dict[str, Any]:
    if holder is cells and not cells.results("sift"):
        raise InputError(
            "The data holds no sift result. Run sift first. If it wrote to a new store, pass "
            "that store here as out= too."
        )
    record = holder.result(key, "sift")
    if holder is cells and "X" in record["fields"]:
        raise InputError(
            "This store holds only the filtered values. Pass the data that was filtered, and "
            "this store as out=."
        )
    if holder is not cells and not cells.obs_names.equals(holder.obs_names):
        raise InputError("out= holds other cells than the data. Pass the data it was made from.")
    return record


def _source(holder: Cells, record: Mapping[str, Any]) -> NDArray[np.bool_] | None:
    """Return the filtered cells, or None if only the NaN in the other rows still tell."""
    if record["n_cells"] != holder.n_obs or (
        "source_bits" not in record and record["params"]["source"] not in holder.keys("obs")
    ):
        return None
    return stored_mask(holder, record, "source")


def _filtered_genes(cells: Cells, holder: Cells, record: Mapping[str, Any], slot: str) -> Any:
    """Return the data's column for each column of the result, or None if they are the same."""
    if record["params"]["obsm"] is not None:
        return None
    names = record["genes"] if slot == "obsm" else holder.var_names
    if np.array_equal(names, cells.var_names):
        return None
    # A name may be there twice, and a subset keeps the data's order.
    columns = np.flatnonzero(cells.var_names.isin(names))
    if not np.array_equal(cells.var_names[columns], names):
        if not cells.var_names.is_unique or len(columns) != len(names):
            raise InputError(
                "The filtered genes can no longer be told by name in the data. Restore its "
                "genes, with var_names_make_unique() if names repeat, and run sift again."
            )
        columns = cells.var_names.get_indexer(names)
    return columns
