"""`cellsieve info`."""

from collections.abc import Iterator, Mapping
from typing import Any

import click
import pandas as pd

from ..errors import count, listing
from ..results import HiddenResult
from ..store import Cells, GeneIndex, open_cells, unfinished_keys

_MAX_LEVELS = 6


@click.command("info")
@click.argument("data")
def command(data: str) -> None:
    """Show what the zarr store DATA holds, and the results in it.

    Use it to find the column names and levels that the other commands ask for.
    """
    for line in _describe(open_cells(data)):
        # Names come from the data, and must not be able to steer the terminal.
        click.echo("".join(c if c.isprintable() else repr(c)[1:-1] for c in line))


def _describe(cells: Cells) -> Iterator[str]:
    assert cells.location is not None
    yield f"{cells.location}: {count(cells.n_obs, 'cell')} × {count(cells.n_vars, 'gene')}"
    storage = "none" if not cells.has_x else "sparse" if cells.matrix().is_sparse else "dense"
    yield f"X: {storage}"
    yield from _describe_genes(cells.genes())
    if cells.is_raw("raw"):
        yield f"raw: {count(len(cells.genes('raw')), 'gene')}; read it with --layer raw"
    for slot in ("layers", "obsm", "obsp", "var"):
        if keys := cells.keys(slot):
            yield f"{slot}: {listing(keys, len(keys))}"

    columns = cells.keys("obs")
    yield "obs:" if columns else "obs: no columns"
    width = max(map(len, columns), default=0)
    for name in columns:
        yield f"  {name:<{width}}  {_describe_column(cells.obs(name))}"

    results = cells.results()
    yield "Results:" if results else "Results: none"
    for key, record in results.items():
        yield from _describe_result(cells, key, record)
    if unfinished := unfinished_keys(cells.location):
        yield (
            f"Unfinished: {listing(unfinished)}. Run the same command to resume, or delete the "
            "store's .cellsieve folder to free the space."
        )


def _describe_genes(genes: GeneIndex) -> Iterator[str]:
    yield f"Genes: {listing(genes.names, 4)}"
    if not genes.symbols.equals(genes.names):
        yield f"Symbols: {listing(genes.symbols, 4)}"
    if not genes.is_gene.all():
        yield f"Not genes, and not in a cell's total: {listing(genes.symbols[~genes.is_gene], 4)}"


def _describe_column(values: pd.Series) -> str:
    missing = int(values.isna().sum())
    note = f"; {missing:,} missing" if missing else ""
    if pd.api.types.is_numeric_dtype(values) and values.nunique() > _MAX_LEVELS:
        return f"numbers from {values.min():.3g} to {values.max():.3g}{note}"
    sizes = values.value_counts()
    sizes = sizes[sizes > 0]
    shown = ", ".join(f"{level} ({n:,})" for level, n in sizes.head(_MAX_LEVELS).items())
    rest = ", …" if len(sizes) > _MAX_LEVELS else ""
    return f"{count(len(sizes), 'level')}: {shown}{rest}{note}"


def _describe_result(cells: Cells, key: str, record: Mapping[str, Any]) -> Iterator[str]:
    fields = ", ".join([*record["fields"], f"uns/{key}"])
    yield f"  {key}: {record['method']} by cellsieve {record['cellsieve_version']}, in {fields}"
    if record["method"] == "hidden":
        if stale := HiddenResult(cells, key, dict(record)).staleness:
            yield f"    {stale}"
        for row in record["summary"].itertuples():
            yield f"    {row.group}, {row.level}: {row.verdict}"
