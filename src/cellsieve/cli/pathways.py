"""`cellsieve pathways`."""

from pathlib import Path
from typing import Any

import click

from ..errors import InputError, count
from .options import executor_options, layer_option, normalize_option

_SETS = ["group", "level", "gene_set", "score", "p_adjusted", "leading_genes"]
_PAIRS = ["group", "level", "direction", "partner", "ligand", "receptor", "effect", "p_adjusted"]


@click.command("pathways")
@click.argument("data")
@click.option("--gene-sets", metavar="FILE", help="A GMT file, or a table with one gene a line.")
@click.option("--pairs", metavar="FILE", help="A table with the columns ligand and receptor.")
@click.option("--key", default="hidden", show_default=True, help="The key of the hidden result.")
@click.option("--min-genes", default=5, show_default=True, help="The smallest set to test.")
@click.option(
    "--min-share",
    default=0.1,
    show_default=True,
    help="The share of cells in which a ligand or receptor must be detected.",
)
@layer_option
@normalize_option
@click.option("--labels", metavar="STORE", help="The store that `cellsieve hidden --out` wrote.")
@click.option(
    "--csv",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    help="Write the whole table to this .csv or .tsv file.",
)
@executor_options
def command(
    *, gene_sets: str | None, pairs: str | None, min_share: float, csv: Path | None, **options: Any
) -> None:
    """Find the gene sets, or the ligand-receptor pairs, that the condition changes.

    DATA is a zarr store on which `cellsieve hidden` has run. It is only read.

    \b
    cellsieve pathways study.zarr --gene-sets hallmark.gmt --csv pathways.csv
    cellsieve pathways study.zarr --pairs consensus.csv --csv pairs.csv
    """
    from ..files import write_csv
    from ..genes import ligand_receptor, pathways
    from ..results import ALPHA
    from .summary_table import clearest_rows

    if csv is not None and not csv.parent.is_dir():
        raise InputError(f"Cannot write {csv}: the folder {csv.parent} does not exist.")
    if gene_sets is not None and pairs is None:
        table, columns = pathways(gene_sets=gene_sets, **options), _SETS
    elif pairs is None or gene_sets is not None:
        raise click.UsageError("Pass either --gene-sets FILE or --pairs FILE.")
    elif options["layer"] or options["normalize"] != "auto":
        raise click.UsageError(
            "--pairs reads the markers. Give --layer or --normalize to `cellsieve markers` first."
        )
    else:
        given = {name: options[name] for name in ("data", "key", "labels", "executor")}
        table, columns = ligand_receptor(pairs=pairs, min_share=min_share, **given), _PAIRS
    found = table[table["p_adjusted"] <= ALPHA]
    click.echo(f"Adjusted p is at most {ALPHA} in {len(found):,} of {count(len(table), 'row')}.")
    if len(found):
        click.echo(clearest_rows(found[columns]))
    if csv is not None:
        write_csv(table, csv)
        click.echo(f"Wrote {count(len(table), 'row')} to {csv}.")
