"""Writing a store a block of rows at a time."""

from collections.abc import Iterator
from math import prod
from typing import Any

import numpy as np
import pandas as pd
import zarr
from numpy.typing import NDArray
from scipy import sparse
from zarr.codecs import BloscCodec

from ..compute import Location, Threads, check_cancelled, tracking
from ..matrix import Matrix
from ..store import ignores_case, storable_names, write_element
from .contents import MATRIX_SLOTS, Contents, Place
from .extracts import Extract, stacked_shape

# Several chunks to a block of rows, so that little is decompressed twice at its ends.
CHUNK_BYTES = 2 << 20
SLOTS = (*MATRIX_SLOTS, "varm", "varp", "uns")
_CHUNKS_IN_A_WRITE = 8
_CODEC = BloscCodec(cname="lz4", clevel=5, shuffle="shuffle")


class ArrayWriter:
    """Append rows to a new array, writing each chunk once. The length need not be known."""

    def __init__(self, parent: zarr.Group, name: str) -> None:
        self._parent, self._name = parent, name
        self._array: Any = None
        self._waiting: list[NDArray[Any]] = []
        self._n_waiting = self._n_written = 0

    def append(self, rows: NDArray[Any]) -> None:
        """Add rows of the same type and width as the first."""
        self._waiting.append(rows)
        self._n_waiting += len(rows)
        chunk_rows = _chunk_rows(rows)
        if self._n_waiting >= _CHUNKS_IN_A_WRITE * chunk_rows:
            self._write(self._n_waiting // chunk_rows * chunk_rows)

    def close(self) -> None:
        """Write what is left, and set the final length."""
        self._write(self._n_waiting)
        self._array.resize((self._n_written, *self._array.shape[1:]))

    def _write(self, n_rows: int) -> None:
        rows = np.concatenate(self._waiting)
        start, stop = self._n_written, self._n_written + n_rows
        if self._array is None:
            self._array = self._create(rows, n_rows)
        elif stop > self._array.shape[0]:
            # Doubling, because some zarr versions visit every chunk at each resize.
            self._array.resize((2 * stop, *rows.shape[1:]))
        self._array[start:stop] = rows[:n_rows]
        self._waiting = [rows[n_rows:].copy()]
        self._n_waiting, self._n_written = len(rows) - n_rows, stop

    def _create(self, rows: NDArray[Any], n_rows: int) -> Any:
        is_text = rows.dtype.kind == "O"
        chunks = (min(_chunk_rows(rows), n_rows), *rows.shape[1:])
        return self._parent.create_array(
            self._name,
            shape=(n_rows, *rows.shape[1:]),
            dtype=str if is_text else rows.dtype,
            chunks=tuple(max(1, size) for size in chunks),
            compressors=_CODEC,
            attributes=encoding("string-array" if is_text else "array", "0.2.0"),
            overwrite=True,
            config={"write_empty_chunks": True},
        )


class SparseWriter:
    """Append rows to a new CSR matrix. Its pointers have 64 bits, so its size has no limit."""

    def __init__(self, parent: zarr.Group, name: str, shape: tuple[int, ...]) -> None:
        attributes = encoding("csr_matrix", "0.1.0") | {"shape": list(shape)}
        group = parent.create_group(name, attributes=attributes)
        self._data, self._indices, self._pointers = (
            ArrayWriter(group, part) for part in ("data", "indices", "indptr")
        )
        self._index_type = sparse.get_index_dtype(maxval=shape[1])
        self._n_values = 0
        self._pointers.append(np.zeros(1, dtype=np.int64))

    def append(self, rows: sparse.csr_matrix) -> None:
        """Add rows."""
        self._data.append(rows.data)
        self._indices.append(rows.indices.astype(self._index_type, copy=False))
        self._pointers.append(rows.indptr[1:].astype(np.int64) + self._n_values)
        self._n_values += int(rows.indptr[-1])

    def close(self) -> None:
        """Write what is left."""
        for part in (self._data, self._indices, self._pointers):
            part.close()


class TableWriter:
    """Append rows to a new table of numbers and of categories that are fixed from the start."""

    def __init__(self, parent: zarr.Group, name: str) -> None:
        self._parent, self._name = parent, name
        self._columns: dict[str, ArrayWriter] = {}

    def append(self, table: pd.DataFrame) -> None:
        """Add rows."""
        arrays = {"_index": table.index.to_numpy(dtype=object)}
        for name, column in table.items():
            is_coded = isinstance(column.dtype, pd.CategoricalDtype)
            arrays[f"{name}/codes" if is_coded else name] = np.asarray(
                column.cat.codes if is_coded else column
            )
        if not self._columns:
            write_element(self._parent, self._name, table.iloc[:1])
            self._columns = {
                key: ArrayWriter(self._parent, f"{self._name}/{key}") for key in arrays
            }
        for key, values in arrays.items():
            self._columns[key].append(values)

    def close(self) -> None:
        """Write what is left."""
        for column in self._columns.values():
            column.close()


def write_slots(root: zarr.Group) -> None:
    """Write the empty groups that every AnnData has."""
    for slot in SLOTS:
        write_element(root, slot, {})


def write_contents(root: zarr.Group, contents: Contents, scratch: Location) -> None:
    """Write a dataset, streaming its matrices."""
    write_slots(root)
    if ("raw", "X") in contents.matrices:
        root.create_group("raw", attributes=encoding("raw", "0.1.0"))
    annotations = {("obs",): contents.obs, ("var",): contents.var} | contents.others
    stored = storable_places([*annotations, *contents.matrices], ignores_case(root))
    for place, value in annotations.items():
        write_element(_parent(root, place), stored[place][-1], value)
    for place, pieces in contents.matrices.items():
        _write_matrix(root, stored[place], pieces, scratch)


def storable_places(places: list[Place], fold_case: bool) -> dict[Place, Place]:
    """Give each entry of a slot a name that a group can hold."""
    stored = {place: place for place in places}
    for slot in {place[0] for place in places if place[1:]}:
        keys = [place[1] for place in places if place[0] == slot]
        for key, name in zip(keys, storable_names(keys, fold_case=fold_case), strict=True):
            stored[slot, key] = (slot, name)
    return stored


def _write_matrix(root: zarr.Group, place: Place, pieces: list[Extract], scratch: Location) -> None:
    parent, name, shape = _parent(root, place), place[-1], stacked_shape(pieces)
    writer = SparseWriter(parent, name, shape) if pieces[0].is_sparse else ArrayWriter(parent, name)
    for block in tracked_blocks("/".join(place), pieces, scratch):
        writer.append(block)
    writer.close()


def tracked_blocks(name: str, pieces: list[Extract], scratch: Location) -> Iterator[Matrix]:
    """Yield a matrix's rows in order, showing progress."""
    n_steps = 1 + sum(piece.n_bytes for piece in pieces) // Threads(1).block_bytes
    n_rows, n_done = stacked_shape(pieces)[0], 0
    with tracking(f"Writing {name}", n_steps) as report:
        for piece in pieces:
            for block in piece.stream(scratch / "transposed"):
                check_cancelled()
                yield block
                n_done += block.shape[0]
                report(n_steps * n_done // n_rows)


def _parent(root: Any, place: Place) -> Any:
    return root[place[0]] if place[1:] else root


def _chunk_rows(rows: NDArray[Any]) -> int:
    return max(1, CHUNK_BYTES // max(1, prod(rows.shape[1:]) * rows.dtype.itemsize))


def encoding(kind: str, version: str) -> dict[str, Any]:
    """Return the attributes by which anndata knows an element."""
    return {"encoding-type": kind, "encoding-version": version}
