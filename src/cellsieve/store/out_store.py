"""The store that `out=` names: the cells' annotations, ready to take a result."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from numpy.typing import NDArray

from ..compute import Location
from ..errors import InputError
from . import nodes
from .cells import Cells
from .commit import unfinished_keys
from .copies import COPY, Copies, Renewal, digest, plan_renewal
from .creating import can_name_store, create_locked, is_unfinished, take_back
from .elements import write_element
from .lock import StoreLock
from .reads import named_in
from .run import Request
from .zarr_cells import ZarrCells

# On the root of a store made for a result. A store that the user rewrites loses it.
_MADE_BY_US = "cellsieve-out"


def check_destination(out: Location, cells: Cells) -> None:
    """Refuse, before anything is written, an `out` that holds something of the user's."""
    if cells.location is not None and out.is_within(cells.location):
        raise InputError("out= must be outside the data. Leave it out to write into the data.")
    if not can_name_store(out):
        raise InputError(f"out= must be a zarr folder such as 'result.zarr', not {out}.")
    if out.exists() and not is_unfinished(out) and _MADE_BY_US not in nodes.read_attributes(out):
        raise InputError(
            f"{out} already exists and holds other data. Give out= a new path, or remove it "
            "yourself."
        )


@contextmanager
def out_store(
    out: Location,
    lock: StoreLock,
    request: Request,
    fields: list[str],
    genes: NDArray[np.bool_] | None,
    layer: str | None,
) -> Iterator[Renewal]:
    """Create the store, or yield what the commit must renew in the one an earlier run made."""
    cells, key = request.cells, request.key
    check_destination(out, cells)  # Another run may have finished since the first look.
    earlier = None if is_unfinished(out) else ZarrCells(out)
    copies = Copies.of(
        cells,
        genes=genes,
        layer=layer,
        without={*fields, *_fields_of_results(request)},
        is_filtered=request.method == "sift" or bool(earlier and earlier.results("sift")),
        fold_case=out.is_local and (lock.file.parent.parent / "LOCKS").exists(),
    )
    if earlier is not None:
        yield plan_renewal(earlier, copies, key)
        return

    # Not consolidated, since anndata will not add to a store that is.
    with create_locked(out, lock, consolidated=False) as root:
        root.attrs[_MADE_BY_US] = True
        slots = {"obs": copies.obs, "var": copies.var, "obsm": copies.obsm, "uns": {}}
        for slot, value in slots.items():
            write_element(root, slot, value)
        for path, value in copies.fields().items():
            root[path].attrs[COPY] = digest(value)
    try:
        yield Renewal()
    except BaseException:
        if lock.file.exists() and not unfinished_keys(out) and not nodes.is_node(out / "uns" / key):
            take_back(out)
        raise


def _fields_of_results(request: Request) -> Iterator[str]:
    """Yield the fields of the data's results that stay behind.

    Without its record a copy would pass for the user's own, and block that key in the new store.
    Components, and columns that this run reads, are of use there all the same.
    """
    named = named_in(request.params)
    for key, record in request.cells.results().items():
        for field in map(str, record["fields"]):
            is_of_use = record["method"] == "pca" or field.partition("/")[2] in named
            if key == request.key or not is_of_use:
                yield field
