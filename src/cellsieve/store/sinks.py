"""Float32 matrices that are written block by block."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from math import ceil
from typing import Any, Literal

import numpy as np
import zarr
from numpy.typing import NDArray

from ..compute import (
    Block,
    Device,
    Executor,
    Location,
    Threads,
    announce_writing,
    even_blocks,
    notify,
    require_memory,
    to_host,
)
from ..errors import StoreError
from ..matrix import DenseSource, MemorySource, Source
from .zarr_cells import StoredArray

# Narrow enough that showing one gene reads a small part of a large result.
_CHUNK_COLUMNS = 512


class Sink(ABC):
    """A result in the making. Nobody sees it until the run commits it."""

    def __init__(self, shape: tuple[int, int], block_rows: int, executor: Executor) -> None:
        self.shape = shape
        self.blocks = even_blocks(shape[0], block_rows)
        self._executor = executor

    def fill(
        self,
        compute: Callable[[Any], Any],
        *,
        label: str,
        prepare: Callable[[Block], Any] | None = None,
        device: Device = "cpu",
    ) -> None:
        """Compute and write every block that is not done yet.

        A worker calls `compute(block)`. With `prepare` it calls `compute(prepare(block))`, where
        `prepare` runs here, just before the block is sent, to cut that block's own arguments.
        """
        blocks = self.missing()
        if n_done := len(self.blocks) - len(blocks):
            notify(f"Resuming: {n_done:,} of {len(self.blocks):,} blocks are already done.")
        items = ((block, prepare(block) if prepare else block) for block in blocks)
        task = partial(_compute_block, compute, self._writer(), self.shape[1])
        results = self._executor.map(task, items, label=label, total=len(blocks), device=device)
        for block, result in zip(blocks, results, strict=True):
            self._receive(block, result)

    def check_complete(self) -> None:
        if missing := self.missing():
            raise StoreError(
                f"{len(missing):,} of {len(self.blocks):,} blocks of the result were not written. "
                "Check that all workers share the store, and run the same command again."
            )

    @abstractmethod
    def missing(self) -> list[Block]:
        """List the blocks that are not written yet."""

    @abstractmethod
    def source(self) -> Source:
        """Read back what was written."""

    def _writer(self) -> Callable[[Block, NDArray[np.float32]], None] | None:
        """What a worker does with its block. None sends it back here."""
        return None

    def _receive(self, block: Block, values: NDArray[np.float32] | None) -> None:  # noqa: B027
        """Take a block that a worker sent back."""


def _compute_block(
    compute: Callable[[Any], Any],
    write: Callable[[Block, NDArray[np.float32]], None] | None,
    n_columns: int,
    item: tuple[Block, Any],
) -> NDArray[np.float32] | None:
    block, argument = item
    values = np.asarray(to_host(compute(argument)), dtype=np.float32)
    if values.shape != (len(block), n_columns):
        raise ValueError(f"Expected a block of {(len(block), n_columns)}, got {values.shape}.")
    if write is None:
        return values
    announce_writing()
    write(block, values)
    return None


class MemorySink(Sink):
    """A result that becomes part of an AnnData."""

    def __init__(self, shape: tuple[int, int], block_rows: int, executor: Executor) -> None:
        super().__init__(shape, block_rows, executor)
        require_memory(
            4 * shape[0] * shape[1],
            f"A dense result of {shape[0]:,} × {shape[1]:,}",
            "Pass out='result.zarr' to write it to disk, or mask_var= to keep fewer genes.",
        )
        self.array = np.empty(shape, dtype=np.float32)
        self._done: set[Block] = set()

    def missing(self) -> list[Block]:
        return [block for block in self.blocks if block not in self._done]

    def source(self) -> Source:
        return MemorySource(self.array)

    def _writer(self) -> Callable[[Block, NDArray[np.float32]], None] | None:
        """Copying to new pages can take longer than computing, so threads share that too."""
        return self._receive if isinstance(self._executor, Threads) else None

    def _receive(self, block: Block, values: NDArray[np.float32] | None) -> None:
        if values is not None:
            self.array[block.rows] = values
            self._done.add(block)


class ZarrSink(Sink):
    """A staged zarr array in `folder`, which keeps the blocks of an earlier, stopped run."""

    def __init__(
        self,
        shape: tuple[int, int],
        block_rows: int,
        executor: Executor,
        folder: Location,
        zarr_format: Literal[2, 3],
    ) -> None:
        self.folder = folder
        self.location = folder / "array"
        layout = folder / "layout.json"
        if not layout.exists():
            folder.remove()
            zarr.create_array(
                self.location.zarr_store(read_only=False),
                shape=shape,
                dtype=np.float32,
                # A task owns whole chunks: two writers of one chunk would lose rows silently.
                chunks=(block_rows, ceil(shape[1] / ceil(shape[1] / _CHUNK_COLUMNS))),
                # A codec saves a tenth of the space of residuals, at over twice the time.
                compressors=None,
                fill_value=np.nan,
                attributes={"encoding-type": "array", "encoding-version": "0.2.0"},
                zarr_format=zarr_format,
            )
            layout.write_json({"block_rows": block_rows})
        super().__init__(shape, layout.read_json()["block_rows"], executor)

    def missing(self) -> list[Block]:
        done = set((self.folder / "done").children())
        return [block for block in self.blocks if str(block.start) not in done]

    def source(self) -> Source:
        return DenseSource(StoredArray(self.location, "", self.shape))

    def _writer(self) -> Callable[[Block, NDArray[np.float32]], None]:
        return _ZarrWriter(self.location, self.folder / "done")


@dataclass(frozen=True)
class _ZarrWriter:
    array: Location
    done: Location

    def __call__(self, block: Block, values: NDArray[np.float32]) -> None:
        array = zarr.open_array(self.array.zarr_store(read_only=False), mode="r+")
        array.with_config({"write_empty_chunks": True})[block.rows] = values
        # A missing chunk reads as the fill value without complaint, so blocks are counted here.
        (self.done / str(block.start)).write(b"")
