"""The `obs` columns that a comparison allows for."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd

from .levels import as_levels


def read_covariates(column: Callable[[str], pd.Series], names: Iterable[str]) -> pd.DataFrame:
    """Read columns as categorical labels, or as amounts in float64."""
    return pd.DataFrame({name: _as_covariate(column(name)) for name in names})


def _as_covariate(values: pd.Series) -> Any:
    if values.dtype.kind in "iuf" and values.nunique() > 2:
        amounts = values.to_numpy(np.float64, na_value=np.nan)
        return np.where(np.isfinite(amounts), amounts, np.nan)
    return as_levels(values)
