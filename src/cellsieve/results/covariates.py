"""The `obs` columns that a comparison allows for."""

import re
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd

from .levels import as_levels

_BATCH_WORDS = {"batch", "pool", "lane", "site", "chemistry", "replicate"}
_WORDS = {*_BATCH_WORDS, "sex", "age"}
_SYNONYMS = {"batches": "batch", "rep": "replicate", "gender": "sex"}


def covariate_kinds(name: str) -> set[str]:
    """Say which technical or demographic things a column's name speaks of."""
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)
    folded = (_SYNONYMS.get(word.lower(), word.lower()) for word in words)
    return {word.removesuffix("s") for word in folded} & _WORDS


def read_covariates(column: Callable[[str], pd.Series], names: Iterable[str]) -> pd.DataFrame:
    """Read columns as categorical labels, or as amounts in float64."""
    return pd.DataFrame({name: _as_covariate(name, column(name)) for name in names})


def _as_covariate(name: str, values: pd.Series) -> Any:
    kinds = covariate_kinds(name)
    if values.dtype.kind not in "iuf" or values.nunique() <= 2:
        levels = as_levels(values)
        numbers = pd.to_numeric(levels.categories, errors="coerce")
        # Ages are often stored as text.
        if "age" not in kinds or len(numbers) <= 2 or numbers.isna().any():
            return levels
        return np.append(numbers.to_numpy(np.float64), np.nan)[levels.codes]
    amounts = values.to_numpy(np.float64, na_value=np.nan)
    amounts = np.where(np.isfinite(amounts), amounts, np.nan)
    # Batch 3 is no more of anything than batch 1.
    is_numbered = kinds & _BATCH_WORDS and "age" not in kinds and not np.nansum(amounts % 1)
    return as_levels(values) if is_numbered else amounts
