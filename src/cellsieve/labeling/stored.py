"""Another study's states, matched by name with this one's cell types, levels and genes."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from ..compute import notify
from ..errors import InputError, count, listing
from ..matrix import Rows
from ..results import ONE_GROUP, matching_levels
from ..store import GeneIndex
from .within import Narrow

# A state is tested if the genes that are here hold this share of its squared effects.
_MIN_FOUND = 0.5


class StoredStates:
    """A table of signatures, laid over the `genes` of the data for its `groups`."""

    def __init__(self, signatures: pd.DataFrame, genes: GeneIndex, groups: Iterable[str]) -> None:
        stored, groups = list(signatures["group"].unique()), list(groups)
        # A study of one cell type has no name for it.
        self._groups = {each: matching_levels(each, stored) for each in groups}
        if len(stored) == 1 and ONE_GROUP in (*stored, *groups):
            self._groups = dict.fromkeys(groups, stored)
        if not any(self._groups.values()):
            raise InputError(
                f"The states are those of {listing(stored)}, and the data's cell types are "
                f"{listing(groups)}. Pass a groupby that names them alike."
            )
        names = signatures[["gene_id", "gene"]].drop_duplicates()
        found = (genes.match(own)[0] for own in map(list, names.to_numpy()))
        names["column"] = [columns[0] if len(columns) else -1 for columns in found]
        self._table, self._n_genes = signatures.merge(names), len(genes)
        if not self._effects(self._table, None).size:
            lacking = names["gene"][names["column"] < 0]
            raise InputError(
                f"The data lacks most genes of every state, such as {listing(lacking, 5)}; its own "
                f"look like {genes.names[0]!r}. Give var a column of the same symbols or ids."
            )
        if n_lacking := int((names["column"] < 0).sum()):
            notify(f"The data lacks {n_lacking:,} of the states' {count(len(names), 'gene')}.")

    def effects(self, columns: Rows | None, group: str, level: str) -> Narrow:
        """Give `columns` × states: those of the group, and of the level if any has its name."""
        own = self._table[self._table["group"].isin(self._groups[group])]
        levels = matching_levels(level, own["level"].unique())
        return self._effects(own[own["level"].isin(levels)] if levels else own, columns)

    def _effects(self, table: pd.DataFrame, columns: Rows | None) -> Narrow:
        chosen = slice(None) if columns is None else columns
        found = [np.zeros((self._n_genes, 0), np.float32)[chosen]]
        for _, own in table.groupby(["group", "level", "state"], sort=False):
            here = own[own["column"] >= 0]
            effects = np.bincount(here["column"], here["effect"], self._n_genes)[chosen]
            if effects @ effects > _MIN_FOUND * (own["effect"] ** 2).sum():
                found.append(effects[:, None].astype(np.float32))
        return np.hstack(found)
