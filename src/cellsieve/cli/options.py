"""Options that several commands share."""

from collections.abc import Callable
from functools import wraps
from typing import TYPE_CHECKING, Any

import click

from ..errors import not_found

if TYPE_CHECKING:
    from ..store import Cells, Mask

Command = Callable[..., Any]

_NORMALIZE = {"auto": "auto", "true": True, "false": False}

normalize_option = click.option(
    "--normalize",
    type=click.Choice(list(_NORMALIZE), case_sensitive=False),
    default="auto",
    show_default=True,
    callback=lambda _context, _option, value: _NORMALIZE[value],
    help="true: scale to 10,000 counts a cell and take logs. false: use the values as stored. "
    "auto: normalise them if they are counts.",
)
layer_option = click.option(
    "--layer", metavar="NAME", help="Read this layer, or raw, in place of X."
)
out_option = click.option(
    "--out", metavar="STORE", help="Write the result to this new zarr store, not into DATA."
)
rng_option = click.option(
    "--rng", type=click.IntRange(min=0), default=0, show_default=True, help="The random seed."
)
device_option = click.option(
    "--device",
    type=click.Choice(["auto", "cpu", "gpu"], case_sensitive=False),
    default="auto",
    show_default=True,
    help="Where to compute. auto is the CPU; gpu needs the gpu extra and an NVIDIA card.",
)


def key_added_option(default: str) -> Callable[[Command], Command]:
    """Add `--key-added`."""
    return click.option(
        "--key-added",
        metavar="KEY",
        default=default,
        show_default=True,
        help="The name of the result. A rerun replaces its own result and nothing else.",
    )


def parse_cells(cells: "Cells", text: str | None) -> "Mask | None":
    """Read a choice of cells: a boolean column's name, or COLUMN=VALUE[,VALUE]."""
    if text is None or "=" not in text or text in cells.keys("obs"):
        return text

    import numpy as np

    from ..results import level_name

    name, _, wanted = (part.strip() for part in text.partition("="))
    codes, values = cells.obs(name).factorize()
    known = list(map(level_name, values))
    # A whole number may be typed as it prints, with its ".0".
    spellings = [{level, str(value)} for level, value in zip(known, values, strict=True)]
    levels = [wanted] if wanted in known else [level.strip() for level in wanted.split(",")]
    chosen = []
    for level in levels:
        found = [code for code, names in enumerate(spellings) if level in names]
        if not found:
            raise not_found(f"{name} value", level, known)
        chosen += found
    return np.isin(codes, chosen)


def executor_options(command: Command) -> Command:
    """Add the cluster options, and hand the command an `executor` that lives while it runs."""

    @click.option(
        "--workers",
        type=click.IntRange(min=1),
        metavar="N",
        help="Start a local Dask cluster of N workers. Without a cluster, threads do the work.",
    )
    @click.option("--memory-limit", metavar="SIZE", help="Memory of each worker, such as 2GB.")
    @click.option(
        "--gpus",
        type=click.IntRange(min=1),
        metavar="N",
        help="Start a local Dask cluster with one worker on each of N GPUs, which hidden, sift "
        "and pca use with --device gpu.",
    )
    @click.option(
        "--scheduler",
        metavar="ADDRESS",
        help="Use a running Dask cluster, such as tcp://127.0.0.1:8786.",
    )
    @wraps(command)
    def with_executor(
        *, workers: Any, memory_limit: Any, gpus: Any, scheduler: Any, **options: Any
    ) -> Any:
        if all(each is None for each in (workers, memory_limit, gpus, scheduler)):
            return command(executor=None, **options)

        from cellsieve_scale import connect

        with connect(scheduler, n_workers=workers, memory_limit=memory_limit, gpus=gpus) as cluster:
            click.echo(f"Dask dashboard: {cluster.dashboard_link}", err=True)
            return command(executor=cluster, **options)

    return with_executor


def split_names(_context: click.Context, _option: click.Parameter, given: Any) -> list[str]:
    """Read a repeated option whose values may each hold several names, with commas between."""
    return [name.strip() for text in given for name in text.split(",") if name.strip()]
