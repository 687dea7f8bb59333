"""Open what the user passes as `data`."""

import os
from zipfile import BadZipFile

import zarr
from anndata import AnnData

from ..compute import Location
from ..errors import InputError, StoreError
from .cells import Cells, Data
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
    except PermissionError as error:
        raise StoreError(f"Cannot read {location}: {error}.") from error
    except (OSError, ValueError, BadZipFile) as error:
        raise StoreError(f"{location} is not a zarr store. {convert}") from error
    if any(frame is None for frame in frames):
        raise StoreError(f"{location} is a zarr store but not an AnnData: it lacks obs or var.")
    if not all(
        isinstance(frame, zarr.Group) and frame.attrs.get("encoding-version") == "0.2.0"
        for frame in frames
    ):
        raise StoreError(f"{location} is not a store of anndata 0.8 or later. {convert}")
    return cells
