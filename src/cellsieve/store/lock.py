"""One writer at a time, on any file system or object store.

Each contender writes a file of its own and then lists the folder; it may go on if no other live
file is there. That needs neither `flock`, which network file systems lack, nor a rename.
"""

import os
import random
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

import psutil

from ..compute import Location, is_linux, short_id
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
        self.file = self._folder / f"{short_id()}.json"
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
            except OSError:
                self._remove_folders()
                raise
            if (rival := self._live_rival(lambda: self.file.fs.modified(self.file.url))) is None:
                self._heart.start()
                return self
            self.file.remove()
            skip_reason = self._busy(rival)
        raise skip_reason

    def __exit__(self, *_: object) -> None:
        self._released.set()
        self._heart.join()
        self.file.remove()
        self._remove_folders()

    def _remove_folders(self) -> None:
        self._folder.remove_if_empty()
        self._folder.parent.remove_if_empty()

    def check_held(self) -> None:
        """Refuse to go on if another run took this one for dead, as after a long suspend."""
        if not self.file.exists():
            raise StoreBusy(
                f"This run lost its lock on {self._store}, so its result was not written. "
                "Run the same command again."
            )

    def check_free(self) -> None:
        """Refuse a store that a live run holds, for a caller that has no room for a lock."""
        if (rival := self._live_rival(lambda: datetime.now(UTC))) is not None:
            raise self._busy(rival)

    def _busy(self, rival: dict[str, Any]) -> StoreBusy:
        return StoreBusy(
            f"Another cellsieve run (process {rival['pid']} on {rival['machine'][0]}) is "
            f"writing to {self._store}. Wait for it to end, or pass out= (--out) to write "
            f"elsewhere. The lock of a run that died on another machine lapses after "
            f"{_LEASE_SECONDS} s."
        )

    def _beat(self) -> None:
        while not self._released.wait(_HEARTBEAT_SECONDS):
            with suppress(OSError):
                if self.file.exists():
                    self.file.write_json(self._holder)

    def _live_rival(self, now: Callable[[], datetime]) -> dict[str, Any] | None:
        """`now` should be the store's clock, since the machines' clocks may differ."""
        for name in self._folder.children():
            other = self._folder / name
            if other == self.file or not name.endswith(".json"):
                continue
            with suppress(FileNotFoundError):
                holder: dict[str, Any] = other.read_json()
                if (alive := _is_alive(holder)) is None:
                    silence = now() - other.fs.modified(other.url)
                    alive = silence.total_seconds() < _LEASE_SECONDS
                if alive:
                    return holder
                other.remove()
        return None


def _machine() -> list[str]:
    """Name the set of processes whose ids mean the same to us: containers can share a host name."""
    namespace = Path("/proc/self/ns/pid")
    return [socket.gethostname(), str(namespace.readlink()) if namespace.is_symlink() else ""]


def _is_alive(holder: dict[str, Any]) -> bool | None:
    """Say whether a lock's process lives; None if only its heartbeat can tell."""
    if holder["machine"] == _machine():
        with suppress(psutil.AccessDenied):
            born = _born(holder["pid"])
            # Only on Linux is a process's start sure to be the same whenever it is asked for.
            if born in (None, holder["born"]) or is_linux():
                return bool(born == holder["born"])
    return None


def _born(pid: int) -> int | None:
    """Tell a live process from a later one with its id, by when it began."""
    try:
        process = psutil.Process(pid)
        if process.status() == psutil.STATUS_ZOMBIE:
            return None
        # Linux counts from its boot time, which moves with the clock. On Windows the boot time
        # differs between processes.
        origin = psutil.boot_time() if is_linux() else 0
        return round(100 * float(process.create_time() - origin))
    except psutil.NoSuchProcess:
        return None
