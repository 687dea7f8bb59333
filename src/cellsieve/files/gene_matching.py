"""Matching the genes of several inputs."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..compute import notify
from ..errors import InputError, count, listing
from .contents import unique_genes
from .values import stack_tables


def match_genes(
    tables: Mapping[str, pd.DataFrame], join: str | None, what: str
) -> tuple[pd.DataFrame, list[NDArray[np.intp]]]:
    """Return the joined genes, and each input's column for each of them (-1 where it has none)."""
    frames = list(tables.values())
    by_id = all("gene_ids" in frame and frame["gene_ids"].is_unique for frame in frames)
    by_id = by_id and not any(_are_row_numbers(frames[0], frame) for frame in frames[1:])
    keys = [pd.Index(np.asarray(frame["gene_ids"] if by_id else frame.index)) for frame in frames]
    if all(key.equals(keys[0]) for key in keys):
        return _agreed(frames, [np.arange(len(keys[0]))] * len(keys))
    for name, key in zip(tables, keys, strict=True):
        if not key.is_unique:
            raise InputError(
                f"The {what} of {name!r} cannot be matched to the other inputs': it repeats "
                f"{listing(key[key.duplicated()].unique(), 3)}. Make its gene names unique."
            )
    listed = keys[0].append(keys[1:])
    every = listed.unique()
    shared = every[listed.value_counts()[every].to_numpy() == len(keys)]
    if not len(shared):
        samples = "; ".join(
            f"{name} has {listing(k[:2])}" for name, k in zip(tables, keys, strict=True)
        )
        raise InputError(f"The inputs have no {what} in common: {samples[:300]}. Name them alike.")
    if len(shared) < len(every):
        if join is None:
            raise InputError(
                f"The inputs have different {what}: {len(shared):,} of {len(every):,} are in all, "
                f'but not {listing(every.difference(shared), 3)}. Pass join="inner" (--join) to '
                'keep the shared ones, or join="outer" if a gene that is not listed had no counts.'
            )
        outcome = "Left out" if join == "inner" else "Filled with zeros"
        notify(f"{outcome} {count(len(every) - len(shared), 'gene')} that not every input has.")
    chosen = shared if join == "inner" else every
    var, takes = _agreed(frames, [key.get_indexer(chosen) for key in keys])
    return unique_genes(var), takes


def _are_row_numbers(first: pd.DataFrame, second: pd.DataFrame) -> bool:
    """Tell numbers that only count each file's lines from Entrez ids, which keep their symbols."""
    ids = [frame["gene_ids"].astype(str) for frame in (first, second)]
    if not all(each.str.isdigit().all() for each in ids):
        return False
    found = pd.Index(ids[1]).get_indexer(ids[0])
    same = first.index[found >= 0].to_numpy(object) == second.index[found[found >= 0]].to_numpy()
    return bool(2 * same.sum() < len(same))


def _agreed(
    frames: Sequence[pd.DataFrame], takes: list[NDArray[np.intp]]
) -> tuple[pd.DataFrame, list[NDArray[np.intp]]]:
    """Describe each gene as its first input does, in the columns on which all inputs agree."""
    common = [name for name in frames[0] if all(name in frame for frame in frames)]
    var, genes = frames[0].iloc[:0][common], np.empty(0, dtype=np.intp)
    for frame, take in zip(frames, takes, strict=True):
        again = take[genes] >= 0
        theirs = frame.iloc[take[genes][again]]
        common = [name for name in common if _equal(var[name][again], theirs[name])]
        new = np.setdiff1d(np.flatnonzero(take >= 0), genes, assume_unique=True)
        if len(new):
            added = frame.iloc[take[new]][common]
            var = stack_tables([var[common], added]) if len(genes) else added
            genes = np.concatenate([genes, new])
    return var[common].iloc[np.argsort(genes)], takes


def _equal(first: pd.Series, second: pd.Series) -> bool:
    return bool(pd.Series(first.to_numpy(object)).equals(pd.Series(second.to_numpy(object))))
