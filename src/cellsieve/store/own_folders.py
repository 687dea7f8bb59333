"""Temporary folders, each with a lock that tells it from one that a killed process left."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from ..compute import Location, short_id
from ..errors import is_disk_full
from .lock import StoreLock


@contextmanager
def own_folder(parent: Location) -> Iterator[tuple[Location, StoreLock]]:
    """Clear what the dead have left in `parent`, and yield a place there that goes afterwards."""
    for name in parent.children():
        with suppress(OSError):
            _clear_if_dead(parent / name)
    folder = parent / short_id()
    with _owning(folder) as lock:
        yield folder / "scratch", lock


def _clear_if_dead(folder: Location) -> None:
    try:
        with _owning(folder):
            pass
    except OSError as error:
        if is_disk_full(error):  # There is no room for a lock.
            StoreLock(folder).check_free()
            folder.remove()


@contextmanager
def _owning(folder: Location) -> Iterator[StoreLock]:
    with ExitStack() as stack:
        for emptied in (folder.parent, folder):
            stack.callback(emptied.remove_if_empty)
        lock = stack.enter_context(StoreLock(folder))
        stack.callback((folder / "scratch").remove)
        yield lock
