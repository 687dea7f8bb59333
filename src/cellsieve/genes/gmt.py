"""Collections of gene sets, from a GMT file or a mapping."""

import os
from collections.abc import Iterable, Mapping
from typing import TypeAlias

from ..compute import notify
from ..errors import InputError, listing
from ..files import is_date, is_number, read_text, split_rows

GeneSets: TypeAlias = str | os.PathLike[str] | Mapping[str, Iterable[str]]

_LAYOUT = "Each line needs a set's name, a description and then its genes, with tabs between."


def read_gmt(path: str | os.PathLike[str]) -> dict[str, list[str]]:
    """Read gene sets from a GMT file, as MSigDB, Enrichr and g:Profiler supply them.

    Parameters
    ----------
    path
        The file, which may be compressed. Each line has a name, a description and the genes.

    Returns
    -------
    dict
        Each set's genes by its name, in the file's order.
    """
    text = read_text(path)
    # A spreadsheet may have saved it with its own separator.
    separator = "\t" if "\t" in text else max(";,", key=text.count)
    sets: dict[str, list[str]] = {}
    for row in split_rows(text.splitlines(), separator):
        name, genes = row.fields[0], [_without_weight(gene) for gene in row.fields[2:] if gene]
        if name.startswith("#") or not (genes or sets):
            continue
        if not name or len(row.filled) < 2:
            raise InputError(f"{path}, line {row.line}, is not a gene set. {_LAYOUT}")
        genes = list(dict.fromkeys(genes))
        if sets.setdefault(name, genes) != genes:
            raise InputError(f"{path}, line {row.line}, is a second set {name!r}. Rename one.")
    if not sets:
        raise InputError(f"{path} holds no gene sets. {_LAYOUT}")
    if dates := sorted(filter(is_date, {gene for genes in sets.values() for gene in genes})):
        notify(
            f"In {path}, a spreadsheet has turned gene names such as SEPT2 into dates, which match "
            f"no gene: {listing(dates, 5)}."
        )
    return sets


def _without_weight(gene: str) -> str:
    """Some of Enrichr's libraries write "STAT1,1.0"."""
    name, comma, weight = gene.partition(",")
    return name if comma and is_number(weight) else gene


def as_gene_sets(gene_sets: GeneSets, option: str) -> dict[str, list[str]]:
    """Take a GMT file or a mapping from name to genes."""
    if isinstance(gene_sets, str | os.PathLike):
        return read_gmt(gene_sets)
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
