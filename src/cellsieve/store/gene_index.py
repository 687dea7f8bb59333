"""The one place where a gene's name, as a user gives it, is matched with the data's."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..errors import InputError, count, near_matches
from ..names import fold

_MAX_GENES_NAMED = 8


class GeneIndex:
    """The genes of a matrix. A name that differs only in letter case or spaces matches."""

    def __init__(self, names: Iterable[str]) -> None:
        #: What the data calls each column.
        self.names = names if isinstance(names, pd.Index) else pd.Index(list(names), dtype=object)

    def __len__(self) -> int:
        return len(self.names)

    def __contains__(self, gene: object) -> bool:
        return fold(gene) in self._by_folded

    @property
    def symbols(self) -> pd.Index:
        """What tables and figures show for each column."""
        return self.names

    def match(self, genes: str | Iterable[str]) -> tuple[NDArray[np.intp], list[str]]:
        """Return the columns of the named genes, in order and each once, and the names not found.

        A name that the data holds twice gives both columns.
        """
        columns, unknown = [], []
        for gene in dict.fromkeys([genes] if isinstance(genes, str) else map(str, genes)):
            found = self._by_folded.get(fold(gene), [])
            found = [each for each in found if each[1] == gene.strip()] or found
            if len(spellings := sorted({name for _, name in found})) > 1:
                raise InputError(
                    f"The gene {gene!r} could be any of {spellings}. Write one exactly."
                )
            columns += [column for column, _ in found]
            if not found:
                unknown.append(gene)
        return np.array(list(dict.fromkeys(columns)), dtype=np.intp), unknown

    def find(self, genes: str | Iterable[str]) -> NDArray[np.intp]:
        """Return the columns that `match` finds, and refuse a list with unknown names."""
        columns, unknown = self.match(genes)
        if unknown:
            raise InputError(_unknown_genes(unknown, list(map(str, self.names))))
        if not len(columns):
            raise InputError("The list of genes is empty. Name at least one.")
        return columns

    def positions(self, recorded: Sequence[str]) -> NDArray[np.intp] | None:
        """Return the column of each name that a run recorded; None if they are all, in order."""
        if np.array_equal(recorded, self.names):
            return None
        # A name may be there twice, and a subset keeps the data's order.
        columns = np.flatnonzero(self.names.isin(recorded))
        if np.array_equal(self.names[columns], recorded):
            return columns
        if not self.names.is_unique or len(columns) != len(recorded):
            raise InputError(
                "The filtered genes can no longer be told by name in the data. Restore its "
                "genes, with var_names_make_unique() if names repeat, and run sift again."
            )
        return np.asarray(self.names.get_indexer(list(recorded)))

    @cached_property
    def _by_folded(self) -> dict[str, list[tuple[int, str]]]:
        found = defaultdict(list)
        for column, name in enumerate(self.names):
            found[fold(name)].append((column, str(name).strip()))
        return dict(found)


def _unknown_genes(unknown: list[str], names: list[str]) -> str:
    described = []
    for gene in unknown[:_MAX_GENES_NAMED]:
        near = " or ".join(map(repr, near_matches(gene, names)))
        described.append(f"{gene!r} (did you mean {near}?)" if near else repr(gene))
    if len(unknown) > _MAX_GENES_NAMED:
        described.append(f"and {len(unknown) - _MAX_GENES_NAMED:,} more")
    return (
        f"The data lacks {count(len(unknown), 'gene')}: {', '.join(described)}. Correct or "
        f"remove them; the data's names look like {names[0]!r}."
    )
