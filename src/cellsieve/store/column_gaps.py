"""Whether missing chunks of another program's `obs` or `var` column are zeros, or lost.

zarr leaves out a chunk of zeros, and in a categorical column zero is the first level. A true run of
zeros hardly ever ends just where a chunk does, so the values beside the gap tell.
"""

from typing import Any, Literal

import numpy as np

_WINDOW = 64
_LONG_RUN = 8


async def judge_gap(
    column: Any, rows: range, n_levels: int | None
) -> Literal["zeros", "lost", "unknown"]:
    """Judge the missing `rows` of an asynchronous zarr array, which may be codes of `n_levels`."""
    if n_levels == 1:
        return "zeros"
    filler = (await column.getitem(slice(rows.start, rows.start + 1)))[0]
    before = await column.getitem(slice(max(rows.start - _WINDOW, 0), rows.start))
    after = await column.getitem(slice(rows.stop, rows.stop + _WINDOW))
    # Each side from the gap outwards.
    sides = [side for side in (before[::-1], after) if len(side)]
    if any(_same(side[:_LONG_RUN], filler).all() for side in sides):
        return "zeros"
    if len(rows) < _WINDOW:
        return "unknown"
    changes = [np.mean(~_same(side[1:], side[:-1])) for side in sides if len(side) > _LONG_RUN]
    if changes and min(changes) > 0.25:
        return "lost"
    if n_levels is not None:
        codes = await column.getitem(slice(None))
        if len(np.unique(codes[codes >= 0])) < n_levels:
            return "lost"
    return "unknown"


def _same(values: Any, others: Any) -> Any:
    return (values == others) | ((values != values) & (others != others))
