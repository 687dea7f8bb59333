"""`cellsieve app`."""

import os
import shlex
from pathlib import Path
from typing import Any

import click

from ..errors import InputError
from .convert import named_inputs, reading_options
from .options import executor_options


@click.command("app")
@click.argument("sources", metavar="DATA...", nargs=-1, required=True)
@click.option(
    "--store", metavar="STORE", help="The new store to make of DATA. By default it is beside DATA."
)
@reading_options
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
def command(
    sources: tuple[str, ...],
    store: str | None,
    port: int,
    no_browser: bool,
    executor: Any,
    **options: Any,
) -> None:
    """Open the workbench on DATA in a browser.

    DATA is a zarr store, or any files or folders that `cellsieve convert` reads, of which a store
    is made first. Results are saved in the store. The page is served to this computer only, at an
    address with a secret token. Stop it with Ctrl-C.

    \b
    Examples:
      cellsieve app study.h5ad
      cellsieve app study.zarr
      cellsieve app runs/*/outs --samples sheet.csv
    """
    from ..store import open_cells

    store = str(open_cells(store_for(sources, store, **options)).location)

    from cellsieve_widgets.app.server import serve

    serve(
        store,
        scheduler=executor.client.scheduler.address if executor else None,
        port=port,
        open_browser=not no_browser,
        announce=lambda address: click.echo(f"The workbench is at {address}\nStop it with Ctrl-C."),
    )


def store_for(sources: tuple[str, ...], store: str | None = None, **options: Any) -> str:
    """Return a store as it is named, or convert the inputs into a new one."""
    from ..files import convert

    inputs = named_inputs(sources)
    is_plain = store is None and all(value is None for value in options.values())
    if is_plain and inputs == [sources[0]] and _opens_as_it_is(sources[0]):
        return sources[0]
    if store is None:
        store = str(_beside(list(inputs.values()) if isinstance(inputs, dict) else inputs))
        if Path(store).exists():
            raise InputError(
                f"{store} exists already. Open it with: cellsieve app {shlex.quote(store)}; or "
                "name a new store with --store."
            )
    click.echo(f"Making {store}, which keeps the results. Open that from now on.")
    convert(inputs, store, **options)
    return store


def _opens_as_it_is(path: str) -> bool:
    """A store on the web can be explored, though nothing there can be converted."""
    from ..compute import Location
    from ..files import is_zarr_folder

    return Location.of(path).is_web or is_zarr_folder(path)


def _beside(paths: list[str]) -> Path:
    """Name the store after the one input, or put it in the folder that holds them all."""
    from ..files import without_endings

    # Of an address, the last part names a store in the working folder.
    names = (path.rstrip("/").rpartition("/")[2] if "://" in path else path for path in paths)
    local = [Path(os.path.abspath(Path(name).expanduser())) for name in names]  # noqa: PTH100
    if len(local) > 1:
        return Path(os.path.commonpath([path.parent for path in local]), "study.zarr")
    return local[0].parent / f"{without_endings(local[0].name)}.zarr"
