"""`cellsieve convert`."""

from pathlib import Path
from typing import Any

import click

from ..errors import InputError, count
from .options import Command

_READING = [
    click.option(
        "--samples",
        metavar="SHEET",
        help="A CSV, TSV or Excel sheet with one line a sample. Its columns are added to the "
        "cells.",
    ),
    click.option(
        "--sample-key",
        metavar="COLUMN",
        help="The cells' column of sample names. By default 'sample', or the column that the cells "
        "and the sheet both have.",
    ),
    click.option(
        "--join",
        type=click.Choice(["inner", "outer"], case_sensitive=False),
        help="For inputs with different genes. inner: keep those that all have. outer: fill in "
        "zeros.",
    ),
    click.option(
        "--genome", metavar="NAME", help="The genome to read, if Cell Ranger wrote several."
    ),
    click.option(
        "--rows",
        type=click.Choice(["genes", "cells"], case_sensitive=False),
        help="What the lines of a count table are. By default the names decide.",
    ),
    click.option(
        "--assay",
        metavar="NAME",
        help="The assay of an R object, or the modality of an .h5mu file. By default the RNA "
        "counts.",
    ),
    click.option(
        "--min-counts",
        type=click.IntRange(min=0),
        metavar="N",
        help="Leave out barcodes with fewer counts. By default only the empty droplets of a raw "
        "matrix are left out; 0 keeps those too.",
    ),
]


def reading_options(command: Command) -> Command:
    """Add the options that say how inputs are read."""
    for option in reversed(_READING):
        command = option(command)
    return command


@click.command("convert")
@click.argument("sources", metavar="INPUT...", nargs=-1, required=True)
@click.argument("store")
@reading_options
def command(sources: tuple[str, ...], store: str, **options: Any) -> None:
    """Turn .h5ad, Cell Ranger, Seurat or CSV files into one zarr store.

    An INPUT is an .h5ad, .h5mu or .loom file, a zarr store, a Cell Ranger folder or .h5 file, a
    .mtx file, a Seurat or SingleCellExperiment object (.rds, .rda), or a count table. Several
    become one store, with a column 'sample' named after their paths; write NAME=PATH to choose a
    name. STORE is a new folder or an s3:// address, and is never replaced.

    \b
    Examples:
      cellsieve convert atlas.h5ad atlas.zarr
      cellsieve convert seurat.rds study.zarr
      cellsieve convert runs/*/outs study.zarr --samples sheet.csv
      cellsieve convert healthy=a.h5 disease=b.h5 study.zarr
    """
    from ..files import convert
    from ..store import open_cells

    convert(named_inputs(sources), store, **options)
    cells = open_cells(store)
    click.echo(
        f"Wrote {store}: {count(cells.n_obs, 'cell')} × {count(len(cells.var_names), 'gene')}."
    )
    if columns := cells.keys("obs"):
        click.echo(f"Cell columns: {', '.join(columns)}")


def named_inputs(sources: tuple[str, ...]) -> list[str] | dict[str, str]:
    """Read the inputs as paths, or as NAME=PATH."""

    def is_named(source: str) -> bool:
        name, equals, _ = source.partition("=")
        return bool(equals) and "/" not in name and not Path(source).exists()

    if not any(map(is_named, sources)):
        return list(sources)
    named = dict(source.split("=", 1) for source in sources if is_named(source))
    if len(named) < len(sources):
        raise InputError("Write every input as NAME=PATH, each with a name of its own, or none.")
    return named
