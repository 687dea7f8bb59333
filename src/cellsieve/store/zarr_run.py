"""A run whose result goes into a zarr store."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import joblib

from .. import __version__
from ..compute import Location, short_id
from ..errors import InputError, ResourceError, is_disk_full
from ..matrix import Scratch
from . import commit, nodes
from .checkpoints import Checkpoints
from .chunks import COMPLETE
from .copies import COPY, Renewal, digest
from .lock import StoreLock
from .records import plain
from .run import Request, Run
from .sinks import Sink, ZarrSink
from .zarr_cells import ZarrCells


class ZarrRun(Run):
    def __init__(
        self, request: Request, destination: ZarrCells, lock: StoreLock, renewal: Renewal
    ) -> None:
        self._store = destination.location
        self._format = destination.root.metadata.zarr_format
        self._lock = lock
        self._renewal = renewal
        self._folder = commit.staging_folder(self._store, request.key)
        # Scratch is not resumed, and a killed run leaves its own behind.
        for key in commit.unfinished_keys(self._store):
            (commit.staging_folder(self._store, key) / "scratch").remove()
        super().__init__(request, destination, Scratch(self._folder / "scratch"))

    def stage(self, name: str, shape: tuple[int, int], block_rows: int) -> Sink:
        folder = self._resumable_folder(name, shape)
        return ZarrSink(shape, block_rows, self.context.executor, folder, self._format)

    def checkpoints(self, name: str) -> Checkpoints:
        return Checkpoints(self._resumable_folder(name))

    def _resumable_folder(self, name: str, *extra: object) -> Location:
        """Return the folder for these parameters and inputs, and remove those of others."""
        request = self._request
        inputs = (__version__, request.method, plain(request.params), request.cells.digests, extra)
        # Inputs in memory leave no digest, so nothing shows that they are unchanged.
        resumable = request.cells.location is not None
        # The name holds the digest, so a late task of an older run cannot write into this one.
        name_digest = short_id(joblib.hash(repr(inputs) if resumable else self._lock.file.url))
        sinks = self._folder / "sinks" / name
        for stale in set(sinks.children()) - {name_digest}:
            (sinks / stale).remove()
        return sinks / name_digest

    def _bytes_staged(self) -> int:
        sinks = self._folder / "sinks"
        return int(sinks.fs.du(sinks.url)) if sinks.is_local and sinks.exists() else 0

    def _replace(self, old: list[str], new: dict[str, Any]) -> None:
        folder = self._folder / "values"
        folder.remove()
        staged = {}
        for number, (field, value) in enumerate(new.items()):
            if isinstance(value, ZarrSink):
                staged[field] = value.location
            else:
                staged[field] = folder / str(number)
                nodes.stage_element(staged[field], value, self._format)
        copies = {}
        for number, (field, value) in enumerate(self._renewal.publish.items()):
            node = copies[field] = folder / f"copy{number}"
            nodes.stage_element(node, value, self._format)
            parts = (
                {node / name: value[name] for name in value} if field == "var" else {node: value}
            )
            for part, held in parts.items():
                nodes.update_attributes(part, {COPY: digest(held), COMPLETE: True})
        self._lock.check_held()
        commit.commit(self._store, self._request.key, staged, old + self._renewal.retract, copies)

    @contextmanager
    def tidying(self) -> Iterator[None]:
        """Whatever ends the run, keep only what the same command can resume from."""
        resumable = False
        try:
            yield
        except BaseException as error:
            resumable = not isinstance(error, InputError)
            if is_disk_full(error):
                raise ResourceError(
                    f"The disk that holds {self._store} is full. Your data is unchanged. Free "
                    "some space and run the same command to resume, or pass out= (--out) to "
                    "write to another disk."
                ) from error
            raise
        finally:
            if self._lock.file.exists():
                (self._folder / "scratch").remove()
                # Ctrl-C in the middle of a commit: finishing it is quick, and the only way on.
                if commit.has_journal(self._store):
                    with suppress(OSError):
                        commit.carry_out_journal(self._store)
                elif not (resumable and (self._folder / "sinks").exists()):
                    commit.discard_staging(self._store, self._request.key)
