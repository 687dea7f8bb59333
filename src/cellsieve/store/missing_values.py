"""Missing values that R wrote as if they were values."""

import pandas as pd

# R's missing integer is the lowest int32.
_MISSING_NUMBER = -(2**31)
_MISSING = ["NA", "<NA>", _MISSING_NUMBER, str(_MISSING_NUMBER)]


def with_missing_values(column: pd.Series) -> pd.Series:
    """Turn R's "NA" and missing integer into missing values. Whole numbers then become floats."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        found = [level for level in column.cat.categories if level in _MISSING]
        return column.cat.remove_categories(found) if found else column
    if column.dtype.kind not in "ifO":
        return column
    if column.dtype.kind == "O":
        missing = column.isin(_MISSING)
    else:
        missing = column.astype("float64") == _MISSING_NUMBER
    return column.mask(missing) if missing.any() else column
