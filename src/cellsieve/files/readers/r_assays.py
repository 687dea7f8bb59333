"""Where the further assays of an R object go: other counts of the genes, or other features."""

import pandas as pd
from scipy import sparse

from ...compute import notify
from ..contents import Contents
from ..extracts import Extract
from .cellranger import add_assay

# Antibodies may have their genes' names, but no panel has this many.
_LARGEST_PANEL = 500


def are_genes(features: pd.Index, genes: pd.Index) -> bool:
    """Say whether an assay counts the same genes again, as `decontX` or `spliced` does."""
    return bool(genes.isin(features).sum() > min(len(genes) / 2, _LARGEST_PANEL))


def add_further_assay(
    contents: Contents,
    path: str,
    name: str,
    matrix: sparse.csr_array,
    features: pd.DataFrame,
    genes: pd.Index,
) -> bool:
    """Keep an assay beside an `X` of `genes`, as a layer or in `obsm`, and say whether it fits."""
    names = features.index
    if not are_genes(names, genes):
        add_assay(contents, path, name, Extract.of(matrix), features)
        return True
    if not names.equals(genes):
        if not (names.is_unique and genes.isin(names).all()):
            return False
        matrix = matrix[:, names.get_indexer(genes)]
    if ("layers", name) in contents.matrices:
        return False
    notify(f"{path}: {name!r} counts the same genes, and went to layers[{name!r}].")
    contents.add(("layers", name), matrix)
    return True
