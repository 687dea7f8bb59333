"""Annotations in a form that a store can hold, and that every anndata version reads."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd
import zarr

from ..compute import notify
from ..errors import InputError
from ..store import nodes

# Each name becomes a folder.
_NOT_A_FOLDER = re.compile(r"[/\\\0]|^\.*$|^zarr(?=\.json$)|^(?=_index$)")
_LONGEST_NAME = 200


def storable_names(names: Iterable[Any], *, fold_case: bool) -> list[str]:
    """Rename, and say so, what cannot be a folder or would land in another's folder."""
    names = [str(name) for name in names]
    form = str.casefold if fold_case else str
    wanted = [_NOT_A_FOLDER.sub("_", name)[:_LONGEST_NAME] for name in names]
    taken: set[str] = set()
    # Names that are fine as they are choose first.
    for place in sorted(range(len(names)), key=lambda place: wanted[place] != names[place]):
        while form(wanted[place]) in taken:
            wanted[place] += "_"
        taken.add(form(wanted[place]))
        if wanted[place] != names[place]:
            notify(f"A store cannot hold the name {names[place]!r}: it is now {wanted[place]!r}.")
    return wanted


def ignores_case(group: zarr.Group) -> bool:
    """Tell whether `Phase` and `phase` would be one folder, as on most Macs."""
    store = group.store
    return isinstance(store, zarr.storage.LocalStore) and (store.root / "ZARR.JSON").exists()


def write_element(parent: zarr.Group, name: str, value: Any) -> None:
    """Write a table, a mapping or any other value that is in memory."""
    try:
        nodes.write_element(parent, name, _storable(value, ignores_case(parent)))
    except OSError:
        raise
    except Exception as error:
        raise InputError(
            f"{f'{parent.path}/{name}'.lstrip('/')} cannot be written to a store ({error}). "
            "Remove it, or give it a single type, and convert again."
        ) from error


def _storable(value: Any, fold_case: bool) -> Any:
    if isinstance(value, Mapping):
        names = storable_names(value, fold_case=fold_case)
        return {k: _storable(v, fold_case) for k, v in zip(names, value.values(), strict=True)}
    if not isinstance(value, pd.DataFrame):
        return value
    table = value.set_axis(storable_names(value.columns, fold_case=fold_case), axis=1)
    # An index shares its folder with a column of its name, which is safe only if they agree.
    name = table.index.name
    clashes = name in table and table[name].tolist() != table.index.tolist()
    if clashes or _NOT_A_FOLDER.search(str(name)):
        table = table.rename_axis(None)
    for name, column in table.items():
        if column.dtype.kind == "O" and column.isna().any():
            table[name] = column.astype("category")
    return table
