"""`cellsieve transfer`."""

from functools import partial
from typing import Any

import click

from . import options
from .design_flags import design_options, stating_the_design
from .hidden import run_and_report


@click.command("transfer")
@click.argument("states")
@click.argument("data")
@design_options
@options.layer_option
@options.normalize_option
@click.option("--key", metavar="NAME", help="The run to take, if STATES is a store with several.")
@click.option("--csv", metavar="FILE", help="Also save the summary as a table.")
@options.key_added_option("transfer")
@options.out_option
@options.rng_option
@stating_the_design
@options.executor_options
def command(*, states: str, data: str, csv: str | None, **arguments: Any) -> None:
    """Test the states of one study in another.

    STATES is the .json that export wrote, or a store that holds a run. DATA is the new study's
    store, which gets a result like that of hidden.

    \b
    cellsieve export first.zarr states.json
    cellsieve transfer states.json second.zarr --condition status \\
        --control healthy --sample-key donor --groupby cell_type
    """
    from ..labeling import transfer

    run_and_report(partial(transfer, states), data, csv, arguments)
