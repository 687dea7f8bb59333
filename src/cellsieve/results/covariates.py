"""The `obs` columns that a comparison allows for."""

import re
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd

from .ages import in_years
from .levels import as_levels

_BATCH_WORDS = {"batch", "pool", "lane", "site", "chemistry", "replicate"}
_WORDS = {*_BATCH_WORDS, "assay", "suspension", "tissue", "sex", "age", "ethnicity"}
_SYNONYMS = {"batches": "batch", "rep": "replicate", "gender": "sex", "development": "age"}
_UNKNOWN = re.compile(
    r"unknown|n/?a|nan|missing|not[ _](available|reported|recorded|collected)", re.IGNORECASE
)
_MIN_READ = 0.6


def name_words(name: str) -> list[str]:
    """Split a column's name into words, in lower case and the singular."""
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)
    return [_SYNONYMS.get(word.lower(), word.lower()).removesuffix("s") for word in words]


def covariate_kinds(name: str) -> set[str]:
    """Say which technical or demographic things a column's name speaks of."""
    return set(name_words(name)) & _WORDS


def read_covariates(
    column: Callable[[str], pd.Series], names: Iterable[str], *, literally: bool = False
) -> pd.DataFrame:
    """Read columns as categorical labels, or as amounts in float64.

    Unless they are read `literally`, "unknown" is a missing value and an age in words a number.
    """
    return pd.DataFrame({name: _as_covariate(name, column(name), literally) for name in names})


def _as_covariate(name: str, values: pd.Series, literally: bool) -> Any:
    kinds = covariate_kinds(re.sub("(?i)development", "_", name) if literally else name)
    if values.dtype.kind not in "iuf" or values.nunique() <= 2:
        levels = as_levels(values)
        if not literally:
            levels = levels.remove_categories([*filter(_UNKNOWN.fullmatch, levels.categories)])
        if "age" not in kinds:
            return levels
        ages = np.array(pd.to_numeric(levels.categories, errors="coerce"), np.float64)
        if not literally:
            ages = np.where(np.isfinite(ages), ages, list(map(in_years, levels.categories)))
        n_read = np.count_nonzero(~np.isnan(ages))
        # Beside many ages, a word such as "adult" is a gap.
        if n_read <= 2 or n_read < len(ages) * (1 if literally else _MIN_READ):
            return levels
        return np.append(ages, np.nan)[levels.codes]
    amounts = values.to_numpy(np.float64, na_value=np.nan)
    amounts = np.where(np.isfinite(amounts), amounts, np.nan)
    # Batch 3 is no more of anything than batch 1.
    is_numbered = kinds & _BATCH_WORDS and "age" not in kinds and not np.nansum(amounts % 1)
    return as_levels(values) if is_numbered else amounts
