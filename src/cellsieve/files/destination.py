"""Making a new store so that it is either whole or not a store at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import zarr

from ..compute import Location
from ..errors import CellsieveError, InputError, StoreError
from ..store import WORK_FOLDER, StoreBusy, StoreLock, metadata, nodes

_SLOTS = {"X", "obs", "var", "layers", "obsm", "obsp", "varm", "varp", "uns", "raw"}
_STAGING_DIR = "converting"


def check_free(path: str | os.PathLike[str]) -> Location:
    """Refuse a destination that is not a new zarr folder."""
    store = Location.of(path)
    if store.is_web or store.url.lower().endswith((".zip", ".h5ad", ".h5", ".csv", ".tsv", ".gz")):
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
    """Tell whether a folder is empty, or holds only what a conversion that died had written."""
    names = set(store.children())
    if store.fs.isfile(store.url) or not names <= {WORK_FOLDER, *_SLOTS}:
        return False
    return names <= {WORK_FOLDER} or (store / WORK_FOLDER / _STAGING_DIR / "zarr.json").exists()


@contextmanager
def creating(path: str | os.PathLike[str]) -> Iterator[zarr.Group]:
    """Yield a group to fill. It becomes the store at `path` if the block ends without an error."""
    store = check_free(path)
    staging_dir = store / WORK_FOLDER / _STAGING_DIR
    existed = store.is_local and store.exists()
    try:
        with _writing(store), StoreLock(store) as lock:
            # Another conversion may have finished since the first look.
            check_free(path)
            _clear(store, staging_dir)
            try:
                root = staging_dir.open_group("a", 3)
                root.attrs.update({"encoding-type": "anndata", "encoding-version": "0.1.0"})
                yield root
                metadata.consolidate(staging_dir)
                lock.check_held()
                for slot in _SLOTS.intersection(staging_dir.children()):
                    nodes.publish(staging_dir / slot, store / slot)
                # Without this document no reader takes the folder for a store.
                (store / "zarr.json").write((staging_dir / "zarr.json").read())
            except BaseException:
                if lock.file.exists() and not (store / "zarr.json").exists():
                    _clear(store, staging_dir)
                raise
            staging_dir.remove()
    finally:
        if not existed:
            store.remove_if_empty()


def scratch_folder(store: Location) -> Location:
    """Return a place for temporary arrays that is cleared with the unfinished store."""
    return store / WORK_FOLDER / _STAGING_DIR / ".scratch"


def _clear(store: Location, staging_dir: Location) -> None:
    for slot in _SLOTS.intersection(store.children()):
        (store / slot).remove()
    staging_dir.remove()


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
