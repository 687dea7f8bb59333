"""`.h5ad` files and AnnData zarr stores, of any version."""

import warnings
from typing import Any

import anndata
import pandas as pd
from anndata.io import read_elem

from ..compute import notify
from ..errors import InputError, listing
from ..store import known_types, quiet_zarr
from .contents import MATRIX_SLOTS, Contents, Place, is_by_cell
from .matrices import Matrix, describe
from .stored import Container, StoredDense, StoredSparse

_MAPPINGS = (*MATRIX_SLOTS, "varm", "varp", "uns", "raw")


def read_anndata(container: Container) -> Contents:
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
        names = sorted(root)
        if "mod" in names:
            raise InputError(
                f"{container.path} holds several modalities. Save the RNA one alone, with "
                "mdata['rna'].write_h5ad(...), and pass that."
            )
        if "obs" not in names or "var" not in names:
            raise InputError(
                f"{container.path} is neither AnnData nor Cell Ranger counts, or is incomplete: "
                f"it holds {listing(names)}. Export the data as .h5ad."
            )
        if hasattr(root["obs"], "dtype"):
            # Before anndata 0.7, slots were entangled with `uns`; only its own reader knows how.
            old = (
                anndata.read_h5ad(container.path)
                if container.kind == "hdf5"
                else anndata.read_zarr(root)
            )
            return Contents.from_anndata(old)
        contents = Contents(_table(root["obs"]), _table(root["var"]))
        places: list[Place] = [("X",)] if "X" in names else []
        for slot in _MAPPINGS:
            if slot in names and not hasattr(root[slot], "dtype"):
                places += [(slot, key) for key in sorted(root[slot])]
        for place in places:
            key = "/".join(place)
            if is_by_cell(place) and (matrix := _matrix(container, key, root[key])):
                contents.matrices[place] = matrix
            else:
                contents.add(place, read_elem(root[key]))
    if unknown := sorted(set(names) - {"X", "obs", "var", *_MAPPINGS}):
        notify(f"{container.path}: left out {listing(unknown)}, which AnnData has no place for.")
    return contents


def _table(group: Any) -> pd.DataFrame:
    table: pd.DataFrame = read_elem(group)
    return table.set_axis(table.index.astype(str))


def _matrix(container: Container, key: str, element: Any) -> Matrix | None:
    """Describe a numeric matrix, or return None for anything else."""
    attributes: Any = dict(element.attrs)
    encoding = str(attributes.get("encoding-type", attributes.get("h5sparse_format", "")))
    if hasattr(element, "dtype"):
        if element.dtype.kind not in "biuf" or not element.shape or encoding == "null":
            return None
        return StoredDense(container, key, describe(element.shape, element, is_sparse=False))
    if not encoding.startswith(("csr", "csc")):
        return None
    shape = tuple(int(size) for size in attributes.get("shape", attributes.get("h5sparse_shape")))
    layout = describe(shape, element["data"], is_sparse=True)
    return StoredSparse(container, key, layout, by_column=encoding.startswith("csc"))
