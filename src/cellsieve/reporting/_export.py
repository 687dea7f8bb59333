"""`export`."""

import os

import pandas as pd

from ..compute import notify
from ..errors import InputError, listing
from ..files import new_file, write_csv, write_h5ad
from ..results import HiddenResult, SiftResult, design_columns, signatures_in, write_states
from ..store import Cells, Data, open_cells

_TABLES = (".csv", ".tsv", ".csv.gz", ".tsv.gz")


def export(
    data: Data, path: str | os.PathLike[str], *, key: str | None = None, overwrite: bool = False
) -> None:
    """Write the data with its results as `.h5ad`, the cells' results as a table, or the states.

    Parameters
    ----------
    data
        An AnnData, or the path of a zarr store.
    path
        The new file. `.h5ad` gets everything, streamed in blocks. `.csv` or `.tsv`, with `.gz` or
        without, gets one line a cell: its name, the columns of the design, and the score,
        probability, label and state of each run of `hidden`. `.json` gets a run's states for
        `transfer`: their genes and effects, with nothing of any cell or donor.
    key
        The run whose states a `.json` gets, where the data has several.
    overwrite
        Whether to replace a file that exists. It keeps its permissions.

    Examples
    --------
    >>> cs.export("study.zarr", "cells.csv")  # doctest: +SKIP
    """
    cells = open_cells(data)
    with new_file(path, (".h5ad", ".json", *_TABLES), overwrite=overwrite) as staged:
        if staged.suffix == ".json":
            write_states(signatures_in(cells, key), staged)
            return
        if staged.suffix != ".h5ad":
            write_csv(_cell_table(cells), staged, missing="NA")
            return
        write_h5ad(cells, staged)
    if lazy := [key for key, run in SiftResult.all(cells).items() if run.is_lazy]:
        notify(
            f"Only cellsieve can compute the values of the lazy filter {listing(lazy)} from this "
            "file. For other programs, run sift again without lazy."
        )


def _cell_table(cells: Cells) -> pd.DataFrame:
    runs = HiddenResult.all(cells).values()
    if not runs:
        raise InputError(
            "A table of cells holds the results of hidden, and the data has none. Run hidden "
            "first, or export everything to an .h5ad file."
        )
    design, results = [], []
    for run in runs:
        # Reading the design refuses labels that no longer go with these annotations.
        design += design_columns(run.params)
        design += list(run.design.covariates)
        kinds = "score", "probability", "label", "state", "lost_probability"
        fields = (run.field(run.key, name) for name in kinds)
        results += [name for name in fields if f"obs/{name}" in run.fields]
    names = cells.obs_names
    if not names.is_unique:
        notify(
            f"Some cells share a name, such as {names[names.duplicated()][0]!r}, so R cannot "
            "match them by it. The lines are in the data's order."
        )
    columns = {name: cells.obs(name).array for name in [*filter(None, design), *results]}
    return pd.DataFrame(columns, index=pd.Index(names, name="cell"))
