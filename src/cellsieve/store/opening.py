"""Open what the user passes as `data`."""

import os
from zipfile import BadZipFile

import zarr
from anndata import AnnData

from ..compute import Location
from ..errors import InputError, StoreError
from .cells import Cells, Data
from .chunks import ChunkError
from .commit import finish_interrupted_commit
from .memory_cells import MemoryCells
from .zarr_cells import ZarrCells


def open_cells(data: Data) -> Cells:
    """Open an AnnData, or the path or URL of an AnnData zarr store.

    A result whose run died while it was being put in place is finished first.
    """
    if isinstance(data, Cells):
        return data
    if isinstance(data, AnnData):
        return MemoryCells(data)
    if not isinstance(data, str | os.PathLike):
        raise InputError(
            f"data must be an AnnData or the path of a zarr store, not a {type(data).__name__}."
        )
    location = Location.of(data)
    finish_interrupted_commit(location)
    return open_store(location)


def open_store(location: Location) -> ZarrCells:
    """Open a store as it is, and check that it is an AnnData."""
    convert = f"Turn it into one with: cellsieve convert {location} NEW.zarr"
    if not location.is_web and not location.exists():
        hint = "" if location.is_local else " Check the address and your credentials."
        raise StoreError(f"{location} does not exist.{hint}")
    try:
        cells = ZarrCells(location)
        frames = [cells.root.get(slot) for slot in ("obs", "var")]
    except (PermissionError, ChunkError) as error:
        raise StoreError(f"Cannot read {location}: {str(error).rstrip('.')}.") from error
    except (OSError, ValueError, BadZipFile) as error:
        if location.is_web:
            raise StoreError(
                f"Cannot open {location} as a zarr store. Check the address, and that it can be "
                "read without logging in."
            ) from error
        raise StoreError(f"{location} is not a zarr store. {convert}") from error
    if any(frame is None for frame in frames):
        raise StoreError(f"{location} is a zarr store but not an AnnData: it lacks obs or var.")
    if not all(
        isinstance(frame, zarr.Group) and frame.attrs.get("encoding-version") == "0.2.0"
        for frame in frames
    ):
        raise StoreError(f"{location} is not a store of anndata 0.8 or later. {convert}")
    if location.is_web and cells.root.metadata.consolidated_metadata is None:
        _check_listed(location)
    return cells


def _check_listed(location: Location) -> None:
    """Refuse a web store whose layers and results could not be found."""
    try:
        is_listed = "obs" in location.children()
    except Exception:  # A refusal, in whatever form.
        is_listed = False
    if not is_listed:
        raise StoreError(
            f"{location} has no consolidated metadata, and its server lists no folders. Run "
            "zarr.consolidate_metadata on the store and publish it again, or download it."
        )
