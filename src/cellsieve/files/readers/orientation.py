"""Whether a count table has a gene or a cell on each line. Both are common."""

import re

import pandas as pd

from ...errors import InputError, listing

CELL_NAME = re.compile(r"[ACGT]{8}|^cell[ _.-]?\d", re.IGNORECASE)
GENE_ID = re.compile(r"^(ENS[A-Z]*G\d{6}|FBgn\d|WBGene\d|AT[1-5CM]G\d{5})", re.IGNORECASE)
_GENE = re.compile(
    rf"{GENE_ID.pattern}|^gene[ _.-]?\d"
    r"|^(MT[-.](CO|ND|ATP|CYB)\w*|RP[LS]\d+[A-Z]?|ACTB|GAPDH|MALAT1|B2M|(ZNF|ZFP|SLC|TMEM)\d\w*)$",
    re.IGNORECASE,
)
_GENE_HEADING = re.compile(r"gene|symbol|feature|ensembl", re.IGNORECASE)
_CELL_HEADING = re.compile(r"cell|barcode", re.IGNORECASE)


def genes_are_rows(
    path: str, down: pd.Index, across: pd.Index, corner: str, rows: str | None
) -> bool:
    """Follow `rows`, or else the names on the two axes, or else the corner heading."""
    if rows is not None:
        return rows == "genes"
    by_names = (
        _has_genes(down) or _has_cells(across),
        _has_cells(down) or _has_genes(across),
    )
    by_corner = (bool(_GENE_HEADING.search(corner)), bool(_CELL_HEADING.search(corner)))
    for genes, cells in (by_names, by_corner):
        if genes != cells:
            return genes
    raise InputError(
        f"Cannot tell whether the lines of {path} ({listing(down, 3)}) are genes or cells. "
        'Pass rows="genes" or rows="cells" (--rows).'
    )


def _has_genes(names: pd.Index) -> bool:
    return any(map(_GENE.search, names))


def _has_cells(names: pd.Index) -> bool:
    return sum(bool(CELL_NAME.search(name)) for name in names) > len(names) / 2
