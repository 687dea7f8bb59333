"""Work with a finished run: read its design back, or label it again at another threshold."""

from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from ..compute import Threads
from ..errors import InputError, count
from ..store import Cells, Data, open_cells, start_run
from . import verdicts
from .design import DESIGN_OPTIONS, find_levels, read_design
from .tables import SAMPLE_KEYS, label_column, labelled_share, sample_table


def stored_design(data: Data, key: str = "hidden") -> pd.DataFrame:
    """Give each cell's place in the design of a run of `hidden`.

    Parameters
    ----------
    data
        The AnnData or store that holds the run. Cells may have been removed or reordered since.
    key
        The run's `key_added`.

    Returns
    -------
    DataFrame
        One row a cell, by position, with `is_control` and the categoricals `group`, `level`,
        `sample`, `pair` and `stratum`, spelt as in the run's tables. They are missing for a cell
        that was left out, and the last two also where the design has no such thing.
    """
    cells = open_cells(data)
    record = cells.result(key, "hidden")
    options = {name: record["params"].get(name) for name in DESIGN_OPTIONS}
    labels, samples = cells.obs(f"{key}_label"), record["samples"]
    options["control"] = samples["level"][samples["is_control"]].unique()
    design = read_design(cells.obs, **options)
    is_fitted = labels.notna().to_numpy()
    for name in ("group", "level", "sample", "pair", "stratum"):
        column = design[name].where(is_fitted).cat.remove_unused_categories()
        spelling = {text.casefold(): text for text in samples.get(name, ())}
        design[name] = column.cat.rename_categories(
            [spelling.get(text.casefold(), text) for text in column.cat.categories]
        )
    design["is_control"] &= is_fitted

    found = design[is_fitted].groupby(SAMPLE_KEYS, observed=True, dropna=False).size()
    recorded = dict(zip(_keys(samples, SAMPLE_KEYS), samples["n_cells"], strict=True))
    n_strays = sum(max(n_cells - recorded.get(name, 0), 0) for name, n_cells in found.items())
    n_strays = max(n_strays, int((design["is_control"] != labels.isin(["control"])).sum()))
    if n_strays:
        used = [
            repr(options[name]) for name in ("condition", "sample_key", "groupby") if options[name]
        ]
        raise InputError(
            f"obs has changed since the run {key!r}: {count(n_strays, 'cell')} no longer match its "
            f"columns {', '.join(used)}. Restore them, or run hidden again."
        )
    return design


def relabel(
    data: Data,
    key: str = "hidden",
    *,
    threshold: float,
    group: str | None = None,
    level: str | None = None,
) -> pd.DataFrame:
    """Label the case cells of a run again, at a threshold of your own.

    Parameters
    ----------
    data
        The AnnData or store that holds the run.
    key
        The run's `key_added`.
    threshold
        A case cell is affected when its score is above this.
    group, level
        The group and the case level to label again. By default, all.

    Returns
    -------
    DataFrame
        The new summary, whose verdicts say that the threshold is yours. It also replaces
        `obs[f"{key}_label"]` and the tables `summary` and `samples`. Scores and p-values stay.
    """
    if isinstance(threshold, bool) or not isinstance(threshold, Real) or not 0 <= threshold <= 1:
        raise InputError(f"threshold must be a score from 0 to 1, not {threshold!r}.")
    cells = open_cells(data)
    stored = cells.result(key, "hidden")["params"]
    # A store gives lists back as arrays, which would be recorded as masks.
    params = {k: v.tolist() if isinstance(v, np.ndarray) else v for k, v in stored.items()}
    fields = [f"obs/{key}_score", f"obs/{key}_label"]
    with start_run(
        cells, method="hidden", key=key, params=params, fields=fields, executor=Threads(1)
    ) as run:
        record, design = cells.result(key, "hidden"), stored_design(cells, key)
        scores = cells.obs(f"{key}_score").to_numpy(dtype=np.float64)
        chosen = _chosen_cases(design, group, level)
        affected = np.where(chosen, scores > threshold, _affected(cells, key))
        counted = sample_table(design[chosen], scores[chosen], np.full(chosen.sum(), threshold))
        summary = _resummarised(record["summary"], counted, float(threshold))
        samples = _replacing(record["samples"], counted)
        labels = label_column(scores, design["is_control"].to_numpy(), affected)
        # A commit replaces the whole result, so what does not change is written again.
        values = dict(zip(fields, (scores, labels), strict=True))
        if "control_score_levels" in record and f"{key}_control_scores" in cells.keys("obsm"):
            values[f"obsm/{key}_control_scores"] = cells.obsm(f"{key}_control_scores")
        run.commit(values, record | {"summary": summary, "samples": samples})
    return summary.copy()


def _affected(cells: Cells, key: str) -> Any:
    return cells.obs(f"{key}_label").isin(["affected"]).to_numpy()


def _chosen_cases(design: pd.DataFrame, group: str | None, level: str | None) -> Any:
    chosen = design["level"].notna() & ~design["is_control"]
    for name, wanted in (("group", group), ("level", level)):
        if wanted is not None:
            present = design[name][chosen].cat.remove_unused_categories().cat.categories
            chosen &= design[name].isin(find_levels(name, wanted, present, "the fitted cells"))
    return chosen.to_numpy()


def _resummarised(summary: pd.DataFrame, counted: pd.DataFrame, threshold: float) -> pd.DataFrame:
    samples_of = dict(iter(counted.groupby(["group", "level"], sort=False)))
    n_tests = int(summary["p_value"].notna().sum())
    rows = summary.to_dict("records")
    for row in rows:
        if (samples := samples_of.get((row["group"], row["level"]))) is not None:
            row.update(labelled_share(samples), threshold=threshold, is_lower_bound=False)
            row.update(called=True, n_affected=int(samples["n_affected"].sum()))
            row.update(n_case=int(samples["n_cells"].sum()), n_case_samples=len(samples))
            row["verdict"] = verdicts.relabelled(row, n_tests)
    return pd.DataFrame(rows)


def _replacing(samples: pd.DataFrame, counted: pd.DataFrame) -> pd.DataFrame:
    new = dict(zip(_keys(counted, SAMPLE_KEYS), counted.to_dict("records"), strict=True))
    old = zip(_keys(samples, SAMPLE_KEYS), samples.to_dict("records"), strict=True)
    return pd.DataFrame([new.get(name, row) for name, row in old])


def _keys(table: pd.DataFrame, columns: list[str]) -> list[tuple[Any, ...]]:
    return list(table[columns].itertuples(index=False, name=None))
