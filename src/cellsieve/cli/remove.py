"""`cellsieve remove`."""

import click


@click.command("remove")
@click.argument("data")
@click.argument("key")
def command(data: str, key: str) -> None:
    """Remove the result KEY from the zarr store DATA, and nothing else.

    `cellsieve info` lists the results and their fields.
    """
    from ..results import remove_run
    from ..store import open_cells

    fields = remove_run(open_cells(data), key)
    click.echo(f"Removed {', '.join(fields) or 'what a stopped run had left'} from {data}.")
