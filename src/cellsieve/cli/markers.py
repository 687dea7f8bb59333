"""`cellsieve markers`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..errors import InputError, count
from .options import executor_options, normalize_option, out_option

if TYPE_CHECKING:
    from ..results import MarkersResult

_SHOWN = {
    "gene": str,
    "effect": "{:+.2f}".format,
    "score": "{:+.1f}".format,
    "p_adjusted": "{:.2g}".format,
    "p_adjusted_original": "{:.2g}".format,
    "only_refined": {True: "yes", False: ""}.get,
}


@click.command()
@click.argument("data")
@click.option("--key", default="hidden", show_default=True, help="The key of the hidden result.")
@click.option(
    "--method",
    type=click.Choice(["controlled", "wilcoxon", "t-test"], case_sensitive=False),
    default="controlled",
    show_default=True,
    help="controlled allows for labels learnt from the same genes, for differences between "
    "samples, for depth and for covariates. wilcoxon and t-test (a union over samples) are the "
    "paper's tests, and allow for none of these.",
)
@click.option(
    "--alpha",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    help="A marker's adjusted p-value is under this.  [default: 0.1 for controlled, else 0.05]",
)
@click.option(
    "--layer", metavar="NAME", help="Test this layer, or X. By default, what hidden read."
)
@click.option("--mask-var", metavar="COLUMN", help="Test only the genes that are True here.")
@click.option(
    "--genes-file", metavar="FILE", help="Test only the genes in this text or .xlsx file."
)
@normalize_option
@click.option("--labels", metavar="STORE", help="The store that `cellsieve hidden --out` wrote.")
@click.option("--key-added", metavar="KEY", help="The name of the result.  [default: KEY_markers]")
@out_option
@click.option(
    "--csv",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    help="Also write the table of all genes to this .csv or .tsv file.",
)
@click.option(
    "--top",
    type=click.IntRange(min=0),
    default=10,
    show_default=True,
    help="How many markers to print for each comparison.",
)
@executor_options
def command(data: str, genes_file: str | None, csv: Path | None, top: int, **options: Any) -> None:
    """Find the genes that mark the affected cells.

    DATA is a zarr store on which `cellsieve hidden` has run. The result is written into it. If
    hidden was given --out, give the same --out here.
    """
    from ..files import read_gene_list, write_csv
    from ..genes import markers
    from ..results import MarkersResult
    from ..store import open_cells

    if genes_file is not None:
        if options["mask_var"] is not None:
            raise InputError("Pass --mask-var or --genes-file, not both.")
        layer = None if options["layer"] == "X" else options["layer"]
        options["mask_var"] = read_gene_list(genes_file, known=open_cells(data).genes(layer))
    if csv is not None and not csv.parent.is_dir():
        raise InputError(f"Cannot write {csv}: the folder {csv.parent} does not exist.")

    table = markers(data, **options)
    store = options["out"] or data
    key = options["key_added"] or MarkersResult.default_key(options["key"])
    _print_markers(MarkersResult.open(store, key), top)
    click.echo(f"Wrote uns[{key!r}] to {store}.")
    if csv is not None:
        write_csv(table, csv)
        click.echo(f"Wrote {count(len(table), 'row')} to {csv}.")


def _print_markers(found: "MarkersResult", top: int) -> None:
    summary = found.summary
    has_several = summary.duplicated(["group", "level"], keep=False)
    for position, row in enumerate(summary.to_dict("records")):
        state = f", state {row['state']}" if has_several[position] else ""
        title = click.style(f"{row['group']}, {row['level']}{state}:", bold=True)
        click.echo(f"{title} {found.describe(position)}")
        if top and row["n_markers"]:
            genes = found.genes_of(position).query("significant")
            best = genes.sort_values("score", key=abs, ascending=False).head(top)
            click.echo(best[list(_SHOWN)].to_string(index=False, formatters=_SHOWN))
            click.echo(f"The effect is a {found.effect_unit}.\n")
