"""Writing a file so that it is whole or absent, and replaces nothing unasked."""

import os
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from ..errors import CellsieveError, InputError, StoreError, listing


@contextmanager
def new_file(
    path: str | os.PathLike[str], endings: Sequence[str], *, overwrite: bool
) -> Iterator[Path]:
    """Yield a temporary path with the same ending. It becomes `path` if the block succeeds."""
    if "://" in os.fspath(path):
        raise InputError(f"Write to a file on this machine, and then copy it to {path}.")
    final = Path(path).expanduser()
    if not final.name.lower().endswith(tuple(endings)):
        raise InputError(f"The file's name must end in one of {listing(endings)}, unlike {final}.")
    if not final.parent.is_dir():
        raise InputError(f"Cannot write {final}: the folder {final.parent} does not exist.")
    _check_free(final, overwrite)
    staged = final.with_name(f".{uuid.uuid4().hex[:8]}-{final.name.lower()[-100:]}")
    try:
        staged.touch()
        yield staged
        # The work may have taken long enough for someone else to use the name.
        _check_free(final, overwrite)
        staged.replace(final)
    except OSError as error:
        if isinstance(error, CellsieveError):
            raise
        raise StoreError(f"Cannot write {final}: {error.strerror or error}.") from error
    finally:
        staged.unlink(missing_ok=True)


def _check_free(path: Path, overwrite: bool) -> None:
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file.")
    if os.path.lexists(path) and not overwrite:
        raise InputError(
            f"{path} already exists, and was not touched. Name a new file, or pass overwrite=True "
            "(--overwrite)."
        )
