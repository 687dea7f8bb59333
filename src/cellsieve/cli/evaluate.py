"""`cellsieve evaluate`."""

from typing import Any

import click

from .options import executor_options, rng_option, split_names

_GENES_SHOWN = 10


@click.command()
@click.argument("data")
@click.option("--key", default="sift", show_default=True, metavar="KEY", help="The sift result.")
@click.option(
    "--removed",
    multiple=True,
    metavar="NAMES",
    callback=split_names,
    help="What should be gone: obs columns, obsm keys, True/False var columns or genes, with "
    "commas between. Default: the signal of the filter's kernel.",
)
@click.option(
    "--kept",
    multiple=True,
    metavar="NAMES",
    callback=split_names,
    help="What should have stayed, named in the same way. Default: the strongest other patterns.",
)
@click.option("--out", metavar="STORE", help="The store that sift wrote, if it was given --out.")
@click.option("--n-cells", type=int, metavar="N", help="The most cells to read. Default: 5,000.")
@rng_option
@executor_options
def command(data: str, **options: Any) -> None:
    """Say whether a filter of DATA removed its signal and kept the biology. Nothing is written.

    \b
    cellsieve evaluate atlas.zarr
    cellsieve evaluate atlas.zarr --removed phase --kept cell_type,condition
    """
    from ..metrics import evaluate

    found = evaluate(data, **options)
    click.echo(found)
    click.echo(f"\nLost most variance: {', '.join(map(str, found.genes['gene'][:_GENES_SHOWN]))}.")
