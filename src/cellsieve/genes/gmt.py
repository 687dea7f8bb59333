"""Collections of gene sets, from a file, a table or a mapping."""

import os
from collections.abc import Iterable, Mapping
from typing import TypeAlias

import pandas as pd

from ..errors import InputError, listing
from ..files import read_gene_sets, sets_of_table

GeneSets: TypeAlias = str | os.PathLike[str] | Mapping[str, Iterable[str]] | pd.DataFrame


def read_gmt(path: str | os.PathLike[str]) -> dict[str, list[str]]:
    """Read gene sets, as MSigDB, Enrichr, g:Profiler, msigdbr and decoupler supply them.

    Parameters
    ----------
    path
        A text file, which may be compressed, or a workbook. It has a set on each line (GMT: a
        name, a description and the genes), a set in each column (GMX), or a gene on each line,
        under headings such as `gene_set` and `gene`, or `source` and `target`.

    Returns
    -------
    dict
        Each set's genes by its name, in the file's order. A second set of the same name is
        `"name (2)"`.
    """
    return read_gene_sets(path)


def as_gene_sets(gene_sets: GeneSets, option: str) -> dict[str, list[str]]:
    """Take a file, a table with one gene a row, or a mapping from name to genes."""
    if isinstance(gene_sets, str | os.PathLike):
        return read_gmt(gene_sets)
    if isinstance(gene_sets, pd.DataFrame):
        table = gene_sets.reset_index(drop=not any(gene_sets.index.names), allow_duplicates=True)
        rows = table.astype(object).where(table.notna(), "").map(str).to_numpy().tolist()
        if not (sets := sets_of_table(option, list(map(str, table.columns)), rows)):
            raise InputError(
                f"As a table, {option} needs a row for each gene, and columns such as 'source' and "
                f"'target', or 'gene_set' and 'gene'. It has {listing(table.columns)}."
            )
        return sets
    if not isinstance(gene_sets, Mapping) or not gene_sets:
        raise InputError(
            f"{option} must be the path of a GMT file, or a mapping from names to genes such as "
            "{'interferon': ['ISG15', 'IFIT1']}."
        )
    return {
        str(name): [genes] if isinstance(genes, str) else [str(gene) for gene in genes]
        for name, genes in gene_sets.items()
    }


def check_some_match(sets: Mapping[str, list[str]], n_matches: int, known: Iterable[str]) -> None:
    """Refuse sets that name their genes in another way than the data does."""
    if not n_matches:
        theirs = next((genes[:3] for genes in sets.values() if genes), [])
        raise InputError(
            f"No gene of the sets ({listing(theirs)}, …) is among the data's genes "
            f"({listing(list(known)[:3])}, …). Use sets of the same species and the same kind of "
            "name: symbols, Ensembl ids or Entrez ids."
        )
