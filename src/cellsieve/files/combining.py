"""Several inputs as one dataset, with a column that says which is which."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..compute import notify
from ..errors import InputError, listing
from .contents import Contents, Place, is_by_cell
from .gene_matching import match_genes
from .matrices import Stack, columns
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
            matrices = list(map(columns, matrices, takes_by_slot[place[0]]))
        elif _features(place) in parts[0].others:
            whole.others[_features(place)] = parts[0].others[_features(place)]
        elif place[0] == "obsm":
            notify(f"Stacked {'/'.join(place)}: recompute it if each input had a fit of its own.")
        whole.matrices[place] = Stack(matrices, diagonal=place[0] == "obsp")

    for place in dict.fromkeys(p for part in parts for p in part.others if is_by_cell(p)):
        tables = [part.others.get(place) for part in parts]
        if all(isinstance(table, pd.DataFrame) for table in tables):
            whole.others[place] = stack_tables(tables).set_axis(whole.obs.index)
        else:
            notify(f"Left out {'/'.join(place)}: it is not a table in every input.")
    whole.others["uns", "inputs"] = {
        str(number): _own_notes(name, part, var)
        for number, (name, part) in enumerate(inputs.items())
    }
    return whole


def _check_x(inputs: Mapping[str, Contents]) -> None:
    """Refuse counts beside logs, which would read as a difference between the samples."""
    kinds: dict[bool, list[str]] = {True: [], False: []}
    for name, part in inputs.items():
        if ("X",) not in part.matrices:
            raise InputError(f"There is no X in {name!r}, so it cannot be joined to the others.")
        if (is_counts := part.matrices["X",].layout.is_counts) is not None:
            kinds[is_counts].append(name)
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
    widths = {part.matrices[place].layout.shape[1:] for part in parts}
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
