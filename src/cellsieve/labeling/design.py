"""Who is compared with whom: each cell's group, level, sample, pair and stratum."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..errors import InputError, count, listing, near_matches

ONE_GROUP = "all"
DESIGN_OPTIONS = ("condition", "control", "sample_key", "groupby", "pair_key", "strata_key")


def read_design(
    column: Callable[[str], Any],
    *,
    condition: str,
    control: Any,
    sample_key: str | None,
    groupby: str | None,
    pair_key: str | None,
    strata_key: str | None,
) -> pd.DataFrame:
    """Build the table of cells from the `obs` columns that `column` reads.

    Its columns are `is_control` and the categoricals `group`, `level`, `sample`, `pair` and
    `stratum`. A blank annotation is missing. `pair` and `stratum` are all missing when unused.
    """
    if pair_key is not None and sample_key is None:
        raise InputError(
            "pair_key says which samples share a donor, so it needs a sample_key. If each donor "
            f"has one sample in each arm, pass sample_key={pair_key!r} alone."
        )
    level = as_levels(column(condition))

    def levels_of(key: str | None, otherwise: pd.Categorical) -> pd.Categorical:
        return otherwise if key is None else as_levels(column(key))

    nothing = pd.Categorical.from_codes(np.full(len(level), -1), pd.Index([], dtype=object))
    one_group = pd.Categorical.from_codes(np.zeros(len(level), dtype=np.int8), [ONE_GROUP])
    sample = levels_of(sample_key, level)
    is_control = level.isin(matching_levels(control, level.categories))
    if pair_key is None and sample_key is not None:
        pair = _in_several_levels(sample, level)
    else:
        pair = levels_of(pair_key, nothing)
    return pd.DataFrame(
        {
            "group": levels_of(groupby, one_group),
            "level": level,
            "sample": sample,
            "is_control": is_control,
            "pair": pair,
            "stratum": levels_of(strata_key, nothing),
        }
    )


def as_levels(values: Any) -> pd.Categorical:
    """Turn a column into text levels, joining those that differ in letter case or outer spaces.

    Each level keeps its place in the column's order and takes its most common spelling.
    """
    raw = pd.Categorical(values).remove_unused_categories()
    names = pd.Series([level_name(value) for value in raw.categories], dtype=object)
    folded = names.str.casefold()
    merged, _ = pd.factorize(folded.where(folded != ""))
    uses = pd.Series(np.bincount(raw.codes[raw.codes >= 0], minlength=len(names)))
    commonest = uses[merged >= 0].groupby(merged[merged >= 0]).idxmax()
    spellings = pd.Index(names[commonest].tolist(), dtype=object)
    return pd.Categorical.from_codes(np.append(merged, -1)[raw.codes], spellings)


def level_name(value: Any) -> str:
    """Write a value as its level. A missing cell makes whole numbers floats, so 1.0 is "1"."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        value = int(value)
    return str(value).strip()


def as_list(wanted: Any) -> list[Any]:
    """Take one value, several or None as a list."""
    if wanted is None:
        return []
    return list(wanted) if pd.api.types.is_list_like(wanted) else [wanted]


def matching_levels(wanted: Any, levels: Iterable[str]) -> list[str]:
    """Pick the levels that one or several values name."""
    folded = {level_name(value).casefold() for value in as_list(wanted)}
    return [level for level in levels if level.casefold() in folded]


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


def check_pairs(design: pd.DataFrame, pair_key: str, sample_key: str) -> None:
    """Refuse a sample that belongs to several donors."""
    n_pairs = design.groupby(["level", "sample"], observed=True)["pair"].nunique()
    if (n_pairs > 1).any():
        mixed = n_pairs.index[n_pairs > 1].get_level_values("sample")
        raise InputError(
            f"A sample has one donor, but obs[{pair_key!r}] varies within "
            f"{count(len(mixed), 'sample')} of obs[{sample_key!r}]: {listing(mixed)}. If these are "
            f"pools of donors, pass sample_key={pair_key!r} and no pair_key."
        )


def codes(design: pd.DataFrame, name: str) -> NDArray[np.int64]:
    """Give a column's integer codes, with -1 for missing."""
    return np.asarray(design[name].cat.codes, dtype=np.int64)


def sample_codes(design: pd.DataFrame) -> NDArray[np.int64]:
    """Give each sample a code: one value of the sample column within one level."""
    return codes(design, "level") * len(design["sample"].cat.categories) + codes(design, "sample")


def _in_several_levels(sample: pd.Categorical, level: pd.Categorical) -> pd.Categorical:
    n_levels = pd.Series(level).groupby(sample, observed=False).nunique()
    return sample.set_categories(sample.categories[n_levels.to_numpy() > 1])
