"""The tile loop of `Distance` on a card: one fused kernel and one matrix product a tile."""

import threading
from contextlib import closing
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
_NO_PEAK = -1e299
# One block computes at a time, while other threads read and write theirs.
_COMPUTING = threading.Lock()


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
        length_scale: float,
        manhattan: bool,
        max_columns: int,
    ) -> None:
        self._points, self._values, self._encoding = points, values, encoding
        self._length_scale, self._manhattan = length_scale, manhattan
        self._shape = Shape(encoding.width, points.shape[1], encoding.dtype.itemsize, max_columns)
        self._device: Any = None
        self._budget: int | None = None
        self._resident: list[tuple[Block, Any, Any]] = []

    def means(self, points: NDArray[Any], own: NDArray[Any]) -> NDArray[np.float32]:
        """Average the targets for each point, leaving out its `own` target (or −1)."""
        result = np.empty((len(points), self._values.shape[1]), np.float32)
        with _COMPUTING, current_monitor().for_tasks():
            self._device = self._device or CudaDevice()
            if self._budget is None:
                self._budget = self._device.free_bytes()
            done = 0
            while done < len(points):
                plan = plan_tiles(self._budget, self._shape)
                rows = slice(done, done + plan.rows)
                try:
                    result[rows] = self._strip(points[rows], own[rows], plan)
                    done += plan.rows
                except MemoryError:  # Another program took memory since it was planned.
                    self._device.wait()
                    self._resident.clear()
                    self._budget = min(self._budget // 2, self._device.free_bytes())
        return result

    def _strip(self, points: NDArray[Any], own: NDArray[Any], plan: TilePlan) -> Any:
        device, encoding, n_rows = self._device, self._encoding, len(points)
        xp = device.xp
        places, selves = device.upload(self._scaled(points)), device.upload(own.astype(np.int64))
        peaks, totals = xp.full(n_rows, _NO_PEAK, np.float64), xp.zeros(n_rows, np.float64)
        sums = xp.zeros((n_rows, encoding.width), np.float32)
        buffer = xp.empty(n_rows * plan.columns, encoding.dtype)

        kept = list(self._resident)
        rest = even_blocks(self._values.shape[0], plan.columns)[len(kept) :]
        streamed: Any = Threads(READERS).map(self._load, rest, label="Reading targets")
        with closing(streamed):
            for number, (block, targets, values) in enumerate(chain(kept, streamed)):
                check_cancelled()
                weights = buffer[: n_rows * len(block)].reshape(n_rows, len(block))
                sizes = (n_rows, len(block), points.shape[1], encoding.width)
                numbers = map(np.int32, (*sizes, self._manhattan, encoding.half))
                arrays = (places, targets, selves, peaks, totals, sums, weights)
                device.launch(n_rows, (*arrays, np.int64(block.start), *numbers))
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
            targets = device.upload(points)
            device.wait()
        return block, targets, values

    def _scaled(self, points: NDArray[Any]) -> NDArray[np.float64]:
        return np.ascontiguousarray(points, np.float64) / self._length_scale
