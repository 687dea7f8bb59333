"""Finding the cells in an R file: a Seurat or SingleCellExperiment object, or a named matrix."""

import numpy as np
import pandas as pd
from scipy import sparse

from ...errors import InputError, listing
from ..contents import Contents, refuse_repeats, unique_genes
from ..extracts import Extract
from .options import ReadOptions
from .orientation import genes_are_rows
from .r_files import EXPORT_HINT, RValue, parse_r_file
from .seurat import read_seurat
from .single_cell_experiment import is_experiment, read_experiment


def read_r_object(path: str, options: ReadOptions) -> Contents:
    """Read the one object of a file that holds cells."""
    top = parse_r_file(path)
    inside = {"": top} if top.classes else top.entries() or {"": top}
    objects = {n: v for n, v in inside.items() if "Seurat" in v.classes or is_experiment(v)}
    found = objects or {name: value for name, value in inside.items() if _is_named_matrix(value)}
    if len(found) > 1:
        raise InputError(
            f"{path} holds several objects: {listing(found)}. Save each with saveRDS, and pass "
            "the one you want, or all as separate inputs."
        )
    if not found:
        classes = [name for value in inside.values() for name in value.classes[:1]]
        hint = (
            "Run UpdateSeuratObject on it and save it again" if "seurat" in classes else EXPORT_HINT
        )
        raise InputError(
            f"{path} is an R object of class {listing(classes or ['list'], 5)}, and not Seurat, "
            f"SingleCellExperiment or a matrix with names. {hint}."
        )
    (value,) = found.values()
    if not objects:
        return _read_matrix(path, value, options.rows)
    return (read_seurat if "Seurat" in value.classes else read_experiment)(path, value, options)


def _is_named_matrix(value: RValue) -> bool:
    if "data.frame" in value.classes:
        columns = value.entries().values()
        numeric = all(isinstance(c.node.value, np.ndarray) and not c.classes for c in columns)
        return numeric and bool(columns) and value.row_names() is not None
    return bool(value.dimnames(0) and value.dimnames(1)) and value.matrix() is not None


def _read_matrix(path: str, value: RValue, rows: str | None) -> Contents:
    if "data.frame" in value.classes:
        columns = value.entries()
        down, across = pd.Index(value.row_names()), pd.Index(list(columns))
        matrix = np.column_stack([column.numbers() for column in columns.values()])
    else:
        down, across = (pd.Index(value.dimnames(axis)) for axis in (0, 1))
        matrix = value.matrix()
    if genes_are_rows(path, down, across, "", rows):
        down, across, matrix = across, down, matrix.T
    refuse_repeats(down, path, "cell name")
    counts = Extract.of(sparse.csr_array(matrix, dtype=np.float32))
    return Contents(
        pd.DataFrame(index=down), unique_genes(pd.DataFrame(index=across)), {("X",): [counts]}
    )
