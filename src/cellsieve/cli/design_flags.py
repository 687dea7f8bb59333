"""The flags that state a study's design, for `hidden` and `transfer`."""

from functools import wraps
from typing import Any

import click

from . import options

_FLAGS = (
    click.option(
        "--condition",
        metavar="COLUMN",
        required=True,
        help="The column of case and control levels.",
    ),
    click.option(
        "--control",
        metavar="LEVEL",
        multiple=True,
        help="The control level. Repeat the option for several.",
    ),
    click.option(
        "--trend",
        is_flag=True,
        help="In place of --control: test a trend in a number or an ordered column.",
    ),
    click.option(
        "--interaction",
        metavar="COLUMN=LEVEL",
        help="Test what the condition does beyond what it does at this level of another column.",
    ),
    click.option(
        "--sample-key", metavar="COLUMN", help="The column of donors, mice or replicates."
    ),
    click.option(
        "--cells-as-replicates",
        is_flag=True,
        help="In place of --sample-key: a pooled screen, or one sample an arm.",
    ),
    click.option(
        "--groupby", metavar="COLUMN", help="The column of cell types, each fitted apart."
    ),
    click.option(
        "--one-cell-type", is_flag=True, help="In place of --groupby: all cells are one type."
    ),
    click.option(
        "--pair-key", metavar="COLUMN", help="The donor, where paired samples have their own ids."
    ),
    click.option(
        "--strata-key", metavar="COLUMN", help="Compare only within each time point or batch."
    ),
    click.option(
        "--covariate",
        "covariates",
        metavar="COLUMN",
        multiple=True,
        help="A column to allow for. Repeat the option for several. Default: those named for "
        "batch, site, assay, sex, age or the like.",
    ),
    click.option("--no-covariates", is_flag=True, help="Allow for no column."),
    click.option(
        "--mask-obs",
        metavar="COLUMN[=VALUE]",
        help="Use only the cells that are true in this column, or that have this value.",
    ),
)


def design_options(command: options.Command) -> options.Command:
    """Add the flags."""
    for flag in reversed(_FLAGS):
        command = flag(command)
    return command


def stating_the_design(command: options.Command) -> options.Command:
    """Insist on a column or on its flag, before any cluster starts."""

    @wraps(command)
    def checked(
        *,
        cells_as_replicates: bool,
        one_cell_type: bool,
        trend: bool,
        no_covariates: bool,
        **arguments: Any,
    ) -> Any:
        if bool(arguments["control"]) == trend:
            raise click.UsageError("Pass either --control LEVEL or, for a number, --trend.")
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
        if no_covariates and arguments["covariates"]:
            raise click.UsageError("Pass --covariate or --no-covariates, not both.")
        if (text := arguments["interaction"]) is not None:
            column, sign, level = text.partition("=")
            if not sign:
                raise click.UsageError("--interaction takes COLUMN=LEVEL, such as genotype=WT.")
            arguments["interaction"] = column.strip(), level
        arguments["control"] = None if trend else arguments["control"]
        arguments["covariates"] = None if no_covariates else list(arguments["covariates"]) or "auto"
        return command(**arguments)

    return checked
