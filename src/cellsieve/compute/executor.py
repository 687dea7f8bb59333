"""The interface that threads and clusters share."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import Future, wait
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from itertools import islice
from typing import Literal, TypeVar

from .monitor import check_cancelled, tracking

Item = TypeVar("Item")
Result = TypeVar("Result")
Device = Literal["cpu", "gpu"]

LARGEST_BLOCK_BYTES = 32 * 2**20
# A task holds a block several times over: compressed, decoded, normalised, in float64, its result.
_BLOCKS_IN_A_TASK = 16
_BLOCKS_AHEAD = 3
_POLL_SECONDS = 0.05

_BEFORE_WRITING: ContextVar[Callable[[], object] | None] = ContextVar("writing", default=None)


@contextmanager
def before_writing(callback: Callable[[], object] | None) -> Iterator[None]:
    """Let an executor hear when the task in this block has computed and has only to write."""
    token = _BEFORE_WRITING.set(callback)
    try:
        yield
    finally:
        _BEFORE_WRITING.reset(token)


def announce_writing() -> None:
    if callback := _BEFORE_WRITING.get():
        callback()


class Executor(ABC):
    """Runs a function over row blocks, in this process or on a cluster."""

    #: Where a person can watch the work, if anywhere.
    dashboard_link: str | None = None

    @property
    @abstractmethod
    def n_workers(self) -> int:
        """How many tasks run at once."""

    @property
    @abstractmethod
    def task_bytes(self) -> int:
        """The memory that one task may use, everything included."""

    @property
    def block_bytes(self) -> int:
        """The size of the rows that one task reads or writes."""
        return min(LARGEST_BLOCK_BYTES, self.task_bytes // _BLOCKS_IN_A_TASK)

    def on_workers(self, function: Callable[[], Result]) -> dict[str, Result]:
        """Call `function` once in every worker process other than this one, by worker name."""
        return {}

    def map(
        self,
        function: Callable[[Item], Result],
        items: Iterable[Item],
        *,
        label: str,
        total: int | None = None,
        device: Device = "cpu",
    ) -> Iterator[Result]:
        """Yield `function(item)` for each item, in order.

        `function` goes to each worker once, so bind what all blocks share into it
        (`functools.partial`). Only a few items are taken ahead of the results, so a generator
        with its `total` can cut each block's own arguments as they are needed.
        """
        if total is None:
            items = items if isinstance(items, Sized) else list(items)
            total = len(items)
        waiting = iter(items)
        running: deque[Future[Result]] = deque()
        check_cancelled()
        with tracking(label, total) as report, self._pool(function, total, device) as submit:
            try:
                done = 0
                while True:
                    room = max(0, _BLOCKS_AHEAD * self.n_workers - len(running))
                    running.extend(map(submit, islice(waiting, room)))
                    if not running:
                        return
                    while not wait([running[0]], timeout=_POLL_SECONDS).done:
                        check_cancelled()
                    check_cancelled()
                    result = running.popleft().result()
                    done += 1
                    report(done)
                    yield result
            finally:
                for future in running:
                    future.cancel()

    @abstractmethod
    def _pool(
        self, function: Callable[[Item], Result], total: int, device: Device
    ) -> AbstractContextManager[Callable[[Item], Future[Result]]]:
        """Share `function` with the workers, and give the way to start it on one item."""
