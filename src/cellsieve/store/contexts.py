"""The context of work that writes no result. A run has its own, `run.context`."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass

from ..compute import Executor, Location, describe_bytes
from ..errors import ResourceError
from ..matrix import Context, Scratch
from .cells import Cells
from .lock import WORK_FOLDER
from .own_folders import own_folder
from .visibility import workers_seeing

_WAYS_OUT = "Leave out executor to work on this machine, or set TMPDIR to a folder that they share."


@contextmanager
def temporary_context(cells: Cells, executor: Executor) -> Iterator[Context]:
    """Yield a context whose scratch space all workers can read, and goes when the block ends."""
    with ExitStack() as stack:
        stack.enter_context(executor.keeping_workers())
        stack.enter_context(workers_seeing(cells.location, executor))
        yield Context(executor, scratch=_scratch(cells.location, executor, stack))


def _scratch(store: Location | None, executor: Executor, stack: ExitStack) -> Scratch:
    if store is None:
        return Scratch(None)
    # The store is the one place that workers on other machines are known to share.
    if not (executor.is_local or store.is_zip or store.is_web):
        with suppress(OSError, ResourceError):
            return Scratch(stack.enter_context(_folder_in(store, executor)))
    made = tempfile.TemporaryDirectory(prefix="cellsieve-", ignore_cleanup_errors=True)
    folder = Location.of(stack.enter_context(made))
    if not executor.is_local:
        try:
            stack.enter_context(workers_seeing(folder, executor, _WAYS_OUT))
        except ResourceError:
            return _SentToWorkers(None, store, executor.task_bytes // 2)
    return Scratch(folder)


@contextmanager
def _folder_in(store: Location, executor: Executor) -> Iterator[Location]:
    with ExitStack() as stack:
        stack.callback((store / WORK_FOLDER).remove_if_empty)
        folder, lock = stack.enter_context(own_folder(store / WORK_FOLDER / "temporary"))
        # Workers that each read a copy of the store do not see the lock.
        stack.enter_context(workers_seeing(lock.file, executor))
        yield folder


@dataclass(frozen=True)
class _SentToWorkers(Scratch):
    """With no folder to share, temporary arrays stay in memory and every worker gets them all."""

    store: Location
    max_bytes: int

    def require(self, n_bytes: float, what: str) -> None:
        if n_bytes > self.max_bytes:
            raise ResourceError(
                f"{what} needs {describe_bytes(n_bytes)}, too much to send to the workers, and "
                f"they can share no temporary files in {self.store}. {_WAYS_OUT}"
            )
        super().require(n_bytes, what)
