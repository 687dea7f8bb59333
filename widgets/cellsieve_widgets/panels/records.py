"""Turn the record of a run back into the arguments of its call."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from cellsieve import kernels
from cellsieve.errors import InputError, listing
from cellsieve.labeling import CHOICES
from cellsieve.store import plain

from ..calls import Variable
from ..catalog import Catalog, Cohort

_CELL_MASKS = ("mask_obs", "source", "target")
_DIGEST = "<array of shape"


def arguments_of(record: Mapping[str, Any], catalog: Catalog) -> dict[str, Any]:
    """Return a run's arguments. One that the record cannot hold becomes a `Variable`."""
    return {name: _argument(name, value, catalog) for name, value in record["params"].items()}


def _argument(name: str, value: Any, catalog: Catalog) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if name == "kernel":
        try:
            return kernels.rebuild(value)
        except InputError:
            return Variable(name)
    if name == "classifier" and value not in CHOICES["classifier"]:
        return Variable(name)
    if isinstance(value, str) and value.startswith(_DIGEST):
        return (name in _CELL_MASKS and _cohort_with(value, catalog)) or Variable(name)
    return value


def _cohort_with(digest: str, catalog: Catalog) -> Cohort | None:
    """A record keeps only the digest of a mask, which is enough to recognise a level."""
    column = None
    for _, cohort in catalog.cohort_options():
        if isinstance(cohort, Cohort):
            if column is None or column.name != cohort.column:
                column = catalog.cells.obs(cohort.column)
            if plain(column.isin(cohort.values)) == digest:
                return cohort
    return None


def in_words(arguments: Mapping[str, Any]) -> dict[str, str]:
    """Write arguments briefly, a kernel's fields among them, so that two runs can be compared."""
    words = {}
    for name, value in arguments.items():
        words[name] = _brief(value)
        if name == "kernel" and not isinstance(value, Variable):
            words[name] = type(value).__name__
            words |= in_words(
                {o.name: getattr(value, o.name) for o in kernels.options(type(value))}
            )
    return {name: each for name, each in words.items() if each}


def _brief(value: Any) -> str:
    if isinstance(value, Variable):
        return "given in Python"
    if isinstance(value, Cohort):
        return f"{value.column} is {value.values[0]}"
    if isinstance(value, list | tuple):
        return listing(value, most=4)
    return "" if value is None else str(value)
