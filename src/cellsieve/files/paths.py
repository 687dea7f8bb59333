"""Opening local and remote files, and saying in one line why one cannot be read."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

import fsspec

from ..errors import CellsieveError, InputError


@contextmanager
def open_bytes(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Open a file by path or URL, decompressing it if its name says so."""
    system, inside = fsspec.url_to_fs(os.fspath(path))
    with system.open(inside, "rb", compression="infer") as stream:
        yield stream


@contextmanager
def reading(path: str | os.PathLike[str]) -> Iterator[None]:
    """Turn whatever a parser raises on a bad file into one line that names the file."""
    try:
        yield
    except (CellsieveError, MemoryError):
        raise
    except FileNotFoundError as error:
        raise InputError(f"There is no file or folder {error.filename or path}.") from error
    except IsADirectoryError as error:
        raise InputError(f"{path} is a folder, and a file is needed.") from error
    except PermissionError as error:
        raise InputError(f"You do not have permission to read {path}.") from error
    except Exception as error:
        if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
            raise
        if isinstance(error, BlockingIOError):
            raise InputError(f"Another program is writing to {path}. Close it first.") from error
        cause = (str(error).strip() or type(error).__name__).splitlines()[0][:200].rstrip(".")
        raise InputError(
            f"Cannot read {path}: it is damaged or cut short ({cause}). Copy or export it again."
        ) from error
