"""One run of a method: refuse clashes first, work out of sight, then commit all or nothing."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from ..compute import check_cancelled, describe_bytes, notify
from ..errors import count
from ..matrix import Context, Scratch
from .cells import Cells
from .checkpoints import Checkpoints
from .elements import check_savable
from .ownership import replaceable_fields
from .records import make_record
from .sinks import Sink

_LARGE_BYTES = 400 * 10**6


@dataclass(frozen=True)
class Request:
    """What a method was asked to do."""

    cells: Cells
    method: str
    key: str
    params: Mapping[str, Any]
    context: Context


class Run(ABC):
    """The writing side of a method. Get one from `start_run`."""

    def __init__(self, request: Request, destination: Cells, scratch: Scratch) -> None:
        self._request = request
        self._destination = destination
        #: Its scratch space is one that all workers can read, and goes when the run ends.
        self.context = replace(request.context, scratch=scratch)

    def reserve(self, what: str, n_bytes: int, *, announce: bool = True) -> None:
        """Refuse work whose result and copies cannot fit, and announce large work."""
        scratch = self.context.scratch
        scratch.require(n_bytes - self._bytes_staged(), what)
        if announce and n_bytes >= _LARGE_BYTES:
            space = "memory" if scratch.location is None else "disk"
            workers = count(self.context.executor.n_workers, "worker")
            notify(f"{what}: {describe_bytes(n_bytes)} of {space}, on {workers}.")

    @abstractmethod
    def stage(self, name: str, shape: tuple[int, int], block_rows: int) -> Sink:
        """Open a float32 matrix for writing. Call this after all inputs have been read.

        In a store, the sink of that `name` keeps the blocks of a stopped run whose parameters and
        inputs were the same, and that run's block size: use `sink.blocks`.
        """

    def checkpoints(self, name: str) -> Checkpoints:
        """Open a record of finished steps, which a store keeps on the terms of `stage`."""
        return Checkpoints(None)

    def commit(self, fields: Mapping[str, Any], details: Mapping[str, Any]) -> None:
        """Write the result, in place of an earlier one under the same key.

        `fields` maps paths such as "obs/hidden_score" or "layers/sift", whose names begin with the
        key, to sinks or to values in the order of the cells. `details` joins the parameters in
        `uns[key]`.
        """
        request = self._request
        for value in fields.values():
            if isinstance(value, Sink):
                value.check_complete()
        old = replaceable_fields(self._destination, request.method, request.key, fields)
        earlier = self._destination.entries("run_number")
        record = make_record(request.method, request.key, request.params, fields, details, earlier)
        check_savable(request.key, record)
        # A Series would be aligned by its index, which is not the cells' names.
        values = {
            field: value.values if isinstance(value, pd.Series) else value
            for field, value in fields.items()
        }
        check_cancelled()
        self._replace(old, {**values, f"uns/{request.key}": record})

    def _bytes_staged(self) -> int:
        return 0

    @abstractmethod
    def _replace(self, old: list[str], new: dict[str, Any]) -> None: ...
