"""`.h5ad` and `.h5mu` files and their zarr stores, of any version."""

import warnings
from typing import Any

import anndata
import h5py
import numpy as np
import pandas as pd
from anndata.io import read_elem

from ...compute import notify
from ...errors import InputError, listing, not_found
from ...names import fold
from ...store import known_types, quiet_zarr
from ..contents import MATRIX_SLOTS, Contents, Place, is_by_cell, is_matrix
from ..extracts import Extract
from .stored import Container, dense_extract, hdf5_values, sparse_extract

_RNA = ("rna", "gex", "gene expression", "gene_expression", "mrna", "scrna")
_MAPPINGS = (*MATRIX_SLOTS, "varm", "varp", "uns", "raw")


def read_anndata(container: Container, modality: str | None) -> Contents:
    """Read the annotations, and leave the matrices in the file."""
    with (
        container.open() as root,
        quiet_zarr(),
        known_types(container.path),
        warnings.catch_warnings(),
    ):
        # Old layouts are what this is for, and the copy is in the current one.
        warnings.simplefilter("ignore", anndata.OldFormatWarning)
        warnings.filterwarnings("ignore", r"Moving element from \.uns", FutureWarning)
        if "mod" in root:
            return _read_modality(container, root, modality)
        return _read_group(container, root)


def _read_group(container: Container, root: Any) -> Contents:
    names = sorted(root)
    if "obs" not in names or "var" not in names:
        raise InputError(
            f"{container.path} is neither AnnData nor Cell Ranger counts, or is incomplete: "
            f"it holds {listing(names)}. Export the data as .h5ad."
        )
    if hasattr(root["obs"], "dtype"):
        # Before anndata 0.7, slots were entangled with `uns`; only its own reader knows how.
        is_hdf5 = container.kind == "hdf5"
        old = anndata.read_h5ad(container.path) if is_hdf5 else anndata.read_zarr(root)
        return Contents.from_anndata(old)
    contents = Contents(_table(root["obs"]), _table(root["var"]))
    places: list[Place] = [("X",)] if "X" in names else []
    for slot in _MAPPINGS:
        if slot in names and not hasattr(root[slot], "dtype"):
            places += [(slot, key) for key in sorted(root[slot])]
    for place in places:
        element = root["/".join(place)]
        if is_by_cell(place) and (matrix := _matrix(container, element)):
            contents.add(place, matrix)
        else:
            contents.add(place, _table(element) if place == ("raw", "var") else read_elem(element))
    if unknown := sorted(set(names) - {"X", "obs", "var", *_MAPPINGS}):
        notify(f"{container.path}: left out {listing(unknown)}, which AnnData has no place for.")
    return contents


def _read_modality(container: Container, root: Any, chosen: str | None) -> Contents:
    """Read one modality of a MuData, with the annotations that all modalities share."""
    present = sorted(root["mod"])
    if chosen is None:
        found = [name for name in present if fold(name) in _RNA] or present
        if len(found) != 1:
            raise InputError(
                f"{container.path} holds the modalities {listing(present)}. "
                "Name the one with gene counts with assay= (--assay)."
            )
        chosen = found[0]
    if chosen not in present:
        raise not_found("modality", chosen, present)
    contents = _read_group(container, root["mod"][chosen])
    if others := [name for name in present if name != chosen]:
        notify(f"{container.path}: read the modality {chosen!r}, and not {listing(others)}.")
    shared = _table(root["obs"])
    if shared.index.equals(contents.obs.index):
        rows = np.arange(len(shared))
    elif shared.index.is_unique and contents.obs.index.isin(shared.index).all():
        rows = shared.index.get_indexer(contents.obs.index)
    else:
        notify(f"{container.path}: left out the shared obs, whose cells are not {chosen!r}'s.")
        return contents
    added = [n for n in shared if n not in contents.obs and not n.startswith(f"{chosen}:")]
    contents.obs = contents.obs.assign(**{name: shared[name].array.take(rows) for name in added})
    for key in sorted(root["obsm"]) if "obsm" in root else ():
        element = root["obsm"][key]
        if key not in present and is_matrix(element) and ("obsm", key) not in contents.matrices:
            contents.add(("obsm", key), element[...][rows])
    return contents


def _table(group: Any) -> pd.DataFrame:
    if isinstance(group, h5py.Group) and "0.2.0" not in str(group.attrs.get("encoding-version")):
        table = _loose_table(group)
    else:
        table = read_elem(group)
    if "_index" in table:
        # SeuratDisk's raw/var is indexed by row numbers, and has the genes here.
        table = table.set_index("_index").rename_axis(None)
    return table.set_axis(table.index.astype(str))


def _loose_table(group: h5py.Group) -> pd.DataFrame:
    """Read a table of anndata 0.7, or what R's writers make of one: some of its tags are absent."""
    tags = hdf5_values(group.attrs)
    index = str(np.ravel(tags.get("_index", "_index"))[0])
    listed = [str(name) for name in np.ravel(tags.get("column-order", list(group)))]
    columns = {}
    for name in dict.fromkeys([index, *listed]):
        if name not in group or name == "__categories":
            continue
        element = group[name]
        values: Any = read_elem(element) if isinstance(element, h5py.Group) else _column(element)
        levels = group.get(f"__categories/{name}")
        if "categories" in element.attrs:
            levels = group.file[np.ravel(element.attrs["categories"])[0]]
        if levels is not None:
            # R's missing integer, less one, may have wrapped round.
            codes = np.where((values >= 0) & (values < len(levels)), values, -1).astype(np.int32)
            is_ordered = bool(np.all(levels.attrs.get("ordered", False)))
            values = pd.Categorical.from_codes(codes, _column(levels), ordered=is_ordered)
        columns[name] = values
    names = columns.pop(index, None)
    table = pd.DataFrame(columns, index=None if names is None else pd.Index(names))
    return table.rename_axis(None if index == "_index" else index)


def _column(array: h5py.Dataset) -> Any:
    return np.atleast_1d(hdf5_values({"": array})[""])


def _matrix(container: Container, element: Any) -> Extract | None:
    """Return a numeric matrix unread, or None for anything else."""
    if hasattr(element, "dtype"):
        is_readable = element.shape is not None and is_matrix(element)
        return dense_extract(container, element) if is_readable else None
    tags: Any = dict(element.attrs)
    encoding = np.ravel(tags.get("encoding-type", tags.get("h5sparse_format", "")))[0]
    encoding = encoding.decode() if isinstance(encoding, bytes) else str(encoding)
    if not encoding.startswith(("csr", "csc")):
        return None
    shape = tuple(int(size) for size in tags.get("shape", tags.get("h5sparse_shape")))
    return sparse_extract(container, element, shape, by_column=encoding.startswith("csc"))
