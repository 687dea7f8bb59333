"""`cellsieve pca`."""

from typing import Any

import click

from ..errors import count
from .options import device_option, executor_options, layer_option, normalize_option, rng_option


@click.command()
@click.argument("data")
@layer_option
@click.option(
    "--n-comps",
    type=click.IntRange(min=1),
    metavar="N",
    default=50,
    show_default=True,
    help="The number of components.",
)
@click.option(
    "--mask-var",
    metavar="COLUMN",
    help="Use only the genes that are True in this var column, such as highly_variable.",
)
@normalize_option
@click.option(
    "--key-added",
    metavar="KEY",
    help="The name of the result. Default: X_pca, or X_pca_ and the layer.",
)
@rng_option
@device_option
@executor_options
def command(data: str, **options: Any) -> None:
    """Find principal components of the cells in DATA, a zarr store.

    They are centred and not scaled, and go to obsm, where scanpy's neighbours can use them.
    --layer may name a filter, lazy or not.

    \b
    cellsieve pca atlas.zarr
    cellsieve pca atlas.zarr --layer sift --n-comps 30
    """
    from ..filtering import pca, pca_key
    from ..store import open_cells

    pca(data, **options)
    key = pca_key(options["layer"], options["key_added"])
    n_cells, n_comps = open_cells(data).matrix(obsm=key).shape
    size = f"{count(n_comps, 'component')} of {count(n_cells, 'cell')}"
    click.echo(f"Wrote obsm[{key!r}], {size}, to {data}.")
