"""`cellsieve app`."""

from typing import Any

import click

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
    """Open the workbench on the zarr store DATA in a browser.

    Results are saved in the store; `cellsieve convert` makes one from other files. The page is
    served to this computer only, at an address with a secret token. Stop it with Ctrl-C.
    """
    from ..store import open_cells

    store = str(open_cells(data).location)

    from cellsieve_widgets.app.server import serve

    serve(
        store,
        scheduler=executor.client.scheduler.address if executor else None,
        port=port,
        open_browser=not no_browser,
        announce=lambda address: click.echo(f"The workbench is at {address}\nStop it with Ctrl-C."),
    )
