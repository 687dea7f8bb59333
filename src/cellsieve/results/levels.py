"""The levels of a design's columns, as text, and finding those that the user names."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from ..errors import InputError, listing, near_matches
from ..stats import narrowed


def as_levels(values: Any, *, merge_codes: bool = False) -> pd.Categorical:
    """Turn a column into text levels, joining words that differ in capitals or outer spaces.

    Each level keeps its place in the column's order and takes its most common spelling.
    """
    raw = pd.Categorical(values)
    counts = raw.value_counts().to_numpy()
    raw = raw if counts.all() else raw.set_categories(raw.categories[counts > 0])
    names = pd.Series([level_name(value) for value in raw.categories], dtype=object)
    folded = names.map(str.casefold if merge_codes else level_key).astype(object)
    merged, _ = pd.factorize(folded.where(folded != ""))
    uses = pd.Series(counts[counts > 0])
    commonest = uses[merged >= 0].groupby(merged[merged >= 0]).idxmax()
    spellings = pd.Index(names[commonest].tolist(), dtype=object)
    return pd.Categorical.from_codes(narrowed(np.append(merged, -1))[raw.codes], spellings)


def level_name(value: Any) -> str:
    """Write a value as its level. A missing cell makes whole numbers floats, so 1.0 is "1"."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        value = int(value)
    return str(value).strip()


def level_spellings(values: pd.Series) -> dict[str, list[Any]]:
    """Give the stored values behind each level of a column, such as "Healthy" and "healthy "."""
    by_folded = defaultdict(list)
    for value in values.dropna().unique().tolist():
        by_folded[level_name(value).casefold()].append(value)
    return {level: by_folded[level.casefold()] for level in as_levels(values).categories}


def as_list(wanted: Any) -> list[Any]:
    """Take one value, several or None as a list."""
    if wanted is None:
        return []
    return list(wanted) if pd.api.types.is_list_like(wanted) else [wanted]


def matching_levels(wanted: Any, levels: Iterable[str]) -> list[str]:
    """Pick the levels that one or several values name."""
    levels, found = list(levels), set()
    for name in map(level_name, as_list(wanted)):
        alike = [level for level in levels if level.casefold() == name.casefold()]
        same = [level for level in alike if level_key(level) == level_key(name)]
        found.update(same or (alike if len(alike) == 1 else []))
    return [level for level in levels if level in found]


def find_levels(option: str, wanted: Any, levels: Iterable[str], where: str) -> list[str]:
    """Pick the levels that an option names, and refuse a name that is not there."""
    levels = list(levels)
    for value in as_list(wanted):
        if not matching_levels(value, levels):
            near = near_matches(value, levels)
            hint = f" Did you mean {near[0]!r}?" if near else ""
            raise InputError(
                f"{option}={value!r} is not in {where}.{hint} It has: {listing(levels)}."
            )
    return matching_levels(wanted, levels)


def respelled(levels: Iterable[str], known: Iterable[str]) -> list[str]:
    """Spell each level as the known level that it matches, if one does."""
    spelling = {level_key(name): name for name in known}
    return [spelling.get(level_key(level), level) for level in levels]


def level_key(name: str) -> str:
    """Give what two spellings of one level share.

    Capitals tell alleles apart, so they count in a single letter and in pairs: B, Bb, AaBb, b/b.
    """
    letters = "".join(filter(str.isalpha, name)).casefold()
    is_code = len(name) == 1 or (len(letters) % 2 == 0 and letters[::2] == letters[1::2])
    return name if is_code else name.casefold()


def merged_spellings(values: Any) -> list[list[str]]:
    """List the sets of spellings that `as_levels` takes for one level."""
    spellings: dict[str, dict[str, None]] = {}
    for name in map(level_name, pd.Series(values).dropna().unique()):
        spellings.setdefault(level_key(name), {})[name] = None
    return [list(names) for names in spellings.values() if len(names) > 1]
