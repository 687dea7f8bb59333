"""`markers`: test every comparison of a `hidden` run in one pass over strips of genes."""

import os
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy import sparse

from ..compute import Executor, check_cancelled, notify, resolve_executor
from ..errors import CellsieveError, InputError, check_choice
from ..matrix import Context, Matrix, Normalize, copy_bytes, strip_pass
from ..results import HiddenResult
from ..stats import Codes
from ..store import Data, MatrixRef, Run, gene_mask, open_cells, start_run
from .comparisons import LabeledCells
from .controlled import Controlled, confirmed
from .labeled import Labeled, labels_checksum
from .layout import label_sets, scanpy_layout
from .moments import EffectScale, Measures, join_strips
from .procedure import Procedure, empty_table, ranked
from .published import PerSampleT, Wilcoxon

PROCEDURES: dict[str, type[Procedure]] = {
    "controlled": Controlled,
    "wilcoxon": Wilcoxon,
    "t-test": PerSampleT,
}


@dataclass(frozen=True)
class _Test:
    group: str
    level: str
    rows: Codes
    an_affected_row: int
    procedure: Procedure


def markers(
    data: Data,
    key: str = "hidden",
    *,
    method: Literal["controlled", "wilcoxon", "t-test"] = "controlled",
    alpha: float | None = None,
    layer: str | None = None,
    mask_var: Any = None,
    normalize: Normalize = "auto",
    labels: Data | None = None,
    key_added: str | None = None,
    out: str | os.PathLike[str] | None = None,
    executor: Executor | None = None,
) -> pd.DataFrame:
    """Find the genes that mark the affected cells of a `hidden` run.

    Each group and case level with affected cells is tested against its own controls. Every gene
    is also tested with the original labels, case against control.

    Parameters
    ----------
    data
        An AnnData, or the path of a zarr store.
    key
        The key of the `hidden` result.
    method
        `"controlled"` allows for labels that were learnt from the same genes, and for
        differences between samples. `"wilcoxon"` (affected cells against all others) and
        `"t-test"` (within each case sample, |log2 fold change| > 1.5, then the union) are the
        paper's tests. They allow for neither, so many of their hits can be false.
    alpha
        A gene is `significant` when its adjusted p-value is under this. By default 0.1 for
        `"controlled"`, and the paper's 0.05 for the others.
    layer
        The layer to test, or `"X"`. By default, the matrix that `hidden` read. After a SiFT
        filter that knew the design, `"controlled"` tests the unfiltered values too, and the
        larger p-value counts.
    mask_var
        Test only these genes: a mask, the name of a boolean `var` column, or a list of names.
    normalize
        As in `hidden`. For the matrix that it read, `"auto"` repeats its choice.
    labels
        The store that `hidden` wrote with `out=`. By default `out` if the result is there, or
        else `data`.
    key_added
        The key of this result; by default `f"{key}_markers"`.
    out
        Write to this zarr store and leave `data` as it is.
    executor
        Where the work runs. By default, threads in this process.

    Returns
    -------
    DataFrame
        One row for each `group`, `level` and `gene`, highest score first; no rows if no cell is
        affected. `effect` is the log2 fold change of affected cells over the rest, or the
        difference of means on residuals. Then come `score`, `p_value`, `p_adjusted`,
        `p_adjusted_original`, `significant`, `only_refined` (significant, but not with the
        original labels), and the `mean` and non-zero `share` in affected cells and in the rest.
        It also writes:

        - `uns[key_added]`: the `table`, a `summary` of each comparison, `effect_unit`, and
          scanpy's layout, for `sc.pl.rank_genes_groups_dotplot(adata, key=key_added)` and its kin
        - `obs[f"{key_added}_set"]`: the sets of cells that those plots show
    """
    check_choice("method", method, PROCEDURES)
    alpha = PROCEDURES[method].alpha if alpha is None else alpha
    if not isinstance(alpha, Real) or not 0 < alpha < 1:
        raise InputError(f"alpha must be between 0 and 1, such as 0.05, not {alpha!r}.")
    executor = resolve_executor(executor)
    labeled = Labeled.open(data, key, out if labels is None and _holds(out, key) else labels)
    cells, matrix = labeled.cells, labeled.matrix(layer, normalize)
    layer = matrix.layer
    names = cells.genes(layer).symbols
    genes = slice(None) if mask_var is None else gene_mask(cells, mask_var, layer=layer)
    key_added = f"{key}_markers" if key_added is None else key_added
    column = f"{key_added}_set"
    params = {"key": key, "method": method, "alpha": alpha, "layer": layer, "mask_var": mask_var}
    # Beside our own parameters stand the three that scanpy's plots look for.
    params |= {"normalize": normalize, "groupby": column, "reference": "rest", "use_raw": False}

    with start_run(
        cells,
        method="markers",
        key=key_added,
        params=params,
        fields=[f"obs/{column}"],
        context=Context(executor),
        out=out,
    ) as run:
        tests, summary = _set_up(labeled.result, PROCEDURES[method])
        tables, unit, unfiltered = [], "", None
        if tests:
            used = np.zeros(cells.n_obs, dtype=bool)
            for test in tests:
                used[test.rows] = True
            unfiltered = labeled.unfiltered(matrix, used) if method == "controlled" else None
            cells.remember("tests", tests)  # The labels may come from other data.
            pool = partial(_pool_all, labeled, tests, used, run)
            pooled, scale = pool("strips", matrix)
            if unfiltered is not None:
                plain, _ = pool("unfiltered", unfiltered)
                pooled = list(map(confirmed, pooled, plain))
            for test, measures in zip(tests, pooled, strict=True):
                asked = {name: values[..., genes] for name, values in measures.items()}
                table = test.procedure.conclude(asked, scale, alpha)
                tables.append(ranked(table, names[genes], test.group, test.level))
            unit = scale.unit
        else:
            reasons = "; ".join(dict.fromkeys(summary["not_tested"]))
            notify(f"There are no markers to look for: {reasons}.")

        table = pd.concat(tables, ignore_index=True) if tables else empty_table()
        for name, flag in (("n_markers", "significant"), ("n_only_refined", "only_refined")):
            counts = np.zeros(len(summary), dtype=np.int64)
            counts[summary["not_tested"] == ""] = [each[flag].sum() for each in tables]
            summary[name] = counts
        sets = label_sets(labeled.result)
        details = {
            "table": table,
            "summary": summary,
            "effect_unit": unit,
            "tested_unfiltered": unfiltered is not None,
            "labels_checksum": labels_checksum(labeled.result),
            **scanpy_layout([sets[test.an_affected_row] for test in tests], tables),
        }
        run.commit({f"obs/{column}": sets}, details)
    return table.copy()


