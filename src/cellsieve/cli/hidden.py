"""`cellsieve hidden`."""

from typing import Any

import click

from ..labeling import CHOICES
from . import options
from .design_flags import design_options, stating_the_design


def _choice(option: str) -> dict[str, Any]:
    """The settings of an option whose default is its first choice."""
    choices = list(CHOICES[option])
    kind = click.Choice(choices, case_sensitive=False)
    return {"type": kind, "default": choices[0], "show_default": True}


def _number_or_scan(_context: click.Context, _option: click.Parameter, text: str) -> int | str:
    text = text.strip().lower()
    if text in CHOICES["n_pcs"]:
        return text
    if not text.isdecimal():
        raise click.BadParameter(f"give a whole number, or one of {', '.join(CHOICES['n_pcs'])}.")
    return int(text)


@click.command("hidden")
@click.argument("data")
@design_options
@options.layer_option
@click.option("--use-rep", metavar="NAME", help="Use this obsm entry as the embedding.")
@click.option("--mask-var", metavar="COLUMN", help="Embed only the genes that are true here.")
@options.normalize_option
@click.option("--reduce", **_choice("reduce"), help="How to embed the cells.")
@click.option(
    "--n-pcs",
    metavar="[auto|de|ks|N]",
    default="auto",
    show_default=True,
    callback=_number_or_scan,
    help="How many components to use. de and ks are the paper's scans, for the most marker "
    "genes and for the best separated scores.",
)
@click.option("--classifier", **_choice("classifier"), help="What scores the cells.")
@click.option(
    "--binarize",
    **_choice("binarize"),
    help="calibrated gives each cell a probability. kmeans and gmm are the paper's, and "
    "split the case cells in two.",
)
@click.option(
    "--call",
    **_choice("call"),
    help="Call cells affected only where an effect is shown, or regardless.",
)
@click.option(
    "--fit",
    **_choice("fit"),
    help="Fit each case level against the controls, all levels at once, or one sample at a time.",
)
@click.option(
    "--known-case",
    metavar="LEVEL",
    multiple=True,
    help="With --fit per_sample, a level that joins every fit. Repeat the option for several.",
)
@click.option("--csv", metavar="FILE", help="Also save the summary as a table.")
@options.key_added_option("hidden")
@options.out_option
@options.rng_option
@options.device_option
@stating_the_design
@options.executor_options
def command(*, data: str, csv: str | None, **arguments: Any) -> None:
    """Find the cells of case samples that are really affected (HiDDEN).

    DATA is an AnnData zarr store. Each cell gets a score, a probability and a label in obs.

    \b
    cellsieve hidden atlas.zarr --condition status --control healthy \\
        --sample-key donor --groupby cell_type
    """
    from ..labeling import hidden

    run_and_report(hidden, data, csv, arguments)


def run_and_report(method: Any, data: str, csv: str | None, arguments: dict[str, Any]) -> None:
    """Run `hidden` or `transfer`, and print what it found and wrote."""
    from ..files import write_csv
    from ..results import HiddenResult
    from ..store import open_cells
    from .summary_table import clearest_rows, report

    cells = open_cells(data)
    arguments["mask_obs"] = options.parse_cells(cells, arguments["mask_obs"])
    summary = method(cells, **arguments)
    click.echo(report(summary))
    key, written = arguments["key_added"], arguments["out"] or data
    if (shares := HiddenResult.open(written, key).record.get("abundance")) is not None:
        click.echo(f"\nEach cell type's abundance. Shares sum to one.\n{clearest_rows(shares)}")
    click.echo(f"\nWrote {key}_score, {key}_label and the run's other columns to obs in {written}.")
    if csv is not None:
        write_csv(summary, csv)
        click.echo(f"Wrote the summary to {csv}.")
