"""Several inputs as one dataset, with a column that says which is which."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..compute import notify
from ..errors import InputError, listing
from .contents import Contents, Place, is_by_cell
from .extracts import Extract, alike
from .gene_matching import match_genes
from .values import stack_tables

#: Names each cell's input where the inputs have a sample column of their own.
INPUT_COLUMN = "input"


def combine(inputs: Mapping[str, Contents], sample_key: str, join: str | None) -> Contents:
    """Stack the cells of named inputs, matching their genes."""
    parts = list(inputs.values())
    _check_x(inputs)
    var, takes = match_genes({name: part.var for name, part in inputs.items()}, join, "genes")
    whole = Contents(_stack_obs(inputs, sample_key), var)
    takes_by_slot = {"X": takes, "layers": takes}
    if all(("raw", "X") in part.matrices for part in parts):
        raw_genes = {name: part.others["raw", "var"] for name, part in inputs.items()}
        whole.others["raw", "var"], takes_by_slot["raw"] = match_genes(
            raw_genes, join, "genes in raw"
        )

    for place in dict.fromkeys(place for part in parts for place in part.matrices):
        if not _can_stack(parts, place):
            notify(f"Left out {'/'.join(place)}: not every input has it, with the same columns.")
            continue
        matrices = [part.matrices[place] for part in parts]
        if place[0] in takes_by_slot:
            matrices = list(map(_with_columns, matrices, takes_by_slot[place[0]]))
        elif place[0] == "obsp":
            matrices = _on_the_diagonal(matrices, [len(part.obs) for part in parts])
        elif _features(place) in parts[0].others:
            whole.others[_features(place)] = parts[0].others[_features(place)]
        elif place != ("obsm", "spatial"):
            notify(f"Stacked {'/'.join(place)}: recompute it if each input had a fit of its own.")
        whole.matrices[place] = alike([piece for pieces in matrices for piece in pieces])

    for place in dict.fromkeys(p for part in parts for p in part.others if is_by_cell(p)):
        tables: list[Any] = [part.others.get(place) for part in parts]
        if all(isinstance(table, pd.DataFrame) for table in tables):
            whole.others[place] = stack_tables(tables).set_axis(whole.obs.index)
        elif len({np.shape(table)[1:] for table in tables}) == 1 and all(
            isinstance(table, np.ndarray) for table in tables
        ):
            whole.others[place] = np.concatenate(tables)
        else:
            notify(f"Left out {'/'.join(place)}: it is not a table in every input.")
    whole.others["uns", "inputs"] = {
        str(number): _own_notes(name, part, var)
        for number, (name, part) in enumerate(inputs.items())
    }
    return whole


def _with_columns(pieces: list[Extract], take: NDArray[np.intp]) -> list[Extract]:
    return [piece.select(columns=take) for piece in pieces]


def _on_the_diagonal(graphs: list[list[Extract]], sizes: list[int]) -> list[list[Extract]]:
    """Give each input's graph the columns of its own cells."""
    placed = []
    for pieces, size, stop in zip(graphs, sizes, np.cumsum(sizes), strict=True):
        take = np.full(sum(sizes), -1, dtype=np.int32)
        take[stop - size : stop] = np.arange(size)
        placed.append([replace(piece, as_sparse=True).select(columns=take) for piece in pieces])
    return placed


def _check_x(inputs: Mapping[str, Contents]) -> None:
    """Refuse counts beside logs, which would read as a difference between the samples."""
    kinds: dict[bool, list[str]] = {True: [], False: []}
    for name, part in inputs.items():
        if ("X",) not in part.matrices:
            raise InputError(f"There is no X in {name!r}, so it cannot be joined to the others.")
        values = part.matrices["X",][0].first_values()
        if values.highest or values.lowest:
            kinds[values.are_counts()].append(name)
    if all(kinds.values()):
        raise InputError(
            f"X holds counts in {listing(kinds[True], 3)} but other values in "
            f"{listing(kinds[False], 3)}. Give every input as counts, or normalise all alike."
        )


def _stack_obs(inputs: Mapping[str, Contents], sample_key: str) -> pd.DataFrame:
    has_own = any(sample_key in part.obs for part in inputs.values())
    obs = stack_tables(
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


def _features(place: Place) -> Place:
    """Return where the columns of an assay in `obsm`, such as antibodies, are described."""
    return "uns", f"{place[-1]}_features"


def _can_stack(parts: Sequence[Contents], place: Place) -> bool:
    if not all(place in part.matrices for part in parts):
        return False
    widths = {part.matrices[place][0].shape[1] for part in parts}
    tables = [part.others.get(_features(place)) for part in parts]
    names = {tuple(table.index) if isinstance(table, pd.DataFrame) else () for table in tables}
    return place[0] != "obsm" or len(widths) == len(names) == 1


def _own_notes(name: str, part: Contents, var: pd.DataFrame) -> dict[str, Any]:
    """Collect what describes one input alone, such as its `uns` and its own gene statistics."""
    notes: dict[str, Any] = {"name": name}
    for (slot, key), value in part.others.items():
        if not is_by_cell((slot, key)):
            notes.setdefault(slot, {})[key] = value
    if notes.keys() & {"varm", "varp"} or len(part.var.columns.difference(var.columns)):
        notes["var"] = part.var
    return notes
