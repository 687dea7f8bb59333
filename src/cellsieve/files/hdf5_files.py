"""Writing an HDF5 file. Once a write has failed, HDF5 kills the interpreter on closing it."""

import io
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from pathlib import Path
from typing import Any

import h5py


def write_hdf5(path: Path, fill: Callable[[Any, Callable[[], None]], None]) -> None:
    """Call `fill(root, check)`, which must call `check` between its steps."""

    def write() -> None:
        with h5py.File(file, "w") as root:
            fill(root, file.check)
        file.check()

    # Ctrl-C reaches only the main thread, so in another it cannot fail a write either.
    with _UnfailingFile(path) as file, ThreadPoolExecutor(1) as pool:
        try:
            pool.submit(copy_context().run, write).result()
        except BaseException as error:
            file.error = error
            raise


class _UnfailingFile(io.FileIO):
    """A file that keeps in memory what the disk refuses, until `check` raises the error."""

    def __init__(self, path: Path) -> None:
        super().__init__(path, "w+")
        self.error: BaseException | None = None
        self._held: list[tuple[int, bytes]] = []

    def check(self) -> None:
        if self.error is not None:
            raise self.error

    def write(self, buffer: Any) -> int:
        start, content = self.tell(), memoryview(buffer).cast("B")
        try:
            while self.error is None and (done := self.tell() - start) < len(content):
                super().write(content[done:])
        except OSError as error:
            self.error = error
        if self.error is not None:
            self._held.append((start, bytes(content)))
        return len(content)

    def readinto(self, buffer: Any) -> int:
        start, content = self.tell(), memoryview(buffer).cast("B")
        n_read = super().readinto(content) or 0
        content[n_read:] = bytes(len(content) - n_read)
        for at, held in self._held:
            first, stop = max(at, start), min(at + len(held), start + len(content))
            if first < stop:
                content[first - start : stop - start] = held[first - at : stop - at]
        return len(content)

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.error = self.error or error
            return self.tell()
