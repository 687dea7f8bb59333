"""Refuse a chunk that is lost, cut short or withheld, which zarr would read as zeros.

zarr leaves out a chunk that holds only its fill value, so a missing file alone proves nothing.
cellsieve writes every chunk and marks its fields as complete. In other arrays a gap is refused
where zeros cannot be meant.
"""

import json
import math
import re
from dataclasses import dataclass
from functools import cache
from typing import Any

from zarr.abc.store import ByteRequest
from zarr.api.asynchronous import open_array
from zarr.core.buffer import Buffer, BufferPrototype, default_buffer_prototype
from zarr.storage import WrapperStore

from ..compute import notify
from ..errors import StoreError
from .column_gaps import judge_gap

#: The attribute of an array or group in and below which every chunk was written.
COMPLETE = "cellsieve-complete"
#: On each staged node, so that a repeated step of a commit can tell ours from the user's.
STAMP = "cellsieve-commit"

_DOCUMENTS = ("zarr.json", ".zarray", ".zgroup", ".zattrs", ".zmetadata")
# A sparse matrix has no longer run of stored zeros, or of entries in its first column.
_SHORT_CHUNK = 64
_BLOSC_VERSIONS = b"\x02\x01"


class ChunkError(StoreError):
    """A chunk is not there to be read. The message reads on from "Cannot read STORE: "."""


@dataclass(frozen=True)
class _Array:
    """What the stored documents say about an array, in either zarr format."""

    path: str
    document: dict[str, Any]
    #: Its own attributes, then those of each group above it.
    attributes: list[dict[str, Any]]

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def shape(self) -> list[int]:
        return list(self.document["shape"])

    @property
    def chunks(self) -> list[int]:
        """The shape of what one file holds."""
        if "chunks" in self.document:
            return list(self.document["chunks"])
        return list(self.document["chunk_grid"]["configuration"]["chunk_shape"])

    @property
    def n_chunks(self) -> list[int]:
        return [math.ceil(n / size) for n, size in zip(self.shape, self.chunks, strict=True)]

    @property
    def is_complete(self) -> bool:
        # Format version 1 has no mark, but none of its scores or residuals are chunks of zeros.
        kind = str(self.document.get("data_type", self.document.get("dtype")))
        is_result = STAMP in self.attributes[0] and kind.startswith(("float", "<f"))
        return is_result or any(COMPLETE in each for each in self.attributes)

    @property
    def is_codes(self) -> bool:
        return self.name == "codes" and self._encodings[1:2] == ["categorical"]

    @property
    def is_column(self) -> bool:
        """Whether it holds the values of a column of `obs` or `var`."""
        slots, encodings = self.path.split("/")[::-1], self._encodings
        depth = 2 if self.is_codes or (self.name == "values" and encodings[1] != "dataframe") else 1
        return len(self.shape) == 1 and slots[depth : depth + 1] in (["obs"], ["var"])

    @property
    def _encodings(self) -> list[Any]:
        return [each.get("encoding-type") for each in [*self.attributes, {}]]

    @property
    def is_blosc(self) -> bool:
        codec = self.document.get("compressor") or self.document.get("codecs", [{}])[-1]
        return bool(codec.get("id", codec.get("name")) == "blosc")


