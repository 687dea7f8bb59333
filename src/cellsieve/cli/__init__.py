"""The command line. It alone may reach the cluster and the widgets."""

from importlib import import_module
from typing import Any

import click

from .. import __version__
from ..errors import CellsieveError

# Listed here so that `cellsieve --help` imports no scientific library.
_COMMANDS = {
    "demo": "Run both methods on real cells with planted signals.",
    "convert": "Turn .h5ad, Cell Ranger, Seurat or CSV files into one zarr store.",
    "info": "Show what a store holds, and the results in it.",
    "hidden": "Find the cells of case samples that are really affected.",
    "transfer": "Test the states of one study in another.",
    "sift": "Remove a known signal, so that the rest shows.",
    "evaluate": "Say whether a filter removed its signal and kept the biology.",
    "pca": "Find principal components of X, a layer or a filter.",
    "markers": "Find the genes that mark the affected cells.",
    "pathways": "Find the gene sets or ligand-receptor pairs that change.",
    "export": "Write the results as a CSV of cells, everything as .h5ad, or states as .json.",
    "report": "Write the results as one HTML page to send on.",
    "remove": "Remove a result from a store.",
    "app": "Open the workbench in a browser.",
}


class _Commands(click.Group):
    """Loads a command when it is called, and prints our errors as one line."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = import_module(f"{__name__}.{cmd_name}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(_COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (CellsieveError, OSError) as error:
            raise click.ClickException(str(error)) from error


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="cellsieve")
def main() -> None:
    """Find the single-cell signal that a stronger one hides.

    Start with `cellsieve demo`. `cellsieve COMMAND --help` explains a command.
    """
