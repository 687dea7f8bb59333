"""Make a new store so that it is either whole or not a store at all."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager

import zarr

from ..compute import Location
from ..errors import CellsieveError, InputError, StoreError
from . import metadata, nodes
from .chunks import COMPLETE, STAMP
from .lock import WORK_FOLDER, StoreBusy, StoreLock

_SLOTS = {"X", "obs", "var", "layers", "obsm", "obsp", "varm", "varp", "uns", "raw"}
_FILE_ENDINGS = (".zip", ".h5ad", ".h5", ".csv", ".tsv", ".gz")


def can_name_store(store: Location) -> bool:
    """Say whether a store could be written under this name."""
    return not (store.is_web or store.url.lower().endswith(_FILE_ENDINGS))


def check_free(path: str | os.PathLike[str]) -> Location:
    """Refuse a destination that is not a new zarr folder."""
    store = Location.of(path)
    if not can_name_store(store):
        raise InputError(
            f"The new store comes last and is a folder such as cells.zarr, not {path}."
        )
    with _writing(store):
        if store.exists() and not is_unfinished(store):
            raise InputError(
                f"{path} already exists, and was not touched. Name a new store, or remove it."
            )
    return store


def is_unfinished(store: Location) -> bool:
    """Tell whether a folder is empty, or holds only the parts of a store whose maker died."""
    names = set(store.children())
    if store.is_file() or not names <= {WORK_FOLDER, *_SLOTS}:
        return False
    return names <= {WORK_FOLDER} or (_staging_dir(store) / "zarr.json").exists()


@contextmanager
def create(path: str | os.PathLike[str]) -> Iterator[zarr.Group]:
    """Yield a group to fill. It becomes the store at `path` if the block ends without an error.

    Every chunk must be written, as `write_element` does, since a missing one will count as lost.
    """
    store = check_free(path)
    existed = store.is_local and store.exists()
    try:
        with _writing(store), StoreLock(store) as lock:
            # Another conversion may have finished since the first look.
            check_free(path)
            with create_locked(store, lock, consolidated=True) as root:
                yield root
    finally:
        if not existed:
            store.remove_if_empty()


@contextmanager
def create_locked(store: Location, lock: StoreLock, *, consolidated: bool) -> Iterator[zarr.Group]:
    """As `create`, for a caller that holds the lock and has found the place free."""
    staging_dir = _staging_dir(store)
    _clear(store)
    store.remove_folder_marker()  # Older zarr takes it for a group that holds itself.
    try:
        root = staging_dir.open_group("a", 3)
        root.attrs.update({"encoding-type": "anndata", "encoding-version": "0.1.0"})
        yield root
        slots = _SLOTS.intersection(staging_dir.children())
        _mark_complete(staging_dir, slots)
        if consolidated:
            metadata.consolidate(staging_dir)
        lock.check_held()
        for slot in slots:
            nodes.publish(staging_dir / slot, store / slot)
        # Without this document no reader takes the folder for a store.
        (store / "zarr.json").write((staging_dir / "zarr.json").read())
    except BaseException:
        if lock.file.exists() and not (store / "zarr.json").exists():
            _clear(store)
        raise
    staging_dir.remove()


def take_back(store: Location) -> None:
    """Remove a store that the holder of its lock has just made. Other files there stay."""
    root = store / "zarr.json"
    (_staging_dir(store) / "zarr.json").write(root.read())
    root.remove()
    _clear(store)


def scratch_folder(store: Location) -> Location:
    """Return a place for temporary arrays that is cleared with the unfinished store."""
    return _staging_dir(store) / ".scratch"


def _staging_dir(store: Location) -> Location:
    return store / WORK_FOLDER / "converting"


def _mark_complete(root: Location, slots: set[str]) -> None:
    """Mark each field, not its slot: what the user adds or replaces later may have gaps."""
    fields = [root / "X"] if "X" in slots else []
    fields += [root / slot / name for slot in slots - {"X"} for name in (root / slot).children()]

    def mark(field: Location) -> None:
        if nodes.is_node(field):
            nodes.update_attributes(field, {COMPLETE: True, STAMP: uuid.uuid4().hex})

    with root.request_pool() as pool:
        list(pool.map(mark, fields))


def _clear(store: Location) -> None:
    for slot in _SLOTS.intersection(store.children()):
        (store / slot).remove()
    _staging_dir(store).remove()


@contextmanager
def _writing(store: Location) -> Iterator[None]:
    try:
        yield
    except StoreBusy as error:
        # The lock's own advice is an option that a conversion does not have.
        raise StoreError(
            f"Another cellsieve run is writing to {store}. Wait for it, or name another store."
        ) from error
    except CellsieveError:
        raise
    except Exception as error:
        # Missing credentials and an unreachable server are errors of the S3 client's own.
        if not isinstance(error, OSError) and not type(error).__module__.startswith("botocore"):
            raise
        cause = getattr(error, "strerror", None) or error
        raise StoreError(f"Cannot write {store}: {cause}. No store was made.") from error
