"""The one place where a gene's name, as a user gives it, is matched with the data's."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..compute import notify
from ..errors import InputError, count, listing, near_matches
from ..names import fold
from .var_columns import find_genes, find_symbols, other_names

_MAX_GENES_NAMED = 8
_MAX_LEFT_OUT_NAMED = 50
# An Ensembl id's version, and the id that CELLxGENE appends to a symbol that is there twice.
_SUFFIX = re.compile(r"^(ens[a-z]*g\d+)\.\d+$|^(.+)_ens[a-z]*g[\d.]+$")


class GeneIndex:
    """The genes of a matrix, found by name, or by a symbol or id in the columns `var`.

    A name that differs only in letter case or spaces matches.
    """

    def __init__(self, names: Iterable[str], var: Mapping[str, pd.Series] = {}) -> None:
        self._var = var
        #: What the data calls each column.
        self.names = names if isinstance(names, pd.Index) else pd.Index(list(names), dtype=object)

    def __len__(self) -> int:
        return len(self.names)

    def __contains__(self, gene: object) -> bool:
        return bool(self._candidates(gene))

    @cached_property
    def symbols(self) -> pd.Index:
        """What tables and figures show for each column. Each finds its own column first.

        A gene with no symbol shows its id, and one whose symbol is taken shows both.
        """
        if (found := find_symbols(self.names, self._var)) is None:
            return self.names
        is_taken = pd.Index(found).duplicated()
        shown = [
            str(name) if not symbol else f"{symbol}_{name}" if taken else symbol
            for symbol, name, taken in zip(found, self.names, is_taken, strict=True)
        ]
        return pd.Index(shown, dtype=object)

    @cached_property
    def is_gene(self) -> NDArray[np.bool_]:
        """False for the antibodies, guides and other features that `var` marks."""
        return find_genes(len(self), self._var)

    def match(self, genes: str | Iterable[str]) -> tuple[NDArray[np.intp], list[str]]:
        """Return the columns of the named genes, in order and each once, and the names not found.

        A name that the data holds twice gives both columns.
        """
        columns, unknown = [], []
        for gene in dict.fromkeys([genes] if isinstance(genes, str) else map(str, genes)):
            found = self._candidates(gene)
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
        """Return the columns that `match` finds, and name the rest. Refuse if most are missing."""
        wanted = list(dict.fromkeys([genes] if isinstance(genes, str) else map(str, genes)))
        columns, unknown = self.match(wanted)
        if 2 * len(unknown) > len(wanted):
            raise InputError(_unknown_genes(unknown, list(map(str, self.symbols))))
        if unknown:
            notify(
                f"The data lacks {len(unknown):,} of the {len(wanted):,} genes listed, and the "
                f"rest are used. Left out: {listing(unknown, _MAX_LEFT_OUT_NAMED)}."
            )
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

    def _candidates(self, gene: object) -> list[tuple[int, str]]:
        """The data's own names come first, and cost no look at the others."""
        name = fold(gene)
        if found := self._by_name.get(name):
            return found
        if match := _SUFFIX.match(name):
            name = match[1] or name
        return self._by_name.get(name) or self._by_other_name.get(name, [])

    @cached_property
    def _by_name(self) -> dict[str, list[tuple[int, str]]]:
        found = defaultdict(list)
        for column, name in enumerate(self.names):
            found[fold(name)].append((column, str(name).strip()))
        return dict(found)

    @cached_property
    def _by_other_name(self) -> dict[str, list[tuple[int, str]]]:
        found: dict[str, dict[int, str]] = defaultdict(dict)
        for names in (*other_names(self._var), self.symbols, self.names):
            for column, name in enumerate(map(str, names)):
                found[folded := fold(name)].setdefault(column, name)
                if match := _SUFFIX.match(folded):
                    stem = match[1] or match[2]
                    found[stem].setdefault(column, name[: len(stem)])
        return {name: sorted(columns.items()) for name, columns in found.items() if name}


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
