"""Where work runs, and where it keeps temporary arrays."""

from dataclasses import dataclass, field, replace
from typing import Self

from ..compute import Device, Executor, TaskThread, Threads
from .scratch import Scratch


@dataclass(frozen=True)
class Context:
    """The executor, device, scratch space and seed that all passes of one run share."""

    executor: Executor = field(default_factory=Threads)
    device: Device = "cpu"
    scratch: Scratch = field(default_factory=lambda: Scratch(None))
    seed: int = 0

    @property
    def threads(self) -> Threads:
        """An executor for work on arrays that are in this process."""
        return self.executor if isinstance(self.executor, Threads) else Threads()

    def within_task(self) -> Self:
        """Return the context of work that runs whole inside one task."""
        return replace(self, executor=TaskThread(self.executor))
