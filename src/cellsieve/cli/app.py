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
    is made first. Results are saved in the store, which the same command opens again. The page is
    served to this computer only, at an address with a secret token. Stop it with Ctrl-C.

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
    """Return a store as it is named, or the one made of the inputs, converting them if need be."""
    from ..compute import Location
    from ..files import convert
    from ..store import WORK_FOLDER

    inputs = named_inputs(sources)
    is_plain = store is None and all(value is None for value in options.values())
    if is_plain and inputs == [sources[0]] and _opens_as_it_is(sources[0]):
        return sources[0]
    paths = list(inputs.values()) if isinstance(inputs, dict) else inputs
    is_named, store = store is not None, store or str(_beside(paths))
    origin = {
        "names": list(inputs) if isinstance(inputs, dict) else [],
        "files": [_stamp(path) for path in [*paths, options.get("samples")] if path],
        "options": {n: v for n, v in options.items() if v is not None and n != "samples"},
    }
    note = Location.of(store) / WORK_FOLDER / "origin.json"
    if note.exists() and note.read_json() == origin:
        click.echo(f"Opening {store}, which was made of this and keeps the results.")
        return store
    if note.exists() or (not is_named and Path(store).exists()):
        cause = ", but these inputs or options differ from its own" * note.exists()
        raise InputError(
            f"{store} exists already{cause}. Open it with: cellsieve app {shlex.quote(store)}; or "
            "name a new store with --store."
        )
    click.echo(f"Making {store}, which keeps the results.")
    convert(inputs, store, **options)
    note.write_json(origin)
    return store


def _stamp(name: str) -> list[Any]:
    """Tell an input from a later version by its files' sizes and times, without reading them."""
    if "://" in name:
        return [name]
    path = Path(name).expanduser()
    # A file browser leaves hidden files, and a store may be made inside the folder.
    inside = (
        each
        for each in path.rglob("*")
        if not any(p.startswith(".") or p.endswith(".zarr") for p in each.relative_to(path).parts)
    )
    stats = [each.stat() for each in [path, *inside] if each.is_file()]
    latest = max((int(each.st_mtime) for each in stats), default=0)
    return [path.resolve().name, sum(each.st_size for each in stats), latest]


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
