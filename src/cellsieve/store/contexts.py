"""The context of work that writes no result. A run has its own, `run.context`."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

from ..compute import Executor, Location
from ..matrix import Context, Scratch
from .cells import Cells
from .visibility import check_workers_see


@contextmanager
def temporary_context(cells: Cells, executor: Executor) -> Iterator[Context]:
    """Yield a context whose scratch space goes when the block ends."""
    if cells.location is None:
        yield Context(executor)
        return
    with tempfile.TemporaryDirectory(prefix="cellsieve-", ignore_cleanup_errors=True) as folder:
        check_workers_see(cells.location, executor)
        check_workers_see(Location.of(folder), executor, "Set TMPDIR to a folder that they share.")
        yield Context(executor, scratch=Scratch(Location.of(folder)))