def stored_markers(data: Data, key: str = "hidden") -> pd.DataFrame | None:
    """Return the table that `markers` stored for a run, or None if its labels have changed since.

    Parameters
    ----------
    data
        The AnnData or store that holds the run.
    key
        The key of the `hidden` result.

    Returns
    -------
    DataFrame or None
        None also if `markers` has not been run.
    """
    cells = open_cells(data)
    record = cells.own_record(f"{key}_markers")
    if record is None or record.get("labels_checksum") != labels_checksum(
        HiddenResult.open(cells, key)
    ):
        return None
    return pd.DataFrame(record["table"], copy=True)


def _holds(out: str | os.PathLike[str] | None, key: str) -> bool:
    try:
        return out is not None and key in open_cells(out).keys("uns")
    except CellsieveError:  # Not a store yet. Whether it may become one is checked later.
        return False


def _set_up(result: HiddenResult, kind: type[Procedure]) -> tuple[list[_Test], pd.DataFrame]:
    """Prepare each comparison that can be tested, and say why the others cannot."""
    tests, summary = [], []
    for comparison in result.comparisons():
        check_cancelled()
        each, rows = LabeledCells.of(result, comparison), comparison.rows
        skip_reason = each.skip_reason
        if not skip_reason:
            procedure = kind(each)
            skip_reason = procedure.skip_reason
        if not skip_reason:
            an_affected_row = int(rows[each.affected.argmax()])
            tests.append(
                _Test(comparison.group, comparison.level, rows, an_affected_row, procedure)
            )
        n_affected = int(each.affected.sum())
        summary.append(
            (comparison.group, comparison.level, n_affected, len(rows) - n_affected, skip_reason)
        )
    return tests, pd.DataFrame(
        summary, columns=["group", "level", "n_affected", "n_rest", "not_tested"]
    )


def _pool_all(
    labeled: Labeled,
    tests: list[_Test],
    used: Any,
    run: Run,
    checkpoint: str,
    matrix: MatrixRef,
) -> tuple[list[Measures], EffectScale]:
    """Measure every gene of one matrix for each test."""
    expression, scale = labeled.expression(matrix, used, run.context)
    run.reserve("Finding markers", copy_bytes(expression))
    position = (np.cumsum(used) - 1).astype(np.min_scalar_type(len(used)))
    measure = partial(_measure_strip, [(position[test.rows], test.procedure) for test in tests])
    widest = max(test.procedure.bytes_per_gene for test in tests)
    strips, compute = strip_pass(
        measure, expression, run.context, label="Testing genes", bytes_per_gene=widest
    )
    measured = run.checkpoints(checkpoint).resume(strips, compute, pack=_pack, unpack=_unpack)
    by_test = zip(tests, zip(*measured, strict=True), strict=True)
    return [test.procedure.pool(join_strips(list(own)), scale) for test, own in by_test], scale


def _pack(measures: list[Measures]) -> dict[str, Any]:
    return {f"{n} {name}": each[name] for n, each in enumerate(measures) for name in each}


def _unpack(arrays: Mapping[str, Any]) -> list[Measures]:
    measures: dict[str, Measures] = defaultdict(dict)
    for entry, values in arrays.items():
        test, name = entry.split(" ", 1)
        measures[test][name] = values
    return list(measures.values())


def _measure_strip(tests: list[tuple[Codes, Procedure]], x: Matrix) -> list[Measures]:
    if len(tests) == 1:
        return [tests[0][1].measure(x)]
    by_cell: Matrix = x.tocsr() if sparse.issparse(x) else np.ascontiguousarray(x)
    measures = []
    for rows, procedure in tests:
        check_cancelled()
        chosen = by_cell[rows]
        measures.append(procedure.measure(chosen.tocsc() if sparse.issparse(x) else chosen))
    return measures
