"""`cellsieve app`."""

import shlex
from pathlib import Path
from typing import Any

import click

from ..errors import InputError
from .options import executor_options


@click.command("app")
@click.argument("data")
@click.option(
    "--port",
    type=click.IntRange(1, 65535),
    metavar="PORT",
    default=8866,
    show_default=True,
    help="The port to listen on. If it is taken, a free one near it is used.",
)
@click.option("--no-browser", is_flag=True, help="Print the address, and do not open it.")
@executor_options
def command(data: str, port: int, no_browser: bool, executor: Any) -> None:
    """Open the workbench on DATA, a zarr store or a file, in a browser.

    Results are saved in the store. For a file such as study.h5ad, study.zarr is made beside it;
    `cellsieve convert` has the options for that, and takes folders and several files. The page is
    served to this computer only, at an address with a secret token. Stop it with Ctrl-C.
    """
    from ..store import open_cells

    store = str(open_cells(store_for(data)).location)

    from cellsieve_widgets.app.server import serve

    serve(
        store,
        scheduler=executor.client.scheduler.address if executor else None,
        port=port,
        open_browser=not no_browser,
        announce=lambda address: click.echo(f"The workbench is at {address}\nStop it with Ctrl-C."),
    )


def store_for(data: str) -> str:
    """Return a store as it is named, or convert a file into a new one beside it."""
    from ..files import convert

    file = Path(data)
    if not file.is_file() or file.suffix.lower() == ".zip":
        return data
    store = file.with_name(file.name.removesuffix(".gz")).with_suffix(".zarr")
    if store.exists():
        raise InputError(
            f"{store} exists already. Open it with: cellsieve app {shlex.quote(str(store))}; or "
            "make a store of another name with cellsieve convert."
        )
    click.echo(f"Making {store}, which keeps the results. Open that from now on.")
    convert(file, store)
    return str(store)
