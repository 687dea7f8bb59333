"""Opening local and remote files, and saying in one line why one cannot be read."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

from ..errors import CellsieveError, InputError, StoreError, is_disk_full

# Parsing a pasted gene list imports this module, so what brings zarr is imported where it is used.


@contextmanager
def open_bytes(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Open a file by path or URL, decompressing it if its name says so."""
    from ..compute import Location

    with Location(name := os.fspath(path)).fs.open(name, "rb", compression="infer") as stream:
        yield stream


@contextmanager
def reading(path: str | os.PathLike[str]) -> Iterator[None]:
    """Turn whatever a parser raises on a bad file into one line that names the file."""
    try:
        yield
    except StoreError as error:
        from ..store import ChunkError

        if not isinstance(error, ChunkError):
            raise
        raise InputError(f"Cannot read {path}: {error}") from error
    except (CellsieveError, MemoryError):
        raise
    except FileNotFoundError as error:
        raise InputError(f"There is no file or folder {error.filename or path}.") from error
    except IsADirectoryError as error:
        raise InputError(f"{path} is a folder, and a file is needed.") from error
    except PermissionError as error:
        raise InputError(f"You do not have permission to read {path}.") from error
    except Exception as error:
        if is_disk_full(error):
            raise
        if isinstance(error, BlockingIOError):
            raise InputError(f"Another program is writing to {path}. Close it first.") from error
        cause = (str(error).strip() or type(error).__name__).splitlines()[0][:200].rstrip(".")
        raise InputError(
            f"Cannot read {path}: it is damaged or cut short ({cause}). Copy or export it again."
        ) from error
