"""`cellsieve hidden`."""

from functools import wraps
from typing import Any

import click

from ..labeling import CHOICES
from . import options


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


def _stating_the_design(command: options.Command) -> options.Command:
    """Insist on a column or on its flag, before any cluster starts."""

    @wraps(command)
    def checked(*, cells_as_replicates: bool, one_cell_type: bool, **arguments: Any) -> Any:
        if (arguments["sample_key"] is None) != cells_as_replicates:
            raise click.UsageError(
                "Pass either --sample-key COLUMN (the donors or mice) or --cells-as-replicates (a "
                "pooled screen, or one sample an arm). Ignoring samples turns differences between "
                "donors into disease."
            )
        if (arguments["groupby"] is None) != one_cell_type:
            raise click.UsageError(
                "Pass either --groupby COLUMN (the cell types) or --one-cell-type. Ignoring cell "
                "types turns a change in their proportions into disease."
            )
        return command(**arguments)

    return checked


@click.command("hidden")
@click.argument("data")
@click.option(
    "--condition", metavar="COLUMN", required=True, help="The column of case and control levels."
)
@click.option(
    "--control",
    metavar="LEVEL",
    required=True,
    multiple=True,
    help="The control level. Repeat the option for several.",
)
@click.option("--sample-key", metavar="COLUMN", help="The column of donors, mice or replicates.")
@click.option(
    "--cells-as-replicates",
    is_flag=True,
    help="In place of --sample-key: a pooled screen, or one sample an arm.",
)
@click.option("--groupby", metavar="COLUMN", help="The column of cell types, each fitted apart.")
@click.option(
    "--one-cell-type", is_flag=True, help="In place of --groupby: all cells are one type."
)
@click.option(
    "--pair-key", metavar="COLUMN", help="The donor, where paired samples have their own ids."
)
@click.option(
    "--strata-key", metavar="COLUMN", help="Compare only within each time point or batch."
)
@click.option(
    "--covariate",
    "covariates",
    metavar="COLUMN",
    multiple=True,
    help="A column to allow for. Repeat the option for several. By default, those whose names say "
    "batch, pool, lane, site, chemistry, replicate, sex or age.",
)
@click.option("--no-covariates", is_flag=True, help="Allow for no column.")
@options.layer_option
@click.option("--use-rep", metavar="NAME", help="Use this obsm entry as the embedding.")
@click.option(
    "--mask-obs",
    metavar="COLUMN[=VALUE]",
    help="Use only the cells that are true in this column, or that have this value.",
)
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
@_stating_the_design
@options.executor_options
def command(*, data: str, csv: str | None, no_covariates: bool, **arguments: Any) -> None:
    """Find the cells of case samples that are really affected (HiDDEN).

    DATA is an AnnData zarr store. Each cell gets a score, a probability and a label in obs.

    \b
    cellsieve hidden atlas.zarr --condition status --control healthy \\
        --sample-key donor --groupby cell_type
    """
    from ..files import write_csv
    from ..labeling import hidden
    from ..results import HiddenResult
    from ..store import open_cells
    from .summary_table import clearest_rows, report

    if no_covariates and arguments["covariates"]:
        raise click.UsageError("Pass --covariate or --no-covariates, not both.")
    arguments["covariates"] = None if no_covariates else list(arguments["covariates"]) or "auto"
    cells = open_cells(data)
    arguments["mask_obs"] = options.parse_cells(cells, arguments["mask_obs"])
    summary = hidden(cells, **arguments)
    click.echo(report(summary))
    key, written = arguments["key_added"], arguments["out"] or data
    if (shares := HiddenResult.open(written, key).record.get("abundance")) is not None:
        click.echo(f"\nEach cell type's abundance. Shares sum to one.\n{clearest_rows(shares)}")
    click.echo(f"\nWrote {key}_score, {key}_label and the run's other columns to obs in {written}.")
    if csv is not None:
        write_csv(summary, csv)
        click.echo(f"Wrote the summary to {csv}.")
