"""The expression behind values that SiFT has filtered."""

from dataclasses import replace

from ..results import Change, SiftResult
from ..store import Cells, MatrixRef


def first_input(cells: Cells, matrix: MatrixRef) -> MatrixRef | None:
    """Give the matrix at the start of the filters that made this one, if the data still has it."""
    first, seen = None, set()
    while (result := SiftResult.behind(cells, first or matrix)) and result.key not in seen:
        seen.add(result.key)
        if not result.holds_input:
            return None
        change, first = result.input_change(cells)
        if change is Change.VALUES:
            return None
    return first and replace(first, genes=None)
