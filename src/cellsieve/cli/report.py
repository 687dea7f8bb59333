"""`cellsieve report`."""

from typing import Any

import click

from .options import executor_options, split_names


@click.command("report")
@click.argument("data")
@click.argument("path", metavar="FILE")
@click.option("--title", metavar="TEXT", help="The page's heading. By default the store's name.")
@click.option(
    "--kept",
    multiple=True,
    metavar="NAMES",
    callback=split_names,
    help="The biology on which filters are judged, as in evaluate.",
)
@click.option("--gene-sets", metavar="FILE", help="Test these gene sets, as pathways does.")
@click.option("--pairs", metavar="FILE", help="Test these ligands and receptors, likewise.")
@click.option(
    "--markers/--no-markers", default=True, help="Whether to find the markers that DATA lacks."
)
@click.option(
    "--umap/--no-umap",
    default=True,
    help="Whether to compute the UMAPs that DATA does not hold, which takes most of the time.",
)
@click.option("--overwrite", is_flag=True, help="Replace FILE if it exists.")
@executor_options
def command(data: str, path: str, **options: Any) -> None:
    """Write the results as one HTML page to send on.

    DATA is a zarr store on which hidden or sift has run. For each run the page has the verdicts,
    the design, figures, markers, a methods paragraph and the code. It opens offline.

    \b
    Example:
      cellsieve report study.zarr report.html
    """
    from ..reporting import report

    report(data, path, **options)
    click.echo(f"Wrote {path}.")
