"""`.loom` files, as loompy, velocyto, SCope and R write them: plain HDF5, genes by cells."""

import html
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ...errors import InputError, listing
from ...names import fold
from ..contents import Contents, unique_genes
from .stored import Container, dense_extract, hdf5_values

_CELLS = ("cellid", "obs_names", "cell_names", "cell_id", "cellname", "barcode", "barcodes")
_GENES = ("gene", "var_names", "gene_names", "gene_name", "genename", "symbol", "accession")


def is_loom(root: Any) -> bool:
    """Tell a loom file by its groups."""
    return all(name in root for name in ("matrix", "row_attrs", "col_attrs"))


def read_loom(container: Container) -> Contents:
    """Read the attributes and graphs, and leave the matrices in the file."""
    with container.open() as root:
        obs, obsm = _axis(container.path, root["col_attrs"], _CELLS, "cells")
        var, varm = _axis(container.path, root["row_attrs"], _GENES, "genes")
        contents = Contents(obs, unique_genes(var.rename(columns={"Accession": "gene_ids"})))
        layers = {("layers", name): array for name, array in root.get("layers", {}).items()}
        for place, array in ({("X",): root["matrix"]} | layers).items():
            matrix = dense_extract(container, array, transposed=True)
            # velocyto's 16 bits would overflow in a sum.
            dtype = np.result_type(matrix.dtype, np.float32)
            contents.add(place, replace(matrix, dtype=dtype, as_sparse=True))
        for slot, entries in {"obsm": obsm, "varm": varm}.items():
            for name, values in entries.items():
                contents.add((slot, name), values)
        for name, edges in hdf5_values(root.get("col_graphs", {})).items():
            ends = (edges["a"].astype(np.intp), edges["b"].astype(np.intp))
            contents.add(("obsp", name), sparse.csr_array((edges["w"], ends), (len(obs),) * 2))
    return contents


def _axis(
    path: str, group: Any, headings: tuple[str, ...], what: str
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Split an axis's attributes into a table of columns, and the wider ones such as embeddings."""
    columns, wide = {}, {}
    for name, values in hdf5_values(group).items():
        if values.dtype.names:
            # SCope keeps an embedding as records.
            values = np.column_stack([values[field] for field in values.dtype.names])
        if values.ndim > 1:
            wide[name] = values
        else:
            # The format writes other letters than ASCII as "&#181;".
            is_text = values.dtype.kind == "O"
            columns[name] = (
                [html.unescape(t) if "&#" in t else t for t in values] if is_text else values
            )
    by_folded = {fold(name): name for name in columns}
    index = next((by_folded[heading] for heading in headings if heading in by_folded), None)
    if index is None:
        raise InputError(
            f"{path} does not name its {what}: it has the attributes {listing(columns)}, and "
            f"needs one of {listing(headings, 3)}."
        )
    names = pd.Index(list(map(str, columns.pop(index))))
    return pd.DataFrame(columns, index=names), wide
