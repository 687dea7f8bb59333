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
    HiddenResult,
    find_levels,
    label_column,
    labeled_share,
    sample_table,
)
from ..store import Data, open_cells, start_run
from . import verdicts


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
        table, scores = result.design.table, result.scores
        chosen = _chosen_cases(table, group, level)
        affected = np.where(chosen, scores > threshold, result.affected)
        thresholds = np.full(chosen.sum(), threshold)
        counted = sample_table(table[chosen], scores[chosen], thresholds, affected[chosen])
        summary = _resummarized(result.summary, counted, float(threshold))
        samples = _replacing(result.samples, counted)
        # A commit replaces the whole result, so what does not change is written again.
        values = {}
        for field in result.fields:
            slot, _, name = field.partition("/")
            if name in cells.keys("obs" if slot == "obs" else "obsm"):
                values[field] = cells.obs(name) if slot == "obs" else cells.obsm(name)
        labels = label_column(scores, table["is_control"].to_numpy(), affected)
        values[f"obs/{result.field(key, 'label')}"] = labels
        run.commit(values, result.record | {"summary": summary, "samples": samples})
    return summary.copy()


def _chosen_cases(design: pd.DataFrame, group: str | None, level: str | None) -> Any:
    chosen = design["level"].notna() & ~design["is_control"]
    for name, wanted in (("group", group), ("level", level)):
        if wanted is not None:
            present = design[name][chosen].cat.remove_unused_categories().cat.categories
            chosen &= design[name].isin(find_levels(name, wanted, present, "the fitted cells"))
    return chosen.to_numpy()


def _resummarized(summary: pd.DataFrame, counted: pd.DataFrame, threshold: float) -> pd.DataFrame:
    samples_of = dict(iter(counted.groupby(["group", "level"], sort=False)))
    n_tests = int(summary["p_value"].notna().sum())
    rows = summary.to_dict("records")
    for row in rows:
        if (samples := samples_of.get((row["group"], row["level"]))) is not None:
            row.update(labeled_share(samples), threshold=threshold, is_lower_bound=False)
            row.update(called=True, n_affected=int(samples["n_affected"].sum()))
            row.update(n_case=int(samples["n_cells"].sum()), n_case_samples=len(samples))
            row["verdict"] = verdicts.relabeled(row, n_tests)
    return pd.DataFrame(rows)


def _replacing(samples: pd.DataFrame, counted: pd.DataFrame) -> pd.DataFrame:
    new = dict(zip(_keys(counted, SAMPLE_KEYS), counted.to_dict("records"), strict=True))
    old = zip(_keys(samples, SAMPLE_KEYS), samples.to_dict("records"), strict=True)
    return pd.DataFrame([new.get(name, row) for name, row in old])


def _keys(table: pd.DataFrame, columns: list[str]) -> list[tuple[Any, ...]]:
    return list(table[columns].itertuples(index=False, name=None))
