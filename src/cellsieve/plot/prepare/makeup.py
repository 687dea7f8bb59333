"""What a selection of cells is made of, and which genes set it apart."""

from typing import Any

import numpy as np
import pandas as pd

from ...errors import InputError
from ...filtering import draw_rows
from ...genes import contrast
from .colors import MISSING, color_categories, color_column
from .reader import Reader
from .words import brief

N_RANGES = 5
MAX_COMPARED = 20_000


def make_up(column: pd.Series, selection: Any, among: Any = None) -> pd.DataFrame:
    """Count the selected cells by a column's categories, largest first, or by ranges of numbers.

    The columns are `name`, `color`, `n_cells`, `share` (of the selection) and `share_of_all` (of
    the cells `among` which it was made).
    """
    coloring = color_column("", column)
    colors, is_number = coloring.colors, coloring.categories is None
    if is_number:
        cuts = np.linspace(*coloring.limits, N_RANGES + 1)[1:-1]
        words = [brief(cut) for cut in cuts]
        names = [f"under {words[0]}", *map("{} to {}".format, words, words[1:])]
        names.append(f"{words[-1]} or more")
        colors = colors[len(colors) // (2 * N_RANGES) :: len(colors) // N_RANGES]
        codes = np.where(np.isnan(coloring.values), -1, np.digitize(coloring.values, cuts))
        coloring = color_categories("", pd.Categorical.from_codes(codes, range(N_RANGES)))
    else:
        names = list(coloring.categories or ())
    chosen, overall = (
        coloring.counts(selection),
        coloring.counts(slice(None) if among is None else among),
    )
    table = pd.DataFrame(
        {
            "name": [*names, "no value"],
            "color": [*colors, MISSING],
            "n_cells": chosen,
            "share": chosen / chosen.sum(),
            "share_of_all": overall / overall.sum(),
        }
    )[overall > 0]
    return table if is_number else table.sort_values("n_cells", ascending=False, kind="stable")


def selection_markers(
    reader: Reader, selection: Any, layer: str | None, among: Any = None
) -> pd.DataFrame:
    """Test the selection against the rest of `among`, with at most `MAX_COMPARED` cells a side."""
    cells, rng = reader.cells, np.random.default_rng(0)
    chosen = np.zeros(cells.n_obs, dtype=bool)
    chosen[selection] = True
    usable = np.ones_like(chosen) if among is None else among
    values = reader.values(layer)
    if values.normalize is False:  # A filter leaves NaN in the cells outside its source.
        usable = usable & ~np.isnan(reader.any_gene(values).values)
    sides = np.zeros((2, cells.n_obs), dtype=bool)
    for side, members in zip(sides, (chosen, ~chosen), strict=True):
        side[draw_rows(members & usable, cells.n_obs, MAX_COMPARED, rng)] = True
    if not sides.any(axis=1).all():
        raise InputError(
            "Markers compare the selected cells with the others, but one side has no cells"
            + (f" with values in {layer!r}." if layer else ".")
            + " Select other cells."
        )
    normalize = reader.normalizes(values)
    return contrast(
        cells,
        sides[0],
        reference=sides[1],
        layer=layer,
        normalize=normalize,
        executor=reader.executor,
    )
