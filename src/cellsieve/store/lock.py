"""One writer at a time, on any file system or object store.

Each contender writes a file of its own and then lists the folder; it may go on if no other live
file is there. That needs neither `flock`, which network file systems lack, nor a rename.
"""

import os
import random
import socket
import threading
import time
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import psutil

from ..compute import Location
from ..errors import StoreError

#: A plain folder in the store, with no zarr metadata, so that anndata passes over it.
WORK_FOLDER = ".cellsieve"

_HEARTBEAT_SECONDS = 10
# A holder on another machine cannot be asked if it lives; it is dead when it stops touching.
_LEASE_SECONDS = 120
_TRIES = 4


class StoreBusy(StoreError):
    """Another run holds the store."""


class StoreLock:
    """Hold a store for one run. The lock of a dead run does not block."""

    def __init__(self, store: Location) -> None:
        self._store = store
        self._folder = store / WORK_FOLDER / "locks"
        self.file = self._folder / f"{uuid.uuid4().hex}.json"
        self._holder = {"machine": _machine(), "pid": os.getpid(), "born": _born(os.getpid())}
        self._released = threading.Event()
        self._heart = threading.Thread(target=self._beat, name="cellsieve-lock", daemon=True)

    def __enter__(self) -> Self:
        skip_reason: OSError
        for attempt in range(_TRIES):
            # Two contenders that meet both step back, each for a different time.
            time.sleep(random.SystemRandom().uniform(0, 0.2) if attempt else 0)
            try:
                self.file.write_json(self._holder)
            except FileNotFoundError as error:  # The last holder was removing the empty folder.
                skip_reason = error
                continue
            if (rival := self._live_rival()) is None:
                self._heart.start()
                return self
            self.file.remove()
            skip_reason = StoreBusy(
                f"Another cellsieve run (process {rival['pid']} on {rival['machine'][0]}) is "
                f"writing to {self._store}. Wait for it to end, or pass out= (--out) to write "
                f"elsewhere. The lock of a run that died on another machine lapses after "
                f"{_LEASE_SECONDS} s."
            )
        raise skip_reason

    def __exit__(self, *_: object) -> None:
        self._released.set()
        self._heart.join()
        self.file.remove()
        self._folder.remove_if_empty()
        self._folder.parent.remove_if_empty()

    def check_held(self) -> None:
        """Refuse to go on if another run took this one for dead, as after a long suspend."""
        if not self.file.exists():
            raise StoreBusy(
                f"This run lost its lock on {self._store}, so its result was not written. "
                "Run the same command again."
            )

    def _beat(self) -> None:
        while not self._released.wait(_HEARTBEAT_SECONDS):
            with suppress(OSError):
                if self.file.exists():
                    self.file.write_json(self._holder)

    def _live_rival(self) -> dict[str, Any] | None:
        fs = self.file.fs
        for name in self._folder.children():
            other = self._folder / name
            if other == self.file or not name.endswith(".json"):
                continue
            with suppress(FileNotFoundError):
                holder: dict[str, Any] = other.read_json()
                if holder["machine"] == _machine():
                    alive = _born(holder["pid"]) == holder["born"]
                else:
                    # Both times come from the store's clock, so the machines' clocks may differ.
                    silence = fs.modified(self.file.url) - fs.modified(other.url)
                    alive = silence.total_seconds() < _LEASE_SECONDS
                if alive:
                    return holder
                other.remove()
        return None


def _machine() -> list[str]:
    """Name the set of processes whose ids mean the same to us: containers can share a host name."""
    namespace = Path("/proc/self/ns/pid")
    return [socket.gethostname(), str(namespace.readlink()) if namespace.is_symlink() else ""]


def _born(pid: int) -> int | None:
    """Tell a live process from a later one with its id, by when after boot it began."""
    try:
        process = psutil.Process(pid)
        if process.status() == psutil.STATUS_ZOMBIE:
            return None
        return round(100 * float(process.create_time() - psutil.boot_time()))
    except psutil.NoSuchProcess:
        return None
