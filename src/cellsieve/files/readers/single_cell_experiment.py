"""Bioconductor's SingleCellExperiment, and the classes around it."""

import pandas as pd

from ...compute import notify
from ...errors import InputError, listing, not_found
from ...names import fold
from ..contents import Contents, unique_genes
from .options import ReadOptions
from .r_assays import add_further_assay
from .r_files import EXPORT_HINT, RValue, cell_rows

_COUNTS = ("counts", "raw_counts", "umi", "X")


def is_experiment(value: RValue) -> bool:
    """Tell a SummarizedExperiment of any subclass by its slots."""
    return {"assays", "colData"} <= value.attributes.keys()


def read_experiment(path: str, experiment: RValue, options: ReadOptions) -> Contents:
    """Read the assays, `colData`, `rowData`, the reduced dimensions and alternative experiments."""
    assays = _assays(experiment)
    if not assays:
        raise InputError(
            f"{path} has no assay, or is from before Bioconductor 3.10. {EXPORT_HINT}."
        )
    name = options.assay or next(name for name in (*_COUNTS, *assays) if name in assays)
    if name not in assays:
        raise not_found("assay", name, assays)
    matrix = cell_rows(path, name, assays[name])
    if name not in _COUNTS and options.assay is None:
        notify(f"{path} has no assay 'counts', so X is {name!r}.")
    obs = _named(path, experiment["colData"], experiment["colData"].row_names(), matrix.shape[0])
    var = _features(path, experiment, matrix.shape[1])
    contents = Contents(obs, unique_genes(var))
    contents.add(("X",), matrix)
    left_out = []
    for other, assay in assays.items():
        if other != name and assay.matrix() is None:
            left_out.append(other)
        elif other != name:
            contents.add(("layers", other), cell_rows(path, other, assay))
    internal = found.entries() if (found := experiment.get("int_colData")) else {}
    reduced = internal.get("reducedDims")
    for key, value in reduced.entries().items() if reduced else ():
        if (embedding := value.matrix()) is None and "data.frame" in value.classes:
            embedding = value.table(list(obs.index), path)
        if embedding is None:
            left_out.append(key)
        contents.add(("obsm", f"X_{fold(key).removeprefix('x_')}"), embedding)
    if positions := internal.get("spatialCoords"):
        contents.add(("obsm", "spatial"), positions.matrix())
    for key, value in internal["altExps"].entries().items() if "altExps" in internal else ():
        counts = _assays(value["se"]).get("counts")
        if counts is None or counts.matrix() is None:
            left_out.append(key)
            continue
        rows = cell_rows(path, key, counts)
        features = _features(path, value["se"], rows.shape[1])
        if not add_further_assay(contents, path, key, rows, features, var.index):
            left_out.append(key)
    if left_out:
        notify(f"{path}: left out {listing(left_out)}.")
    return contents


def _assays(experiment: RValue) -> dict[str, RValue]:
    return found.entries() if (found := experiment.get("assays", "data")) else {}


def _features(path: str, experiment: RValue, size: int) -> pd.DataFrame:
    holder = experiment.get("rowRanges") or experiment
    names = (
        holder.get("partitioning", "NAMES") or holder.get("ranges", "NAMES") or holder.get("NAMES")
    )
    return _named(path, holder["elementMetadata"], names.texts() if names else None, size)


def _named(path: str, frame: RValue, names: list[str] | None, size: int) -> pd.DataFrame:
    """Return a table. `read10xCounts` leaves cells unnamed, with their barcodes in a column."""
    table = frame.table(names or [str(number + 1) for number in range(size)], path)
    if names is None:
        columns = [name for name in table if fold(name) in ("barcode", "id", "symbol")]
        if unique := [name for name in columns if table[name].is_unique]:
            table.index = pd.Index(list(map(str, table[unique[0]])))
    return table
