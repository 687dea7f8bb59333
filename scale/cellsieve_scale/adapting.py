"""Show an adaptive cluster the work that is coming, and keep its workers between passes."""

import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from distributed import Client, Future, SchedulerPlugin

_MAX_PLACEHOLDERS = 1000
_NO_WORKER_HAS = {"cellsieve-placeholder": 1}


@contextmanager
def placeholders(client: Client, name: str) -> Iterator[Callable[[int], None]]:
    """Yield a function that tells the scheduler how many blocks are still to be sent.

    Dask sizes a cluster by the waiting tasks, times the duration of those with the same name. A
    pass sends only a few blocks ahead, to bound memory, so tasks that cannot run wait for the rest.
    """
    waiting: list[Future[int]] = []

    def show(n_blocks: int) -> None:
        if missing := range(len(waiting), min(n_blocks, _MAX_PLACEHOLDERS)):
            waiting.extend(client.map(int, missing, key=name, resources=_NO_WORKER_HAS, pure=False))
        while len(waiting) > max(n_blocks, 0):
            waiting.pop().release()

    try:
        yield show
    finally:
        show(0)


@contextmanager
def keeping_workers(client: Client) -> Iterator[None]:
    """Keep Dask from retiring idle workers, until the block ends or this client is gone."""
    name, owner = f"cellsieve-{uuid.uuid4().hex}", client.id

    # A local class travels by value, so the scheduler needs no cellsieve.
    class KeepWorkers(SchedulerPlugin):
        def valid_workers_downscaling(self, scheduler: Any, workers: list[Any]) -> list[Any]:
            return []

        def remove_client(self, scheduler: Any, client: str) -> None:
            if client == owner:
                scheduler.remove_plugin(name)

    try:
        client.register_plugin(KeepWorkers(), name=name)
        yield
    finally:
        if client.status == "running":
            with suppress(OSError, ValueError):
                client.unregister_scheduler_plugin(name)
