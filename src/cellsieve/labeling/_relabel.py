"""Label a finished run again, at another threshold."""

from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from ..compute import Threads
from ..errors import InputError
from ..matrix import Context
from ..results import (
    SAMPLE_KEYS,
    ControlsAbove,
    HiddenResult,
    caution_table,
    caution_tags,
    cautions_of,
    expected_false_share,
    find_levels,
    label_column,
    labeled_share,
    sample_table,
    settled_fdr,
    state_column,
    stored_cautions,
)
from ..store import Data, open_cells, start_run
from . import verdicts

_ROW_KEYS = ["group", "level"]


def relabel(
    data: Data,
    key: str = "hidden",
    *,
    threshold: float | None,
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
        A case cell is affected when its score is above this. `None` restores the method's own
        labels.
    group, level
        The group and the case level to label again. By default, all.

    Returns
    -------
    DataFrame
        The new summary, whose verdicts say that the threshold is yours. It also replaces
        `obs[f"{key}_label"]` and the tables `summary` and `samples`. Scores, p-values and the
        cautions about the study stay.
    """
    if threshold is not None and (
        isinstance(threshold, bool) or not isinstance(threshold, Real) or not 0 <= threshold <= 1
    ):
        raise InputError(f"threshold must be a score from 0 to 1, not {threshold!r}.")
    cells = open_cells(data)
    stored = HiddenResult.open(cells, key)
    with start_run(
        cells,
        method="hidden",
        key=key,
        params=stored.params,
        fields=stored.fields,
        context=Context(Threads(1)),
    ) as run:
        result = HiddenResult.open(cells, key)
        table = result.design.table
        chosen = _chosen_cases(table, group, level)
        # The first relabelling keeps the method's own tables, to go back to.
        own_samples = result.record.get("own_samples", result.samples)
        own = {"own_summary": result.own_summary, "own_samples": own_samples}
        if threshold is None:
            thresholds, summary, samples = _restored(result, chosen, *own.values())
        else:
            thresholds = np.full(len(table), float(threshold))
            summary, samples = _recounted(result, chosen, float(threshold))
        affected = np.where(chosen, result.scores > thresholds, result.affected)
        # A commit replaces the whole result, so what does not change is written again.
        values = {}
        for field in result.fields:
            slot, _, name = field.partition("/")
            if name in cells.keys("obs" if slot == "obs" else "obsm"):
                values[field] = cells.obs(name) if slot == "obs" else cells.obsm(name)
        labels = label_column(result.scores, table["is_control"].to_numpy(), affected)
        values[f"obs/{result.field(key, 'label')}"] = labels
        if (field := f"obs/{result.field(key, 'state')}") in values:
            values[field] = state_column(result.state_scores, affected)
        before = stored_cautions(result.record)
        rows = zip(_keys(summary, _ROW_KEYS), summary.to_dict("records"), strict=True)
        cautions = {at: cautions_of(row, before.get(at, ())) for at, row in rows}
        summary["caution"] = list(map(caution_tags, cautions.values()))
        tables = {"summary": summary, "samples": samples, "cautions": caution_table(cautions)}
        if "states" in result.record:
            own["own_states"] = result.record.get("own_states", result.record["states"])
            # The states' shares are the model's, and say nothing of the user's labels.
            kept = summary.loc[~summary["relabeled"], _ROW_KEYS].astype(object)
            tables["states"] = (
                own["own_states"].astype(dict.fromkeys(_ROW_KEYS, object)).merge(kept)
            )
        run.commit(values, result.record | own | tables)
    return summary.copy()


def _chosen_cases(design: pd.DataFrame, group: str | None, level: str | None) -> Any:
    chosen = design["level"].notna() & ~design["is_control"]
    for name, wanted in (("group", group), ("level", level)):
        if wanted is not None:
            present = design[name][chosen].cat.remove_unused_categories().cat.categories
            chosen &= design[name].isin(find_levels(name, wanted, present, "the fitted cells"))
    return chosen.to_numpy()


def _recounted(
    result: HiddenResult, chosen: Any, threshold: float
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Give the summary and the samples with the chosen cells cut at `threshold`."""
    design, scores = result.design, result.scores
    affected, above = chosen & (scores > threshold), ControlsAbove(design)
    states = state_column(result.state_scores, affected).codes
    rows, is_counted = result.summary.to_dict("records"), chosen.copy()
    changed = set(_keys(design.table[chosen].drop_duplicates(_ROW_KEYS), _ROW_KEYS))
    figures = {}
    for key in changed:
        each = result.comparison(*key)
        of_controls = result.scores_of(each)[~design.is_case[each.rows]]
        own = each.cases[affected[each.cases]]
        chances = None if result.probabilities is None else result.probabilities[own]
        figures[key] = {
            "control_fraction": above.add(each.cases, each.controls, of_controls, threshold),
            "fdr": expected_false_share(chances),
            "n_states": len(np.unique(states[own])),
        }
        figures[key]["fdr"] = settled_fdr(figures[key])
        is_counted[each.controls] = True
    thresholds = np.where(chosen, threshold, np.nan)
    counted = sample_table(
        design.table, np.where(is_counted, scores, np.nan), thresholds, affected, above.by_cell
    )
    samples_of = dict(iter(counted.groupby(_ROW_KEYS, sort=False)))
    n_tests = int(result.summary["p_value"].notna().sum())
    stored = stored_cautions(result.record)
    for row in rows:
        if (key := (row["group"], row["level"])) in changed:
            samples = samples_of[key]
            row.update({name: value for name, value in figures[key].items() if name in row})
            row.update(labeled_share(samples), threshold=threshold, overlaps=False)
            row.update(called=True, relabeled=True, n_affected=int(samples["n_affected"].sum()))
            row.update(n_case=int(samples["n_cells"].sum()), n_case_samples=len(samples))
            row["verdict"] = verdicts.relabeled(row, cautions_of(row, stored.get(key, ())), n_tests)
    return pd.DataFrame(rows), _replacing(result.samples, counted, SAMPLE_KEYS)


def _restored(
    result: HiddenResult, chosen: Any, summary: pd.DataFrame, samples: pd.DataFrame
) -> tuple[Any, pd.DataFrame, pd.DataFrame]:
    """Give each cell's threshold and the two tables, with the chosen cells as the run had them."""
    table = result.design.table[SAMPLE_KEYS].astype(object)
    as_text = dict.fromkeys(_ROW_KEYS, object)
    keys = table[chosen].drop_duplicates(_ROW_KEYS)[_ROW_KEYS]
    summary, samples = (
        summary.astype(as_text).merge(keys),
        samples.astype(dict.fromkeys(SAMPLE_KEYS, object)),
    )
    if summary["relabeled"].any():
        raise InputError(
            "An earlier version of cellsieve saved this threshold, and did not keep the method's "
            "own. Run hidden again."
        )
    thresholds = table.merge(samples, how="left", on=SAMPLE_KEYS)["threshold"].to_numpy()
    of_controls = samples["is_control"] & samples["group"].isin(keys["group"])
    samples = pd.concat([samples.merge(keys), samples[of_controls]])
    return (
        thresholds,
        _replacing(result.summary, summary.assign(caution=""), _ROW_KEYS),
        _replacing(result.samples, samples, SAMPLE_KEYS),
    )


def _replacing(table: pd.DataFrame, rows: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    new = dict(zip(_keys(rows, keys), rows[table.columns].to_dict("records"), strict=True))
    old = zip(_keys(table, keys), table.to_dict("records"), strict=True)
    return pd.DataFrame([new.get(name, row) for name, row in old])


def _keys(table: pd.DataFrame, columns: list[str]) -> list[tuple[Any, ...]]:
    return list(table[columns].itertuples(index=False, name=None))
