"""The interface that threads and clusters share."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import Future, wait
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass
from itertools import islice
from typing import Generic, Literal, TypeVar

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


@dataclass(frozen=True)
class Pool(Generic[Item, Result]):
    """The workers of one pass."""

    submit: Callable[[Item], Future[Result]]
    #: Called again and again with the number of items not sent yet, and whether the pass is
    #: waiting for a result. It raises if none can come.
    watch: Callable[[int, bool], None] = lambda *_: None


class Executor(ABC):
    """Runs a function over row blocks, in this process or on a cluster."""

    #: Where a person can watch the work, if anywhere.
    dashboard_link: str | None = None
    #: Whether the workers are known to run on this machine, and so to see its temporary folder.
    is_local: bool = True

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

    def keeping_workers(self) -> AbstractContextManager[None]:
        """Keep idle workers through the block, so that the next pass need not wait for new ones."""
        return nullcontext()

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
        with tracking(label, total) as report, self._pool(function, label, total, device) as pool:
            try:
                done = 0
                while True:
                    room = max(0, _BLOCKS_AHEAD * self.n_workers - len(running))
                    running.extend(map(pool.submit, islice(waiting, room)))
                    if not running:
                        return
                    is_ready = bool(wait([running[0]], timeout=_POLL_SECONDS).done)
                    check_cancelled()
                    pool.watch(total - done - len(running), not is_ready)
                    if not is_ready:
                        continue  # Workers that have joined get blocks while a long one runs.
                    result = running.popleft().result()
                    done += 1
                    report(done)
                    yield result
            finally:
                for future in running:
                    future.cancel()

    @abstractmethod
    def _pool(
        self, function: Callable[[Item], Result], label: str, total: int, device: Device
    ) -> AbstractContextManager[Pool[Item, Result]]:
        """Share `function` with the workers, and give the way to start it on one item."""
