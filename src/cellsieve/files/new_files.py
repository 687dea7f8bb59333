"""Writing a file so that it is whole or absent, and replaces nothing unasked."""

import os
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from ..compute import Location, patiently
from ..errors import CellsieveError, InputError, StoreError, is_disk_full, listing
from ..store import own_folder


@contextmanager
def new_file(
    path: str | os.PathLike[str], endings: Sequence[str], *, overwrite: bool
) -> Iterator[Path]:
    """Yield a temporary path with the same ending. It becomes `path` if the block succeeds.

    Its folder is for scratch too. One that a killed process left is cleared.
    """
    if "://" in os.fspath(path):
        raise InputError(f"Write to a file on this machine, and then copy it to {path}.")
    final = Path(path).expanduser()
    if not final.name.lower().endswith(tuple(endings)):
        raise InputError(f"The file's name must end in one of {listing(endings)}, unlike {final}.")
    if not final.parent.is_dir():
        raise InputError(f"Cannot write {final}: the folder {final.parent} does not exist.")
    _check_free(final, overwrite)
    try:
        with own_folder(Location.of(final.parent) / f".cellsieve-{_tag(final)}") as (folder, _):
            staged = Path(folder.url, final.name.lower()[-40:])
            staged.parent.mkdir(exist_ok=True)
            staged.touch(0o600 if final.exists() else 0o666)
            yield staged
            # The work may have taken long enough for someone else to use the name.
            _check_free(final, overwrite)
            if final.exists():
                _copy_access(final, staged)
            patiently(staged.replace, final)
    except OSError as error:
        if is_disk_full(error):
            raise StoreError(
                f"Cannot write {final}: its disk is full. Free some space, or name another disk."
            ) from error
        if isinstance(error, CellsieveError):
            raise
        raise StoreError(f"Cannot write {final}: {error.strerror or error}.") from error


def _tag(path: Path) -> str:
    """Name a file in few characters. In a shared folder, one user's scratch is closed to others."""
    return f"{zlib.crc32(os.fsencode(path.name)):08x}"


def _copy_access(old: Path, new: Path) -> None:
    # Not every system has groups or modes, and not every user may give a file away.
    with suppress(OSError, AttributeError):
        os.chown(new, -1, old.stat().st_gid)
    with suppress(OSError):
        has_group = new.stat().st_gid == old.stat().st_gid
        new.chmod(old.stat().st_mode & (0o777 if has_group else 0o707))


def _check_free(path: Path, overwrite: bool) -> None:
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file.")
    if os.path.lexists(path) and not overwrite:
        raise InputError(
            f"{path} already exists, and was not touched. Name a new file, or pass overwrite=True "
            "(--overwrite)."
        )
