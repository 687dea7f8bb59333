"""What every worker of a run must be able to do, whenever it joins."""

import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from ..errors import ResourceError, count, listing
from .executor import Executor


@dataclass(frozen=True)
class Requirement:
    """A test that runs on a worker, what a worker that fails it lacks, and the way out."""

    is_met: Callable[[], bool]
    failure: str
    hint: str
    #: A worker remembers that it passed, which must not count for a later run.
    token: str = field(default_factory=lambda: uuid.uuid4().hex)

    def refusal(self, workers: list[str]) -> ResourceError:
        return ResourceError(
            f"{count(len(workers), 'worker')} {self.failure}: {listing(workers, 4)}. {self.hint}"
        )


_ACTIVE: ContextVar[tuple[Requirement, ...]] = ContextVar("requirements", default=())


@contextmanager
def requiring(requirement: Requirement, executor: Executor) -> Iterator[None]:
    """Test the workers now, and those that join during this block before their first task."""
    answers = executor.on_workers(requirement.is_met)
    if failing := [name for name, is_met in answers.items() if not is_met]:
        raise requirement.refusal(failing)
    token = _ACTIVE.set((*_ACTIVE.get(), requirement))
    try:
        yield
    finally:
        _ACTIVE.reset(token)


def current_requirements() -> tuple[Requirement, ...]:
    """Return the requirements of the calling thread's run."""
    return _ACTIVE.get()
