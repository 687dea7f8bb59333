"""Take a result out of the data."""

from collections.abc import Collection
from contextlib import ExitStack

from ..compute import Location, notify
from ..errors import InputError, ResourceError, is_disk_full, listing
from . import commit, nodes
from .cells import Cells
from .chunks import STAMP
from .lock import StoreLock
from .memory_cells import MemoryCells
from .memory_run import check_writable, replace_fields
from .ownership import check_key, own_fields
from .starting import lock_store
from .zarr_cells import ZarrCells

_HEAVY = ("sinks", "scratch", "trash")


def remove_result(cells: Cells, key: str, *, keep: Collection[str] = ()) -> list[str]:
    """Remove the result under `key`, and what a stopped run left of it.

    Return the removed fields. Those in `keep` stay, as does an `X` that the user has replaced.
    """
    check_key(key, "key")
    fields, store = own_fields(cells, key), cells.location
    if "X" in fields and store is not None and _has_users_x(store, key):
        keep = [*keep, "X"]
    if store is None:
        assert isinstance(cells, MemoryCells)
        check_writable(cells.adata)
        replace_fields(cells.adata, [field for field in fields if field not in keep], {})
    if not (fields if store is None else _remove_stored(store, key, keep)):
        raise InputError(
            f"There is no cellsieve result under the key {key!r}, and nothing was removed. "
            f"Results: {listing(cells.results())}."
        )
    if keep:
        notify(f"Kept {listing(keep)}, which you have replaced since the run {key!r}.")
    return [field for field in fields if field not in keep]


def _has_users_x(store: Location, key: str) -> bool:
    """A store that the user has written anew has no stamps at all, and tells nothing."""
    record, x = (nodes.read_attributes(store / path) for path in (f"uns/{key}", "X"))
    return STAMP in record and bool(x) and STAMP not in x


def _remove_stored(store: Location, key: str, keep: Collection[str]) -> bool:
    """Say whether there was anything to remove."""
    has_made_room = False
    while True:
        try:
            return _commit_removal(store, key, keep) or has_made_room
        except OSError as error:
            if not is_disk_full(error):
                raise
            if has_made_room or not _make_room(store, key, keep):
                raise ResourceError(
                    f"The disk that holds {store} is too full even to remove {key!r}, whose "
                    "values may be gone in part. Free a few megabytes, and remove it again."
                ) from error
            has_made_room = True


def _commit_removal(store: Location, key: str, keep: Collection[str]) -> bool:
    with ExitStack() as stack:
        lock_store(store, stack, "Remove it from a copy that can be written to.")
        commit.carry_out_journal(store)
        if fields := _fields(store, key, keep):
            commit.commit(store, key, {}, fields)
        elif key in commit.unfinished_keys(store):
            commit.discard_staging(store, key)
        else:
            return False
    return True


def _make_room(store: Location, key: str, keep: Collection[str]) -> bool:
    """Delete the result's values, since even the lock and the journal need space.

    Its metadata stays, so the store opens at every step and the removal can be repeated.
    """
    StoreLock(store).check_free()
    folders = [commit.staging_folder(store, key) / name for name in _HEAVY]
    files = [folder / name for folder in folders for name in folder.files()]
    for field in _fields(store, key, keep)[1:]:
        files += nodes.chunk_files(store / field)
    for file in files:
        file.remove()
    for folder in folders:
        folder.remove()
    return bool(files)


def _fields(store: Location, key: str, keep: Collection[str]) -> list[str]:
    return [field for field in own_fields(ZarrCells(store), key) if field not in keep]
