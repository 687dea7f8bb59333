"""Marker tables in the layout of `scanpy.tl.rank_genes_groups`, for scanpy's plots."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..compute import notify
from ..results import HiddenResult

_COLUMNS = {
    "names": ("gene", object),
    "scores": ("score", np.float32),
    "logfoldchanges": ("effect", np.float32),
    "pvals": ("p_value", np.float64),
    "pvals_adj": ("p_adjusted", np.float64),
}
# HDF5 keeps a record array's field names and types in a header of at most 64 KB.
_MAX_HEADER_BYTES = 60_000
_BYTES_A_FIELD = 72


def label_sets(result: HiddenResult) -> pd.Categorical:
    """Name each cell's set, such as "monocyte affected", with no more words than it takes."""
    design, summary = result.design, result.summary
    groups, levels = design.table["group"].cat.categories, design.table["level"].cat.categories
    # Within a group: the controls, then each level's unaffected cells and its states.
    n_kinds = 1 + max(int(result.states.max(initial=0)), 1)
    place = 1 + n_kinds * design.codes("level") + result.states
    place[design.table["is_control"].to_numpy()] = 0
    width, group = 1 + n_kinds * len(levels), design.codes("group")
    which, present = pd.factorize(np.where(group < 0, np.nan, group * width + place), sort=True)
    codes, places = np.divmod(present.astype(np.int64), width)
    sets = list(zip(codes, *np.divmod(places - 1, n_kinds), strict=True))
    several = {(code, level) for code, level, state in sets if state > 1}

    names: list[str] = []
    by_group, by_level = (summary[column].nunique() > 1 for column in ("group", "level"))
    for code, level, state in sets:
        words = [groups[code]] if by_group else []
        if level < 0:
            words.append("control")
        else:
            words += [levels[level]] if by_level else []
            words.append("affected" if state else "unaffected")
            words += [f"state {state}"] if state and (code, level) in several else []
        names.append(" ".join(words))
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
    """Give one record array for each statistic, with one field for each ranked table.

    Of more tables than an `.h5ad` can hold in this form, those with the most markers are kept.
    """
    order = np.argsort([-table["significant"].sum() for table in tables], kind="stable")
    sizes = np.cumsum([len(names[at].encode()) + _BYTES_A_FIELD for at in order])
    kept = np.sort(order[sizes <= _MAX_HEADER_BYTES])
    if len(kept) < len(tables):
        notify(
            f"scanpy's layout holds the {len(kept):,} of {len(tables):,} sets with the most "
            "markers, as an .h5ad takes no more. The table has them all."
        )
    if not len(kept):
        return {}
    # scanpy looks genes up by the data's own names.
    columns = _COLUMNS | ({"names": ("gene_id", object)} if "gene_id" in tables[0] else {})
    return {
        entry: np.rec.fromarrays(
            [tables[at][column].to_numpy(dtype=dtype) for at in kept],
            dtype=[(names[at], dtype) for at in kept],
        )
        for entry, (column, dtype) in columns.items()
    }
