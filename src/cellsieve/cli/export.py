"""`cellsieve export`."""

import click


@click.command("export")
@click.argument("data")
@click.argument("path", metavar="FILE")
@click.option("--key", metavar="NAME", help="The run whose states a .json gets.")
@click.option("--overwrite", is_flag=True, help="Replace FILE if it exists.")
def command(data: str, path: str, key: str | None, overwrite: bool) -> None:
    """Write the results as a CSV of cells, everything as .h5ad, or states as .json.

    DATA is a zarr store. A FILE that ends in .csv or .tsv gets one line a cell: its name, the
    columns of the design, and the results of hidden. An .h5ad gets all that DATA holds. A .json
    gets the genes of a run's states, for transfer.

    \b
    Examples:
      cellsieve export study.zarr cells.csv
      cellsieve export study.zarr study.h5ad
    """
    from ..reporting import export

    export(data, path, key=key, overwrite=overwrite)
    click.echo(f"Wrote {path}.")
