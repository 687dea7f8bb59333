"""Point to counts that lie elsewhere when `X` is scaled, or cut to a few genes."""

from ..compute import Block
from ..errors import CellsieveError
from ..matrix import ColumnMajor, ValueRange
from .cells import Cells

_ROWS_LOOKED_AT = 100


def better_input(cells: Cells, *, is_scaled: bool) -> str | None:
    """Write the notice, if another matrix would serve better than `X`."""
    is_cut = cells.is_raw("raw") and cells.matrix(layer="raw").shape[1] >= 2 * cells.n_vars
    if not (is_scaled or is_cut):
        return None
    results = cells.keys("uns")
    layers = [key for key in cells.layers() if key not in results] if is_scaled else ["raw"]
    # Of several layers of counts, the others are parts: spliced, unspliced, ambient.
    layers.sort(key=lambda key: (key != "raw" or not is_cut, "count" not in key.casefold()))
    found = {key: values for key in layers if (values := _first_values(cells, key))}
    usable = [key for key, values in found.items() if values.are_counts()]
    usable += [key for key, values in found.items() if cells.is_raw(key) and not values.signed]
    if not usable:
        return None
    best = usable[0]
    faults = ["is scaled"] * is_scaled + [f"has only {cells.n_vars:,} genes"] * is_cut
    place = "raw" if cells.is_raw(best) else f"layers[{best!r}]"
    content = "counts" if found[best].whole else "unscaled values"
    return (
        f"X {' and '.join(faults)}, and is used as it is. {place} holds {content} of "
        f"{len(cells.genes(best)):,} genes: pass layer={best!r} (--layer) to use those."
    )


def _first_values(cells: Cells, layer: str) -> ValueRange | None:
    try:
        stored = cells.matrix(layer=layer)
        rows = stored.by_column if isinstance(stored, ColumnMajor) else stored
        values = ValueRange.of(rows.read(Block(0, min(rows.shape[0], _ROWS_LOOKED_AT))))
    except CellsieveError:  # A layer that cannot be read is no better, and no reason to stop.
        return None
    return values if values.highest > 0 else None
