"""Numbers and names as they are written on a figure."""

import numpy as np
import pandas as pd

from ...results import LOST


def side_of(state: str) -> str:
    """Name the cells whose markers have this `state`."""
    return {"": "case", LOST: "lost"}.get(state, "affected")


def shorten(name: str, most: int = 22) -> str:
    """Cut the middle out of a long name, since names often differ only at their ends."""
    if len(name) <= most:
        return name
    return f"{name[: most // 2]}…{name[-(most // 2 - 1) :]}"


def brief(number: float) -> str:
    """Write a number to three figures, with no exponent for a large one."""
    return (f"{number:,.0f}" if abs(number) >= 100 else f"{number:.3g}").replace("-", "−")


def comparison_names(comparisons: pd.DataFrame) -> list[str]:
    """Name rows by `group` and `level`, leaving out whichever is the same in all of them.

    Rows that share both are told apart by their `state`.
    """
    parts = [part for part in ("group", "level") if comparisons[part].nunique() > 1] or ["level"]
    names = [": ".join(map(str, row)) for row in comparisons[parts].itertuples(index=False)]
    for position in np.flatnonzero(comparisons.duplicated(["group", "level"], keep=False)):
        if state := comparisons["state"].iloc[position]:
            names[position] += ", lost state" if state == LOST else f", state {state}"
    return names
