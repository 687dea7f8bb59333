"""What the columns of `var` say about genes: their symbols, their ids, and which are no genes."""

import re
from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..names import fold

# Column names with only their letters, in lower case. The first that the data has is preferred.
_SYMBOLS = (
    *("featurename", "genesymbols", "genesymbol", "symbol", "symbols", "hgncsymbol", "mgisymbol"),
    *("genename", "genenames", "geneshortname", "externalgenename", "gene", "genes", "name"),
    *("features", "index"),
)
_IDS = (
    *("geneids", "geneid", "ensemblid", "ensemblids", "ensemblgeneid", "ensembl", "featureid"),
    *("accession", "id"),
)
_TYPES = ("featuretypes", "featuretype", "modality", "librarytype", "assay", "type")

# Ensembl, FlyBase, WormBase and TAIR ids, and Entrez ids or row numbers.
_ID = re.compile(r"(ENS[A-Z]*G|FBgn|WBGene|AT[1-5CM]G|)\d+(\.\d+)?(_PAR_Y)?")
_CELL_RANGER_GENES = "gene expression"
# CELLxGENE keeps biotypes under `feature_type`, so not every other type is something else.
_OTHER_TYPES = {
    *("antibody capture", "antigen capture", "crispr guide capture", "multiplexing capture"),
    *("adt", "antibody", "ab", "prot", "protein", "protein expression", "hto", "hashtag", "cmo"),
    *("crispr", "gdo", "grna", "guide", "sgrna", "atac", "peaks"),
}


def describes_genes(column: str) -> bool:
    """Say whether a column of this name may hold symbols, ids or types of feature."""
    return _letters(column) in (*_SYMBOLS, *_IDS, *_TYPES)


def other_names(var: Mapping[str, pd.Series]) -> list[list[str]]:
    """Return each column of symbols or ids as text, with "" where a gene has none."""
    return _texts(var, (*_SYMBOLS, *_IDS))


def find_symbols(names: pd.Index, var: Mapping[str, pd.Series]) -> list[str] | None:
    """Return the genes' symbols, with "" where there is none, if `names` are ids."""
    if not _are_ids(list(map(str, names))):
        return None
    return next((each for each in _texts(var, _SYMBOLS) if any(each) and not _are_ids(each)), None)


def find_genes(n_features: int, var: Mapping[str, pd.Series]) -> NDArray[np.bool_]:
    """Mark the features that are genes. With no gene to set them apart from, all count."""
    for texts in _texts(var, _TYPES):
        kinds = {text: fold(text).replace("_", " ") for text in set(texts)}
        if _CELL_RANGER_GENES in kinds.values():
            is_gene = np.array([kinds[text] in (_CELL_RANGER_GENES, "") for text in texts])
        else:
            is_gene = np.array([kinds[text] not in _OTHER_TYPES for text in texts])
        if is_gene.any() and not is_gene.all():
            return is_gene
    return np.ones(n_features, dtype=bool)


def _letters(column: str) -> str:
    return re.sub("[^a-z]", "", column.casefold())


def _texts(var: Mapping[str, pd.Series], wanted: Iterable[str]) -> list[list[str]]:
    columns = [var[name] for letters in wanted for name in var if _letters(name) == letters]
    return [
        [str(value).strip() for value in column.astype(object).where(column.notna(), "")]
        for column in columns
    ]


def _are_ids(names: list[str]) -> bool:
    # Symbol columns fall back on the id, which in a whole annotation is half the genes.
    named = [name for name in names if name]
    return sum(_ID.fullmatch(name) is not None for name in named) > 0.7 * len(named)
