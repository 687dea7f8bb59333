"""`cellsieve sift`."""

from typing import Any

import click

from ..errors import count
from .kernel_flags import KernelFlags
from .options import (
    device_option,
    executor_options,
    key_added_option,
    layer_option,
    normalize_option,
    out_option,
    parse_cells,
    rng_option,
)


@click.command()
@click.argument("data")
@click.option(
    "--source",
    metavar="CELLS",
    help="The cells to filter: a True/False column, or COLUMN=VALUE[,VALUE]. Default: all.",
)
@click.option(
    "--target",
    metavar="CELLS",
    help="The cells to compare with, such as condition=healthy. Default: all.",
)
@layer_option
@click.option("--obsm", metavar="KEY", help="Filter this embedding in place of the genes.")
@click.option(
    "--mask-var",
    metavar="COLUMN",
    help="Filter only the genes that are True in this var column, such as highly_variable.",
)
@click.option(
    "--keep",
    metavar="COLUMN",
    help="Protect this obs column, such as cell_type: compare cells only within its levels.",
)
@click.option(
    "--lazy",
    is_flag=True,
    help="Store no values. The other commands compute them as they read --layer KEY.",
)
@normalize_option
@click.option("--pseudocount", is_flag=True, help="Shift the result so that none is negative.")
@click.option(
    "--precision",
    type=click.Choice(["auto", "full"], case_sensitive=False),
    default="auto",
    show_default=True,
    help="full: the exact formula. auto: on large data, checked approximations that are quicker.",
)
@key_added_option("sift")
@out_option
@rng_option
@device_option
@executor_options
def command(data: str, source: str | None, target: str | None, **values: Any) -> None:
    """Remove a known signal from the cells in DATA, a zarr store.

    From each cell, SiFT subtracts the mean of the cells that resemble it under the signal. The
    result is added to DATA as a layer; X is never changed.

    \b
    cellsieve sift atlas.zarr --kernel mapping --on phase
    cellsieve sift atlas.zarr --kernel mapping --on donor --keep cell_type --lazy
    cellsieve sift atlas.zarr --kernel knn --genes-file cycle.txt
    cellsieve sift atlas.zarr --kernel knn --on X_pca --target condition=healthy
    cellsieve sift atlas.zarr --kernel distance --on percent_mito,pseudotime
    """
    kernel = _FLAGS.take_kernel(values, data)

    from ..filtering import sift
    from ..results import SiftResult
    from ..store import open_cells

    cells = open_cells(data)
    sift(
        cells,
        kernel,
        source=parse_cells(cells, source),
        target=parse_cells(cells, target),
        **values,
    )

    written = values["out"] or data
    result = SiftResult.open(written, values["key_added"])
    wrote = f"the lazy result {result.key!r}" if result.is_lazy else result.output
    click.echo(f"Wrote {wrote} for {count(cells.n_obs, 'cell')} to {written}.")
    if result.length_scale is not None:
        click.echo(f"Length scale: {result.length_scale:g}.")
    if result.neighbor_recall is not None:
        click.echo(f"Approximate search found {result.neighbor_recall:.0%} of true neighbours.")
    if result.checked_error is not None:
        click.echo(f"Largest error of the grid on checked cells: {result.checked_error:.1e}.")


_FLAGS = KernelFlags(
    {"--kernel", "--help", *(flag for each in command.params for flag in each.opts)}
)
command.params[1:1] = _FLAGS.parameters()
