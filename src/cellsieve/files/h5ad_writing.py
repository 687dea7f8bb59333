"""Writing an `.h5ad` file a block of rows at a time."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from ..compute import Location
from ..errors import InputError
from ..matrix import Matrix
from ..store import Cells, MemoryCells, nodes, storable
from .contents import Contents
from .extracts import Extract, stacked_shape
from .hdf5_files import write_hdf5
from .readers.anndata_files import read_anndata
from .readers.stored import Container
from .writing import SLOTS, encoding, storable_places, tracked_blocks

_CHUNK_VALUES = 1 << 16


def write_h5ad(cells: Cells, path: Path) -> None:
    """Write everything that an AnnData or a store holds, to a path that `new_file` gave."""
    if isinstance(cells, MemoryCells):
        contents = Contents.from_anndata(cells.adata)
    else:
        assert cells.location is not None
        kind = "zip" if cells.location.is_zip else "zarr"
        contents = read_anndata(Container(cells.location.url, kind), None)
    annotations = {("obs",): contents.obs, ("var",): contents.var} | contents.others
    stored = storable_places([*annotations, *contents.matrices], fold_case=False)

    def fill(root: Any, check: Callable[[], None]) -> None:
        root.attrs.update(encoding("anndata", "0.1.0"))
        for slot in SLOTS:
            nodes.write_element(root, slot, {})
        if ("raw", "X") in contents.matrices:
            root.create_group("raw").attrs.update(encoding("raw", "0.1.0"))
        for place, value in annotations.items():
            _write_annotation(root, "/".join(stored[place]), value)
            check()
        for place, pieces in contents.matrices.items():
            name = "/".join(stored[place])
            write = _write_sparse if pieces[0].is_sparse else _write_dense
            blocks = tracked_blocks(name, pieces, Location.of(path.parent))
            write(root, name, pieces, _checking(blocks, check))

    write_hdf5(path, fill)


def _checking(blocks: Iterator[Matrix], check: Callable[[], None]) -> Iterator[Matrix]:
    for block in blocks:
        yield block
        check()


def _write_annotation(root: Any, name: str, value: Any) -> None:
    slot, _, key = name.rpartition("/")
    try:
        nodes.write_element(root[slot or "/"], key, _plain_text(storable(value, False)))
    except OSError:
        raise
    except Exception as error:
        raise InputError(
            f"{name} cannot be written to an .h5ad ({error}). Remove it, or give it a single "
            "type, and export again."
        ) from error


def _plain_text(value: Any) -> Any:
    """Turn pandas' own type of text into the one that R's readers and older anndata know."""
    if isinstance(value, Mapping):
        return {name: _plain_text(each) for name, each in value.items()}
    if not isinstance(value, pd.DataFrame):
        return value
    table = value.copy(deep=False)
    if isinstance(table.index.dtype, pd.StringDtype):
        table.index = table.index.astype(object)
    for name in table.columns:
        column = table[name]
        if isinstance(column.dtype, pd.StringDtype):
            table[name] = column.astype(object)
        elif column.dtype == "category" and column.cat.categories.dtype.kind == "O":
            levels = pd.CategoricalDtype(column.cat.categories.astype(object), column.cat.ordered)
            table[name] = pd.Categorical.from_codes(column.cat.codes, dtype=levels)
    return table


def _write_dense(root: Any, name: str, pieces: list[Extract], blocks: Iterator[Matrix]) -> None:
    array, start = root.create_dataset(name, stacked_shape(pieces), pieces[0].dtype), 0
    array.attrs.update(encoding("array", "0.2.0"))
    for block in blocks:
        array[start : start + len(block)] = block
        start += len(block)


def _write_sparse(root: Any, name: str, pieces: list[Extract], blocks: Iterator[Matrix]) -> None:
    group, shape = root.create_group(name), stacked_shape(pieces)
    group.attrs.update(encoding("csr_matrix", "0.1.0") | {"shape": shape})
    dtypes = {"data": pieces[0].dtype, "indices": sparse.get_index_dtype(maxval=shape[1])}
    for part, dtype in dtypes.items():
        group.create_dataset(part, (0,), dtype, maxshape=(None,), chunks=(_CHUNK_VALUES,))
    lengths: list[NDArray[Any]] = [np.zeros(1, dtype=np.int64)]
    for block in blocks:
        for part in dtypes:
            array, start = group[part], len(group[part])
            array.resize((start + block.nnz,))
            array[start:] = getattr(block, part)
        lengths.append(np.diff(block.indptr))
    pointers = np.cumsum(np.concatenate(lengths))
    group["indptr"] = pointers.astype(sparse.get_index_dtype(maxval=int(pointers[-1])))
