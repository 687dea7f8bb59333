"""Marking antibodies, hashtags and guides in `var["feature_types"]`, as Cell Ranger does."""

import re

import numpy as np
import pandas as pd

from ...compute import notify
from ...errors import count, listing
from ...names import fold

GENES = "Gene Expression"
#: Cell Ranger's types of feature.
TYPES = re.compile(
    r"(gene|protein) +expression|(antibody|antigen|multiplexing|crispr +guide) +capture|peaks",
    re.IGNORECASE,
)
# How BioLegend, BD, CITE-seq-Count, CosMx and Seurat's users name them. No gene is named so.
_BY_NAME = {
    "Antibody Capture": r"(?i:total-?seq)|\|pAbO$|^(ADT|CITE|adt)[_.:-]|[_.:-](ADT|PROT|adt)$",
    "Multiplexing Capture": r"^(HTO|CMO|(?i:hashtag))([_.: -]?\d|[_.: -][A-Z])|[_.:-]HTO$",
    "CRISPR Guide Capture": r"^(sgRNA|gRNA|GDO)[_.:-]|[_.:-](sgRNA|gRNA)[_.-]?\d*$",
    "Negative Control Probe": r"(?i)^(NegPrb|Negative|SystemControl|FalseCode) ?\d+$",
}


def with_feature_types(var: pd.DataFrame, path: str) -> pd.DataFrame:
    """Add `feature_types` where another column, or the features' names, tell them."""
    if "feature_types" in var:
        return var
    for _, column in var.items():
        if column.dtype.kind == "O" and fold(GENES) in map(fold, column.unique()):
            return var.assign(feature_types=column)
    types = np.full(len(var), GENES, dtype=object)
    for kind, pattern in _BY_NAME.items():
        search = re.compile(pattern).search
        types[[search(name) is not None for name in var.index]] = kind
    others = var.index[types != GENES]
    if not 0 < len(others) < len(var):
        return var
    notify(
        f"{path}: going by their names, {count(len(others), 'feature')} are no genes, and are "
        f"marked so in var['feature_types']: {listing(others, 3)}."
    )
    return var.assign(feature_types=pd.Categorical(types))
