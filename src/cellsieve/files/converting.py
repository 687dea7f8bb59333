"""`read` and `convert`."""

import os
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Literal, TypeAlias

import pandas as pd
from anndata import AnnData

from ..compute import Location, Threads, check_cancelled
from ..errors import InputError, listing, not_found
from ..matrix import Context, Scratch
from ..names import fold
from ..store import check_free, create, scratch_folder
from .combining import combine
from .contents import Contents
from .droplets import drop_shallow
from .readers.formats import read_any
from .readers.options import ReadOptions
from .sample_names import sample_names
from .sample_sheets import choose_key, join_sheet, read_sheet
from .writing import write_contents

Input: TypeAlias = str | os.PathLike[str] | AnnData
Inputs: TypeAlias = Input | Iterable[Input] | Mapping[str, Input]
Sheet: TypeAlias = str | os.PathLike[str] | pd.DataFrame


def read(
    path: Inputs,
    *,
    samples: Sheet | None = None,
    sample_key: str | None = None,
    join: Literal["inner", "outer"] | None = None,
    genome: str | None = None,
    rows: Literal["genes", "cells"] | None = None,
    assay: str | None = None,
    min_counts: int | None = None,
) -> AnnData:
    """Read one or several single-cell files into memory.

    Parameters
    ----------
    path
        An `.h5ad`, `.h5mu` or `.loom` file, a zarr store (zipped too), a Cell Ranger folder or
        `.h5` file, a `.mtx` file, a Seurat or SingleCellExperiment object in `.rds` or `.rda`, or
        a count table. A list of them, or `{sample name: path}`, is read as one dataset.
    samples, sample_key, join, genome, rows, assay, min_counts
        As in `convert`.

    Returns
    -------
    AnnData
        The cells, with sparse matrices in CSR. Several inputs add `obs["sample"]` and
        `uns["inputs"]`; a sample sheet adds its columns to `obs`.

    Examples
    --------
    >>> adata = cs.read(["ctrl/outs", "stim/outs"], samples="sheet.xlsx")  # doctest: +SKIP
    """
    options = ReadOptions(join, genome, rows, assay, min_counts)
    return _gather(path, samples, sample_key, options).to_anndata()


def convert(
    source: Inputs,
    store: str | os.PathLike[str],
    *,
    samples: Sheet | None = None,
    sample_key: str | None = None,
    join: Literal["inner", "outer"] | None = None,
    genome: str | None = None,
    rows: Literal["genes", "cells"] | None = None,
    assay: str | None = None,
    min_counts: int | None = None,
) -> None:
    """Turn one or several single-cell files into a zarr store that the methods read in blocks.

    Matrices in `.h5ad`, `.h5` and zarr are streamed, so they may be larger than memory. The store
    is whole or absent, and nothing that exists is ever replaced.

    Parameters
    ----------
    source
        Anything that `read` takes, or an AnnData. A list, or `{sample name: source}`, becomes one
        dataset with the names in `obs["sample"]` and each input's own `uns` in `uns["inputs"]`.
    store
        The new store: a path, or a URL such as `s3://bucket/cells.zarr`.
    samples
        A sample sheet (CSV, TSV, Excel or a DataFrame), one line a sample, to add to `obs`.
    sample_key
        The `obs` column of sample names. By default `"sample"`, or the column that the cells and
        the sheet both have.
    join
        For inputs with different genes: `"inner"` keeps those that all have, `"outer"` fills in
        zeros. Without it they are refused, since made-up zeros look like a difference.
    genome
        The genome to read from Cell Ranger output that has several.
    rows
        Whether the lines of a count table are `"genes"` or `"cells"`. By default the names decide.
    assay
        The assay of a Seurat or SingleCellExperiment object, or the modality of an `.h5mu` file,
        that becomes `X`. By default the RNA counts.
    min_counts
        Leave out barcodes with fewer counts. By default only the empty droplets of a raw matrix
        are left out; 0 keeps those too.

    Examples
    --------
    >>> cs.convert("seurat.rds", "study.zarr")  # doctest: +SKIP
    """
    options = ReadOptions(join, genome, rows, assay, min_counts)
    location = check_free(store)
    with create(store) as root, tempfile.TemporaryDirectory(prefix="cellsieve-") as folder:
        scratch = scratch_folder(location) if location.is_local else Location.of(folder)
        write_contents(root, _gather(source, samples, sample_key, options, scratch), scratch)


def _gather(
    source: Inputs,
    samples: Sheet | None,
    sample_key: str | None,
    options: ReadOptions,
    scratch: Location | None = None,
) -> Contents:
    sheet = None if samples is None else read_sheet(samples)
    inputs, named = {}, _named(source)
    for name, item in named.items():
        check_cancelled()
        if isinstance(item, AnnData):
            inputs[name] = Contents.from_anndata(item)
            if options.min_counts:
                drop_shallow(inputs[name], name, options.min_counts)
            continue
        inputs[name] = read_any(item, options)
        if scratch is not None and len(named) > 1:
            inputs[name].spill(Context(Threads(1), scratch=Scratch(scratch)))

    name, contents = next(iter(inputs.items()))
    if len(inputs) > 1:
        contents = combine(inputs, sample_key or "sample", options.join)
    obs = contents.obs
    key = sample_key or (sheet is not None and choose_key(obs, sheet)) or "sample"
    if key not in obs:
        # One input is one sample only if the user has said so.
        if isinstance(source, Mapping) or (sheet is not None and len(sheet) == 1):
            obs[key] = pd.Categorical([name] * len(obs))
        elif sample_key is not None:
            raise not_found("obs column", sample_key, obs.columns)
        elif sheet is not None:
            raise InputError(
                "The cells have no column that the sample sheet has. Pass each sample as an input, "
                f"or name their column with sample_key= (--sample-key): {listing(obs.columns)}."
            )
    if sheet is not None:
        contents.obs = join_sheet(obs, sheet, key)
    return contents


def _named(source: Inputs) -> dict[str, str | AnnData]:
    if isinstance(source, Mapping):
        names, items = [str(name).strip() for name in source], list(map(_checked, source.values()))
        if len(set(map(fold, names))) < len(names) or not all(names):
            raise InputError("Give each input a name of its own, in more than letter case.")
    else:
        several = isinstance(source, Iterable) and not isinstance(
            source, str | AnnData | pd.DataFrame
        )
        items = list(map(_checked, source if several else [source]))  # type: ignore[arg-type]
        paths = [item for item in items if isinstance(item, str)]
        if len(items) > 1 and len(paths) < len(items):
            raise InputError("An AnnData has no file name: pass several as {sample name: adata}.")
        names = sample_names(paths) if paths else ["sample"]
    if not items:
        raise InputError("There is nothing to read: the list of inputs is empty.")
    return dict(zip(names, items, strict=True))


def _checked(item: object) -> str | AnnData:
    if isinstance(item, AnnData):
        if item.isbacked:
            raise InputError(f"This AnnData is backed by a file. Pass its path: {item.filename}")
        return item
    if not isinstance(item, str | os.PathLike):
        raise InputError(f"An input must be a path or an AnnData, not a {type(item).__name__}.")
    text = os.fspath(item).removeprefix("file://")
    return text.rstrip("/") if "://" in text else Path(text).expanduser().as_posix()
