"""`markers`: test every comparison of a `hidden` run in one pass over the data."""

import os
from dataclasses import replace
from numbers import Real
from typing import Any, Literal

import numpy as np
import pandas as pd

from ..compute import Executor, notify, require_memory, resolve_executor, return_freed_memory
from ..errors import CellsieveError, InputError, check_choice, count
from ..matrix import Context, Normalize
from ..results import LOST, Fingerprint, MarkersResult
from ..store import Data, MatrixRef, Run, embedded_genes, open_cells, start_run
from .comparisons import LabeledCells
from .controlled import Controlled, confirmed
from .labeled import Labeled
from .layout import label_sets, scanpy_layout
from .marker_table import ROW_BYTES, MarkerTable, spelled_out
from .measuring import Measured, measure_genes
from .procedure import Procedure, gene_columns
from .published import PerSampleT, Wilcoxon

PROCEDURES: dict[str, type[Procedure]] = {
    "controlled": Controlled,
    "wilcoxon": Wilcoxon,
    "t-test": PerSampleT,
}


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
    """Find the marker genes of a `hidden` run's affected cells (differential expression).

    Each group and case level is tested against its own controls, and each `hidden_state` apart.
    Every gene is also tested with the original labels, case against control, by default on the
    samples' pseudobulk. Where no cell is called, that test is the result.

    Parameters
    ----------
    data
        An AnnData, or the path of a zarr store.
    key
        The key of the `hidden` result.
    method
        `"controlled"` is a moderated t-test with samples as replicates. It corrects for double
        dipping (labels learnt from the same genes), sequencing depth and the run's covariates.
        `"wilcoxon"` (affected cells against all others) and `"t-test"` (within each case sample,
        |log2 fold change| > 1.5, then the union) are the paper's tests. They correct for none of
        these, so their false discovery rate can be far above `alpha`.
    alpha
        A gene is `significant` when its adjusted p-value is under this. By default 0.1 for
        `"controlled"`, and the paper's 0.05 for the others.
    layer
        The layer to test, or `"X"`. By default, the matrix that `hidden` read. After a SiFT
        filter that used the design, and on filtered or scaled values of arms that differ in depth,
        `"controlled"` tests the plain values too, and the larger p-value counts.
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
        One row for each `group`, `level`, `state` and `gene`, highest score first. `state` is
        empty where no cell is called, and all case cells then stand for the affected ones.
        `gene` is a symbol, with `gene_id` beside it where the data is indexed by ids.
        `effect` is the log2 fold change of affected cells over the rest, or the
        difference of means on residuals. Then come `score`, `p_value`, `p_adjusted`,
        `p_adjusted_original`, `significant`, `only_refined` (significant, but not with the
        original labels), and the `mean` and non-zero `share` in affected cells and in the rest.
        It also writes:

        - `uns[key_added]`: the `table`, a `summary` of each test, `effect_unit`, and
          scanpy's layout, for `sc.pl.rank_genes_groups_dotplot(adata, key=key_added)` and its kin
        - `obs[f"{key_added}_set"]`: the sets of cells that those plots show

    References
    ----------
    Goeva et al. (2024), HiDDEN: a machine learning method for detection of disease-relevant
    populations in case-control single-cell transcriptomics data. Nature Communications 15.

    Examples
    --------
    >>> import cellsieve as cs
    >>> adata = cs.datasets.example()
    >>> design = {"control": "healthy", "sample_key": "donor", "groupby": "cell_type"}
    >>> summary = cs.hidden(adata, "condition", **design)
    >>> found = cs.markers(adata).query("significant and state != ''")
    """
    check_choice("method", method, PROCEDURES)
    alpha = PROCEDURES[method].alpha if alpha is None else alpha
    if not isinstance(alpha, Real) or not 0 < alpha < 1:
        raise InputError(f"alpha must be between 0 and 1, such as 0.05, not {alpha!r}.")
    executor = resolve_executor(executor)
    labeled = Labeled.open(data, key, out if labels is None and _holds(out, key) else labels)
    cells, matrix = labeled.cells, labeled.matrix(layer, normalize)
    layer = matrix.layer
    mask = embedded_genes(cells, mask_var, layer=layer)
    if (lacking := labeled.unmeasured(matrix)).any():
        mask = ~lacking if mask is None else mask & ~lacking
    genes = slice(None) if mask is None else mask
    names = gene_columns(cells.genes(layer), genes)
    key_added = MarkersResult.default_key(key) if key_added is None else key_added
    column = f"{key_added}_set"
    params = {"key": key, "method": method, "alpha": alpha, "layer": layer, "mask_var": mask_var}
    # Beside our own parameters stand the three that scanpy's plots look for.
    params |= {
        "normalize": normalize,
        "groupby": column,
        "reference": "rest",
        "use_raw": cells.is_raw(layer),
    }

    with start_run(
        cells,
        method="markers",
        key=key_added,
        params=params,
        fields=[f"obs/{column}"],
        context=Context(executor),
        out=out,
    ) as run:
        result, kind = labeled.result, PROCEDURES[method]
        every = [test for each in result.comparisons() for test in LabeledCells.of(result, each)]
        reasons = {test: test.skip_reason for test in every}
        tests = [test for test in every if not reasons[test]]
        _require_room(tests, kind, matrix.stored(cells).shape[1], len(names["gene"]))
        gathered = MarkerTable(len(tests), names)
        details: dict[str, Any] = {"effect_unit": "", "tested_unfiltered": False}
        if tests:
            found, details = _measure(labeled, tests, kind, matrix, run)
            reasons |= {test: own.skip_reason for test, own in found.procedures.items()}
            for test, measures in found.measures:
                asked = {name: each[..., genes] for name, each in measures.items()}
                gathered.add(test, found.procedures[test].conclude(asked, found.scale, alpha))
            del found
            return_freed_memory()
        table = gathered.frame()
        tables = {test: table.iloc[rows] for test, rows in gathered.rows.items()}
        called = {test: own for test, own in tables.items() if test.state not in ("", LOST)}
        if not tables:
            notify(f"No gene can be tested: {'; '.join(dict.fromkeys(reasons.values()))}.")
        elif not called:
            notify("No cell is labelled affected, or too few, so all case cells are tested.")

        sets = label_sets(result)
        set_names = [sets[test.rows[test.affected.argmax()]] for test in called]
        details |= {
            "table": table,
            "summary": _summary(reasons, tables),
            "labels_digest": MarkersResult.digest(result),
            **scanpy_layout(set_names, list(called.values())),
        }
        run.commit({f"obs/{column}": sets}, details)
    del details
    return_freed_memory()
    return spelled_out(table)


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
        None also if `markers` has not been run, or if cells have been removed. A note says what
        has changed.

    Examples
    --------
    >>> import cellsieve as cs
    >>> cs.genes.stored_markers(cs.datasets.example()) is None
    True
    """
    if (stored := MarkersResult.of_run(open_cells(data), key)) is None:
        return None
    if change := stored.outdated():
        notify(f"The stored markers are out of date: {change}. Run markers again.")
        return None
    if note := stored.input_note():
        notify(note)
    return spelled_out(stored.table)


def _holds(out: str | os.PathLike[str] | None, key: str) -> bool:
    try:
        return out is not None and key in open_cells(out).keys("uns")
    except CellsieveError:  # Not a store yet. Whether it may become one is checked later.
        return False


def _require_room(
    tests: list[LabeledCells], kind: type[Procedure], n_genes: int, n_asked: int
) -> None:
    """Refuse, before the data is read, what this process could not hold."""
    samples = (test.design.sample for test in tests)
    n_samples = max((2 if each is None else len(pd.unique(each)) for each in samples), default=0)
    require_memory(
        kind.bytes_per_sample * n_samples * n_genes + ROW_BYTES * len(tests) * n_asked,
        f"Testing {count(n_genes, 'gene')} in {count(len(tests), 'comparison')} of up to "
        f"{count(n_samples, 'sample')}",
        "With many comparisons, test fewer genes with mask_var= (--mask-var). With many samples, "
        "use a machine with more memory, or data with fewer genes.",
    )


def _measure(
    labeled: Labeled, tests: list[LabeledCells], kind: type[Procedure], matrix: MatrixRef, run: Run
) -> tuple[Measured, dict[str, Any]]:
    """Measure the genes, before a filter too if need be, and say what was read."""
    used = np.zeros(labeled.cells.n_obs, dtype=bool)
    for test in tests:
        used[test.rows] = True
    found = measure_genes(labeled, tests, used, kind, matrix, run, "sums")
    doubtful: list[LabeledCells] = []
    if kind.is_controlled:
        unfiltered, doubtful = labeled.to_confirm(matrix, found.scale, tests, used, run.context)
    if doubtful:
        plain = measure_genes(labeled, doubtful, used, kind, unfiltered, run, "unfiltered")
        scores = {test: measures["scores"] for test, measures in plain.measures}
        both = (
            (test, confirmed(measures, scores.pop(test)) if test in scores else measures)
            for test, measures in found.measures
        )
        found = replace(found, measures=both)
    read = MatrixRef.of(matrix.layer, normalize=found.normalized)
    return found, {
        "effect_unit": found.scale.unit,
        "tested_unfiltered": bool(doubtful),
        "normalized": found.normalized,
        "fingerprint": Fingerprint.take(labeled.cells, read, np.flatnonzero(used)).record(),
    }


def _summary(
    reasons: dict[LabeledCells, str], tables: dict[LabeledCells, pd.DataFrame]
) -> pd.DataFrame:
    """Count each test's cells and markers."""
    rows = []
    for test, reason in reasons.items():
        table, n_affected = tables.get(test), test.n_called
        rows.append(
            {
                **{name: getattr(test, name) for name in MarkersResult.keys},
                "n_affected": n_affected,
                "n_rest": len(test.rows) - n_affected,
                "not_tested": reason,
                "n_markers": 0 if table is None else table["significant"].sum(),
                "n_only_refined": 0 if table is None else table["only_refined"].sum(),
            }
        )
    return pd.DataFrame(rows)
