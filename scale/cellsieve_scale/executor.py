"""Hand row blocks to the workers of a Dask cluster."""

import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache, partial
from importlib import import_module
from typing import Any, Self

import cloudpickle
from distributed import Client, KilledWorker, WorkerPlugin, get_worker, secede

from cellsieve import __version__
from cellsieve.compute import (
    Device,
    Executor,
    Item,
    Monitor,
    Result,
    before_writing,
    check_cancelled,
    gpu_works,
    machine_memory,
    notify,
)
from cellsieve.errors import ResourceError, count, listing

# A larger function goes to each worker once, not with every block.
_INLINE_BYTES = 100_000
# What a worker holds when idle, and the share of its memory at which Dask pauses it, less a margin.
_IDLE_WORKER_BYTES = 250_000_000
_USABLE_SHARE = 0.7
_REFRESH_SECONDS = 2


class DaskExecutor(Executor):
    """An executor on a `distributed` cluster. Get one from `connect`."""

    def __init__(self, client: Client, *, wait: float, on_close: Callable[[], object]) -> None:
        self.client = client
        self.dashboard_link = client.dashboard_link
        self._wait = wait
        self._on_close = on_close
        self._closed = False
        self._known: dict[str, Any] = {}
        self._known_at = -float("inf")

    def close(self) -> None:
        """Stop whatever `connect` started. A cluster or client of the user's goes on."""
        self._closed = True
        self._on_close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<cellsieve executor on {self.client!r}>"

    @property
    def n_workers(self) -> int:
        return sum(int(worker["nthreads"]) for worker in self._workers().values())

    @property
    def task_bytes(self) -> int:
        return min(map(_task_bytes, self._workers().values()))

    def on_workers(self, function: Callable[[], Result]) -> dict[str, Result]:
        self._check_workers()
        return dict(self.client.run(function, on_error="ignore"))

    def _workers(self) -> dict[str, Any]:
        """Describe the workers. While all are restarting, the last ones seen stand for them."""
        if self._closed or self.client.status != "running":
            raise ResourceError("The connection to the cluster is closed. Call connect() again.")
        if time.monotonic() - self._known_at > _REFRESH_SECONDS:
            self._known = self._present() or self._known or self._await_workers()
            self._known_at = time.monotonic()
        return self._known

    def _present(self) -> dict[str, Any]:
        return dict(self.client.scheduler_info(n_workers=-1)["workers"])

    def _await_workers(self) -> dict[str, Any]:
        notify("Waiting for the cluster's first worker.")
        demand = self.client.submit(int, pure=False)  # An adaptive cluster starts none unasked.
        deadline = time.monotonic() + self._wait
        while not (workers := self._present()):
            check_cancelled()
            if time.monotonic() > deadline:
                raise ResourceError(
                    f"The cluster has had no worker for {self._wait:g} s. Start one with "
                    "`dask worker ADDRESS`, or pass a longer wait= to connect for a job queue."
                )
            time.sleep(0.2)
        demand.cancel()
        return workers

    def _check_workers(self) -> None:
        self._workers()
        if not self._present():
            self._await_workers()

        # A local function travels by value, so it also runs where cellsieve is missing.
        def installed_version() -> str:
            return str(import_module("cellsieve").__version__)

        versions = self.client.run(installed_version, on_error="return")
        odd = {
            name: version if isinstance(version, str) else "none"
            for name, version in versions.items()
            if isinstance(version, str | ImportError) and version != __version__
        }
        if odd:
            raise ResourceError(
                f"This process has cellsieve {__version__}, but {count(len(odd), 'worker')} "
                f"({listing(odd, 4)}) had {listing(set(odd.values()))}. Install the same version "
                "on every worker, and restart them."
            )

    @contextmanager
    def _pool(
        self, function: Callable[[Item], Result], total: int, device: Device
    ) -> Iterator[Callable[[Item], Future[Result]]]:
        self._check_workers()
        pickled = cloudpickle.dumps(function)
        with ExitStack() as stack:
            task = partial(_run_inline, uuid.uuid4().hex, pickled)
            # On a GPU the function holds what stays on the card, so it must outlive a block.
            if len(pickled) > _INLINE_BYTES or device == "gpu":
                task = partial(_run_shared, stack.enter_context(self._sharing(pickled)), device)
            pool = self.client.get_executor(pure=False, workers=self._fit_for(device))
            try:
                # Pickled here, so that Dask does not search an item for task keys and futures.
                yield lambda item: pool.submit(task, cloudpickle.dumps(item))
            except KilledWorker as error:
                raise ResourceError(
                    "Several workers died on the same block, most likely for lack of memory. Give "
                    "them more (memory_limit), and run the same command again to resume."
                ) from error

    def _fit_for(self, device: Device) -> list[Any] | None:
        """Name the workers that have the device, or None for all. Names outlast a restart."""
        if device == "cpu":
            return None
        has_gpu = self.on_workers(gpu_works)
        if not any(has_gpu.values()):
            raise ResourceError('No worker has a working GPU. Start one, or pass device="cpu".')
        names = [info["name"] for address, info in self._present().items() if has_gpu.get(address)]
        return None if all(has_gpu.values()) else names

    @contextmanager
    def _sharing(self, pickled: bytes) -> Iterator[str]:
        """Keep a function on every worker, those that join or restart later included."""
        name = f"cellsieve-{uuid.uuid4().hex}"
        try:
            try:
                self.client.register_plugin(_SharedFunction(pickled), name=name)
            except OSError:  # A worker died just now; the scheduler has dropped it since.
                self.client.register_plugin(_SharedFunction(pickled), name=name)
            yield name
        finally:
            with suppress(OSError, ValueError):
                self.client.unregister_worker_plugin(name)


def _task_bytes(worker: dict[str, Any]) -> int:
    limit = worker["memory_limit"] or machine_memory()
    return int(max(limit * _USABLE_SHARE - _IDLE_WORKER_BYTES, limit / 10) / worker["nthreads"])


class _SharedFunction(WorkerPlugin):
    def __init__(self, pickled: bytes) -> None:
        self._pickled = pickled
        self._function: Any = None

    def __call__(self, item: Any) -> Any:
        # Not in `setup`: imports there would stall the worker's event loop.
        if self._function is None:
            self._function = cloudpickle.loads(self._pickled)
        return self._function(item)


def _run_inline(pass_name: str, function: bytes, item: bytes) -> Any:
    return _run(_function_of_pass(pass_name, function), item)


@lru_cache(maxsize=1)
def _function_of_pass(_name: str, pickled: bytes) -> Any:
    """Keep a pass's function between blocks, so that its arrays are opened once."""
    return cloudpickle.loads(pickled)


def _run_shared(name: str, device: Device, item: bytes) -> Any:
    shared: Any = get_worker().plugins[name]
    # A card's one thread is handed to the next block while this one is written.
    with before_writing(secede if device == "gpu" else None):
        return _run(shared, item)


def _run(function: Callable[[Any], Any], item: bytes) -> Any:
    # The client shows the progress; a pass inside a task must not draw a bar of its own.
    with Monitor().for_tasks():
        return function(cloudpickle.loads(item))
