"""A trend or an interaction, laid out as two arms and the term that is tested between them."""

from typing import Any

import numpy as np
import pandas as pd

from ..errors import InputError, count, listing
from ..stats import Codes, Floats, Mask, combine_codes
from .covariates import read_covariates
from .levels import as_levels, as_list, find_levels, level_name

# This share of the samples, at the low end, stands in for the controls.
_REFERENCE = 0.25
_MIN_CELLS_A_VALUE = 3


def read_amounts(values: pd.Series, name: str) -> Floats:
    """Read a trend's condition: numbers, ages in words, or the ranks of an ordered column."""
    if isinstance(values.dtype, pd.CategoricalDtype) and values.cat.ordered:
        if values.cat.categories.dtype.kind not in "iuf":
            return np.where(values.isna(), np.nan, values.cat.codes)
        values = values.astype(np.float64)
    column = read_covariates(lambda _: values, [name])[name]
    if isinstance(column.dtype, pd.CategoricalDtype):
        names = column.cat.categories
        numbers = np.asarray(pd.to_numeric(names, errors="coerce"), np.float64)
        if not np.isfinite(numbers).all():
            raise InputError(
                f"control=None (--trend) asks for a trend, but obs[{name!r}] holds neither numbers "
                f"nor ordered categories: {listing(names)}. Name the control level, or order them "
                "with pd.Categorical(values, categories=[...], ordered=True)."
            )
        column = np.append(numbers, np.nan)[column.cat.codes]
    return np.asarray(column, np.float64)


def lowest_samples(amount: Floats, sample: Codes | None, stratum: Codes, name: str) -> Mask:
    """Mark the cells of each stratum's lowest samples: a quarter, two or more, but not all."""
    own = np.arange(len(amount)) if sample is None else sample
    cells = pd.DataFrame({"amount": amount, "sample": own, "stratum": stratum})
    known = cells[cells["amount"].notna() & (own >= 0)]
    units = known.drop_duplicates()
    if units["amount"].nunique() < 2:
        raise InputError(f"A trend needs two values or more of obs[{name!r}] among the cells used.")
    if sample is not None and len(known) < _MIN_CELLS_A_VALUE * len(units):
        raise InputError(
            f"obs[{name!r}] differs from cell to cell, so it is no condition of the samples. Round "
            "it to a few steps, or pass sample_key=None (--cells-as-replicates)."
        )

    def highest(amounts: pd.Series) -> float:
        ordered = np.sort(amounts)
        at = min(max(int(np.ceil(_REFERENCE * len(ordered))) - 1, 1), len(ordered) - 1)
        return float(min(ordered[at], ordered[ordered < ordered[-1]].max(initial=ordered[0])))

    return np.asarray(
        amount <= cells["stratum"].map(units.groupby("stratum")["amount"].agg(highest))
    )


def trend_levels(amount: Floats, is_lowest: Mask, name: str) -> pd.Categorical:
    """Name the two arms of a trend."""
    codes = np.where(np.isnan(amount), -1, ~is_lowest)
    return pd.Categorical.from_codes(codes, pd.Index([f"lowest {name}", name], dtype=object))


def visits(donor: pd.Categorical, amount: Floats) -> pd.Categorical:
    """Give a donor one sample for each of its amounts, if any donor has several."""
    if pd.Series(amount).groupby(donor, observed=True).nunique().max() <= 1:
        return donor
    return crossed(donor, as_levels(amount), "at")


def crossed(first: pd.Categorical, second: pd.Categorical, joint: str) -> pd.Categorical:
    """Give a level to each combination that occurs."""
    known = (first.codes >= 0) & (second.codes >= 0)
    codes = np.full(len(known), -1)
    codes[known] = combine_codes(first.codes, second.codes)[known]
    present, at = np.unique(codes, return_index=True)
    names = [f"{first[each]} {joint} {second[each]}" for each in at[present >= 0]]
    codes = np.where(known, np.searchsorted(present[present >= 0], codes), -1)
    return pd.Categorical.from_codes(codes, pd.Index(names, dtype=object))


def read_interaction(interaction: Any, condition: str) -> tuple[str, str]:
    """Check the argument, and give its column and reference level."""
    parts = as_list(interaction)
    if len(parts) != 2 or not isinstance(parts[0], str) or parts[0] == condition:
        raise InputError(
            "interaction takes another column than the condition, and its reference level, such "
            f'as ("genotype", "wild type"), and not {interaction!r}.'
        )
    return parts[0], level_name(parts[1])


def check_interaction(is_control: Mask, modifier: pd.Categorical, name: str, level: str) -> None:
    """Refuse a design in which the condition is not seen at the reference and at another level."""
    (reference,) = find_levels("interaction", level, modifier.categories, f"obs[{name!r}]")
    n_arms = pd.Series(is_control).groupby(modifier, observed=False).nunique()
    if n_arms[reference] < 2 or (n_arms == 2).sum() < 2:
        lacking = n_arms.index[n_arms < 2]
        cause = (
            f"lacks an arm at {listing(lacking)}" if len(lacking) else f"has {count(1, 'level')}"
        )
        raise InputError(
            f"An interaction needs controls and cases at {reference!r} and at another level of "
            f"obs[{name!r}], which {cause}. Leave interaction out, or choose another column."
        )
