"""Several inputs as one dataset, with a column that says which is which."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cellsieve.compute import notify
from cellsieve.errors import InputError, count, listing

from .contents import Contents, is_by_cell, unique_genes
from .matrices import Stack, columns

#: Names each cell's input where the inputs have a sample column of their own.
INPUT_COLUMN = "input"


def combine(inputs: Mapping[str, Contents], sample_key: str, join: str | None) -> Contents:
    """Stack the cells of named inputs, matching their genes."""
    parts = list(inputs.values())
    _refuse_mixed_scales(inputs)
    var, takes = _align({name: part.var for name, part in inputs.items()}, join, "genes")
    whole = Contents(_stack_obs(inputs, sample_key), var)
    takes_by_slot = {"X": takes, "layers": takes}
    if all(("raw", "X") in part.matrices for part in parts):
        tables = {name: part.others["raw", "var"] for name, part in inputs.items()}
        whole.others["raw", "var"], takes_by_slot["raw"] = _align(tables, join, "genes in raw")

    for place in dict.fromkeys(place for part in parts for place in part.matrices):
        matrices = [part.matrices[place] for part in parts if place in part.matrices]
        if place == ("X",) and len(matrices) < len(parts):
            lacking = [name for name, part in inputs.items() if place not in part.matrices]
            raise InputError(
                f"There is no X in {listing(lacking)}, so the inputs cannot be joined."
            )
        widths = {matrix.layout.shape[1:] for matrix in matrices}
        if len(matrices) < len(parts) or (place[0] == "obsm" and len(widths) > 1):
            notify(f"Left out {'/'.join(place)}: not every input has it, with the same columns.")
            continue
        if place[0] in takes_by_slot:
            matrices = list(map(columns, matrices, takes_by_slot[place[0]]))
        if place[0] == "obsm" and not _same_features(parts, place[1]):
            notify(f"Left out {'/'.join(place)}: the inputs list different features for it.")
            continue
        whole.matrices[place] = Stack(matrices, diagonal=place[0] == "obsp")
        if (features := ("uns", f"{place[-1]}_features")) in parts[0].others:
            whole.others[features] = parts[0].others[features]

    for place in dict.fromkeys(p for part in parts for p in part.others if is_by_cell(p)):
        tables = [part.others.get(place) for part in parts]
        if all(isinstance(table, pd.DataFrame) for table in tables):
            whole.others[place] = _stack_tables(tables).set_axis(whole.obs.index)
        else:
            notify(f"Left out {'/'.join(place)}: it is not a table in every input.")
    whole.others["uns", "inputs"] = {
        str(number): _own_notes(name, part, var)
        for number, (name, part) in enumerate(inputs.items())
    }
    return whole


def _refuse_mixed_scales(inputs: Mapping[str, Contents]) -> None:
    """Counts beside logs would read as a difference between the samples."""
    kinds: dict[bool, list[str]] = {True: [], False: []}
    for name, part in inputs.items():
        if (matrix := part.matrices.get(("X",))) and matrix.layout.is_counts is not None:
            kinds[matrix.layout.is_counts].append(name)
    if all(kinds.values()):
        raise InputError(
            f"X holds counts in {listing(kinds[True], 3)} but other values in "
            f"{listing(kinds[False], 3)}. Give every input as counts, or normalise all alike."
        )


def _align(
    tables: Mapping[str, pd.DataFrame], join: str | None, what: str
) -> tuple[pd.DataFrame, list[NDArray[np.intp]]]:
    """Return the joined genes, and each input's column for each of them (-1 where it has none)."""
    frames = list(tables.values())
    by_id = all("gene_ids" in frame and frame["gene_ids"].is_unique for frame in frames)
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
            var = _stack_tables([var[common], added]) if len(genes) else added
            genes = np.concatenate([genes, new])
    return var[common].iloc[np.argsort(genes)], takes


def _equal(first: pd.Series, second: pd.Series) -> bool:
    return bool(pd.Series(first.to_numpy(object)).equals(pd.Series(second.to_numpy(object))))


def _stack_obs(inputs: Mapping[str, Contents], sample_key: str) -> pd.DataFrame:
    has_own = any(sample_key in part.obs for part in inputs.values())
    obs = _stack_tables(
        [
            part.obs if sample_key in part.obs else part.obs.assign(**{sample_key: name})
            for name, part in inputs.items()
        ]
        if has_own
        else [part.obs for part in inputs.values()]
    )
    sizes = [len(part.obs) for part in inputs.values()]
    origin = pd.Categorical.from_codes(np.repeat(np.arange(len(sizes)), sizes), list(inputs))
    column = sample_key
    if has_own:
        column = INPUT_COLUMN
        while column in obs:
            column += "_"
        notify(f"Kept the inputs' own column {sample_key!r}; their names are in {column!r}.")
    obs[column] = origin
    if not obs.index.is_unique:
        obs.index = pd.Index(np.asarray(origin, dtype=object) + "_" + obs.index.to_numpy(object))
    return obs


def _stack_tables(tables: Sequence[Any]) -> pd.DataFrame:
    """Stack tables, keeping every column and as much of its type as the inputs share."""
    stacked = {}
    for name in dict.fromkeys(name for table in tables for name in table):
        present = [table[name] for table in tables if name in table]
        kinds = {column.dtype.kind for column in present}
        if len({column.dtype for column in present}) == 1 and kinds != {"O"}:
            kind = {"b": "boolean", "i": "Int64", "u": "UInt64"}.get(present[0].dtype.kind)
            dtype = kind if kind and len(present) < len(tables) else present[0].dtype
        elif all(column.dtype == present[0].dtype == "category" for column in present):
            dtype = present[0].dtype
        else:
            dtype = float if kinds <= set("iuf") else None
        pieces = [
            table[name] if name in table else pd.Series(np.nan, index=table.index, dtype=object)
            for table in tables
        ]
        if dtype is None:
            texts = [piece.astype(object).map(str, na_action="ignore") for piece in pieces]
            stacked[name] = pd.Categorical(np.concatenate(texts))
        else:
            stacked[name] = pd.concat([piece.astype(dtype) for piece in pieces]).array
    return pd.DataFrame(stacked, index=tables[0].index.append([t.index for t in tables[1:]]))


def _same_features(parts: Sequence[Contents], key: str) -> bool:
    tables = [part.others.get(("uns", f"{key}_features")) for part in parts]
    names = [table.index.tolist() if isinstance(table, pd.DataFrame) else [] for table in tables]
    return all(each == names[0] for each in names)


def _own_notes(name: str, part: Contents, var: pd.DataFrame) -> dict[str, Any]:
    """Collect what describes one input alone, such as its `uns` and its own gene statistics."""
    notes: dict[str, Any] = {"name": name}
    for (slot, key), value in part.others.items():
        if not is_by_cell((slot, key)):
            notes.setdefault(slot, {})[key] = value
    if notes.keys() & {"varm", "varp"} or len(part.var.columns.difference(var.columns)):
        notes["var"] = part.var
    return notes