class CheckedStore(WrapperStore[Any]):
    """A zarr store that is read with these checks. They cost nothing until a chunk is amiss."""

    # All reads must pass through `get`.
    _supports_sync_io = False

    def __init__(self, store: Any) -> None:
        super().__init__(store)
        self._hides_missing_keys = False

    async def get(
        self, key: str, prototype: BufferPrototype, byte_range: ByteRequest | None = None
    ) -> Buffer | None:
        is_document = key.rpartition("/")[2] in _DOCUMENTS
        try:
            content: Buffer | None = await self._store.get(key, prototype, byte_range)
        except Exception as error:
            if (status := getattr(error, "status", None)) is None:
                raise
            if status != 403:
                raise ChunkError(
                    f"the server answers {status} for {key}. Check your access, or try again later."
                ) from error
            # Without the right to list, S3 and CloudFront answer 403 for a key that is not there.
            self._hides_missing_keys |= is_document
            # pandas' text and whole numbers have a mask, with no file while nothing is missing.
            if not (is_document or (self._hides_missing_keys and "/mask/" in key)):
                raise ChunkError(
                    f"the server refuses {key} (403). Check your access; if the server only "
                    "hides a chunk of zeros, publish a copy made by cellsieve convert."
                ) from error
            content = None
        if is_document:
            return content
        if content is None:
            await self._check_gap(key)
        elif byte_range is None and _is_short_for_blosc(content):
            # Older codecs read past the end of such a chunk, and report nothing.
            array = await self._array_of(key)
            if array is not None and array.is_blosc:
                raise ChunkError(f"the file {key} is cut short. If it was copied, copy it again.")
        return content

    async def _check_gap(self, key: str) -> None:
        if (array := await self._array_of(key)) is None:
            return
        lost = f"the file {key} is missing. If the store was copied, copy it again."
        if array.is_complete:
            raise ChunkError(lost)
        if not array.shape:
            return
        row, *_ = map(int, re.findall(r"\d+", key.removeprefix(array.path)))
        n_rows = min(array.chunks[0], array.shape[0] - row * array.chunks[0])
        parent = array.attributes[1] if array.path else {}
        if parent.get("encoding-type") in ("csr_matrix", "csc_matrix"):
            is_wide = min(parent["shape"]) > 1
            if is_wide and array.name != "indptr" and n_rows > _SHORT_CHUNK:
                raise ChunkError(
                    f"{lost} If you set stored values to zero, call eliminate_zeros() on the "
                    "matrix and write it again."
                )
        elif n_rows > 1 and _holds_names(array):
            raise ChunkError(lost)
        elif n_rows > 1 and array.is_column:
            await self._check_column(array, key, row, lost)
        elif n_rows > 1 and await self._leaves_cells_empty(array, key, row):
            raise ChunkError(
                f"{lost} If these {n_rows:,} cells really have no values, read the store with "
                "anndata.read_zarr and pass the AnnData."
            )

    async def _check_column(self, array: _Array, key: str, chunk: int, lost: str) -> None:
        async def is_missing(at: int) -> bool:
            other = re.sub(r"\d+$", str(at), key)
            return 0 <= at < array.n_chunks[0] and not await self._store.exists(other)

        first, stop = chunk, chunk + 1
        while await is_missing(first - 1):
            first -= 1
        while await is_missing(stop):
            stop += 1
        rows = range(first * array.chunks[0], min(stop * array.chunks[0], array.shape[0]))
        n_levels = None
        if array.is_codes:
            levels = f"{array.path.removesuffix('codes')}categories"
            found = await self._array_of(f"{levels}/values/0") or await self._array_of(
                f"{levels}/0"
            )
            n_levels = None if found is None else found.shape[0]
        column = await open_array(store=self._store, path=array.path, mode="r")
        verdict = await judge_gap(column, rows, n_levels)
        value = "the first level" if array.is_codes else "zero"
        if verdict == "lost":
            raise ChunkError(
                f"{lost} If these {len(rows):,} values are really all {value}, read the store "
                "with anndata.read_zarr and pass the AnnData."
            )
        if verdict == "unknown" and chunk == first:
            _notify_once(
                f"{array.path} in {self._store} has no file for rows {rows.start:,} to "
                f"{rows.stop:,}, so they read as {value}. If that is wrong, the store was copied "
                "in part: copy it again."
            )

    async def _leaves_cells_empty(self, array: _Array, key: str, row: int) -> bool:
        slot = array.path.split("/")[-2:][0]
        if len(array.shape) != 2 or not (array.name == "X" or slot in ("layers", "obsm")):
            return False
        # Other entries of obsm, such as antibodies, are often zero for a whole batch.
        if slot == "obsm" and not array.name.startswith("X_"):
            return False

        async def has_values(at: int) -> bool:
            for column in range(array.n_chunks[1]):
                other = re.sub(r"\d+([./])\d+$", rf"{at}\g<1>{column}", key)
                if await self._store.exists(other):
                    return True
            return False

        if await has_values(row):
            return False
        # A layer may be a placeholder of zeros throughout.
        return array.name == "X" or await has_values(0) or await has_values(array.n_chunks[0] - 1)

    async def _array_of(self, key: str) -> _Array | None:
        """Find the array that a chunk's key belongs to."""
        parts = key.split("/")[:-1]
        found, attributes = None, []
        for depth in range(len(parts), -1, -1):
            path = "/".join(parts[:depth])
            document = await self._document(path, "zarr.json")
            own = document.get("attributes", {}) if document else None
            if found is None:
                document = document or await self._document(path, ".zarray")
                if "shape" not in document:
                    continue
                found = path, document
            attributes.append(await self._document(path, ".zattrs") if own is None else own)
        return None if found is None else _Array(*found, attributes)

    async def _document(self, path: str, name: str) -> Any:
        content = await self.get(f"{path}/{name}".lstrip("/"), default_buffer_prototype())
        return {} if content is None else json.loads(content.to_bytes())


@cache
def _notify_once(message: str) -> None:
    notify(message)


def _holds_names(array: _Array) -> bool:
    """Say whether these are the names of cells or genes, or a column's levels: never all alike."""
    *above, name = array.path.split("/")
    depth = 1
    if name == "values" and above:
        name, depth = above[-1], 2
    parent = array.attributes[depth] if depth < len(array.attributes) else {}
    is_levels = name == "categories" and parent.get("encoding-type") == "categorical"
    return is_levels or name == parent.get("_index")


def _is_short_for_blosc(content: Buffer) -> bool:
    """Say whether it begins as a Blosc frame does, and is shorter than its header claims."""
    header = content[:16].to_bytes()
    return header[:2] == _BLOSC_VERSIONS and len(content) < int.from_bytes(header[12:], "little")
