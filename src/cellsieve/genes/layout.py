"""Marker tables in the layout of `scanpy.tl.rank_genes_groups`, for scanpy's plots."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..results import HiddenResult

_COLUMNS = {
    "names": ("gene", object),
    "scores": ("score", np.float32),
    "logfoldchanges": ("effect", np.float32),
    "pvals": ("p_value", np.float64),
    "pvals_adj": ("p_adjusted", np.float64),
}


def label_sets(result: HiddenResult) -> pd.Categorical:
    """Name each cell's set, such as "monocyte affected", with no more words than it takes."""
    design, summary = result.design, result.summary
    groups, levels = design.table["group"].cat.categories, design.table["level"].cat.categories
    # Within a group: the controls, then each level's unaffected and affected cells.
    place = np.where(design.table["is_control"], 0, 1 + 2 * design.codes("level") + result.affected)
    width, group = 1 + 2 * len(levels), design.codes("group")
    which, present = pd.factorize(np.where(group < 0, np.nan, group * width + place), sort=True)

    names: list[str] = []
    by_group, by_level = (summary[column].nunique() > 1 for column in ("group", "level"))
    for code, position in zip(*np.divmod(present.astype(np.int64), width), strict=True):
        words = [groups[code]] if by_group else []
        if position:
            level, is_affected = divmod(position - 1, 2)
            words += [levels[level]] if by_level else []
            words.append("affected" if is_affected else "unaffected")
        names.append(" ".join(words if position else [*words, "control"]))
    if (which < 0).any():  # Some of scanpy's plots fail on a missing value.
        which[which < 0] = len(names)
        names.append("left out")
    return pd.Categorical.from_codes(which, _unique(names))


def _unique(names: list[str]) -> pd.Index:
    """Group "a b" with level "c" must stay apart from group "a" with level "b c"."""
    repeat = pd.Series(names).groupby(names).cumcount()
    numbered = [f"{name} ({n + 1})" if n else name for name, n in zip(names, repeat, strict=True)]
    return pd.Index(numbered, dtype=object)


def scanpy_layout(names: Sequence[str], tables: Sequence[pd.DataFrame]) -> dict[str, Any]:
    """Give one record array for each statistic, with one field for each ranked table."""
    if not tables:
        return {}
    return {
        entry: np.rec.fromarrays(
            [table[column].to_numpy(dtype=dtype) for table in tables],
            dtype=[(name, dtype) for name in names],
        )
        for entry, (column, dtype) in _COLUMNS.items()
    }
