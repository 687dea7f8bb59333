"""The tile loop of `Distance` on a card: one fused kernel and one matrix product a tile."""

import threading
from contextlib import closing, suppress
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..compute import Block, Threads, check_cancelled, current_monitor, even_blocks
from ..matrix import Source, dense
from .cuda import CudaDevice
from .encoding import Encoding
from .planning import READERS, Shape, TilePlan, plan_tiles

# Above the kernel's LEFT_OUT, and below any real log weight.
_NO_PEAK = {np.float32: -1e29, np.float64: -1e299}
# In length scales. Up to here single precision changes a weight by well under 1e-4 of it.
_MAX_SINGLE_REACH = 24
# One block computes at a time, while other threads read and write theirs.
_COMPUTING = threading.Lock()


def near_rows(sources: NDArray[Any], targets: NDArray[Any]) -> NDArray[np.bool_]:
    """Say which sources' distances need only single precision. Units are length scales.

    A source has a target other than itself within its own norm and the second least of theirs.
    """
    least = np.sort(np.linalg.norm(targets, axis=1))[:2].max()
    return np.asarray(np.linalg.norm(sources, axis=1) + least <= _MAX_SINGLE_REACH)


class GpuTiles:
    """Weighted means of the targets, which stay on the card between blocks as far as they fit.

    `points`, sliced by rows, are the targets' places. Nothing touches the card before `means`, so
    the object can be sent to a worker; the card's memory is free again when the object is dropped.
    """

    def __init__(
        self,
        points: Any,
        values: Source,
        encoding: Encoding,
        *,
        center: NDArray[np.float64],
        length_scale: float,
        manhattan: bool,
        max_columns: int,
    ) -> None:
        self._points, self._values, self._encoding = points, values, encoding
        self._center, self._length_scale, self._manhattan = center, length_scale, manhattan
        self._shape = Shape(encoding.width, points.shape[1], encoding.dtype.itemsize, max_columns)
        self._device: Any = None
        self._budget: int | None = None
        self._resident: list[tuple[Block, Any, Any]] = []

    def means(
        self, points: NDArray[Any], own: NDArray[Any], near: NDArray[np.bool_]
    ) -> NDArray[np.float32]:
        """Average the targets for each point, leaving out its `own` target (or −1).

        The points that are not `near_rows` get distances in double precision.
        """
        result = np.empty((len(points), self._values.shape[1]), np.float32)
        waiting = np.argsort(~near, kind="stable")
        with _COMPUTING, current_monitor().for_tasks():
            self._device = self._device or CudaDevice()
            if self._budget is None:
                self._budget = self._device.free_bytes()
            while len(waiting):
                plan = plan_tiles(self._budget, self._shape)
                rows = waiting[: plan.rows]
                with suppress(MemoryError):  # Another program took memory since it was planned.
                    result[rows] = self._strip(points[rows], own[rows], int(near[rows].sum()), plan)
                    waiting = waiting[plan.rows :]
                    continue
                # Only here has the traceback let go of the strip's arrays.
                self._device.wait()
                self._resident.clear()
                self._budget = min(self._budget // 2, self._device.free_bytes())
        return result

    def _strip(self, points: NDArray[Any], own: NDArray[Any], n_near: int, plan: TilePlan) -> Any:
        """The first `n_near` rows are in single precision. One product serves them and the rest."""
        device, encoding, n_rows = self._device, self._encoding, len(points)
        xp, scaled = device.xp, self._scaled(points)
        parts = [
            (
                rows,
                real,
                device.upload(scaled[rows.rows].astype(real)),
                xp.full(len(rows), peak, real),
            )
            for rows, (real, peak) in zip(
                (Block(0, n_near), Block(n_near, n_rows)), _NO_PEAK.items(), strict=True
            )
            if len(rows)
        ]
        selves, totals = device.upload(own.astype(np.int64)), xp.zeros(n_rows, np.float64)
        sums = xp.zeros((n_rows, encoding.width), np.float32)
        buffer = xp.empty(n_rows * plan.columns, encoding.dtype)

        kept = list(self._resident)
        rest = even_blocks(self._values.shape[0], plan.columns)[len(kept) :]
        streamed: Any = Threads(READERS).map(self._load, rest, label="Reading targets")
        with closing(streamed):
            for number, (block, targets, values) in enumerate(chain(kept, streamed)):
                check_cancelled()
                weights = buffer[: n_rows * len(block)].reshape(n_rows, len(block))
                for part, real, places, peaks in parts:
                    sizes = (len(part), len(block), points.shape[1], encoding.width)
                    numbers = map(np.int32, (*sizes, self._manhattan, encoding.half))
                    rows = part.rows
                    arrays = (
                        places,
                        targets[real],
                        selves[rows],
                        peaks,
                        totals[rows],
                        sums[rows],
                        weights[rows],
                    )
                    device.launch(len(part), (*arrays, np.int64(block.start), *numbers))
                device.add_product(sums, weights, values)
                if number >= plan.n_resident:
                    device.wait()  # The next upload may reuse this tile's memory.
                elif number >= len(kept):
                    self._resident.append((block, targets, values))
        sums /= totals.astype(np.float32)[:, None]
        return device.download(encoding.decode(sums, xp))

    def _load(self, block: Block) -> tuple[Block, Any, Any]:
        device, stored = self._device, self._values.read(block)
        points = np.ascontiguousarray(self._scaled(self._points[block.rows]).T)
        with device.copying():
            values = self._encoding.encode(dense(device.upload(stored)), device.xp)
            targets = {real: device.upload(points.astype(real)) for real in _NO_PEAK}
            device.wait()
        return block, targets, values

    def _scaled(self, points: NDArray[Any]) -> NDArray[np.float64]:
        return np.ascontiguousarray((points - self._center) / self._length_scale, np.float64)
