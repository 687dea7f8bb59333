"""Take a result out of the data."""

from contextlib import ExitStack

from ..errors import InputError, listing
from . import commit
from .cells import Cells
from .memory_cells import MemoryCells
from .memory_run import check_writable, replace_fields
from .ownership import check_key, own_fields
from .starting import lock_store
from .zarr_cells import ZarrCells


def remove_result(cells: Cells, key: str) -> list[str]:
    """Remove the result under `key`, and what a stopped run left of it. Return its fields."""
    check_key(key, "key")
    if isinstance(cells, MemoryCells):
        check_writable(cells.adata)
        if not (fields := own_fields(cells, key)):
            raise _no_result(cells, key)
        replace_fields(cells.adata, fields, {})
        return fields
    store = cells.location
    assert store is not None
    with ExitStack() as stack:
        lock_store(store, stack, "Remove it from a copy that can be written to.")
        commit.carry_out_journal(store)
        if fields := own_fields(ZarrCells(store), key):
            commit.commit(store, key, {}, fields)
        elif key in commit.unfinished_keys(store):
            commit.discard_staging(store, key)
        else:
            raise _no_result(cells, key)
    return fields


def _no_result(cells: Cells, key: str) -> InputError:
    return InputError(
        f"There is no cellsieve result under the key {key!r}, and nothing was removed. "
        f"Results: {listing(cells.results())}."
    )
