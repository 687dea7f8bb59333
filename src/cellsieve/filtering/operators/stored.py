"""An operator as `uns` holds it: nested dicts of its fields, each with the name of its class."""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np
from scipy import sparse

from ...matrix import checked_csr
from .gather import MatrixOperator
from .grid import GridOperator
from .lattice import Lattice
from .levels import BlockDiagonal, Difference
from .line import LineOperator
from .states import StatesOperator
from .tiles import TileOperator

# These names, and the names of the classes' fields, are part of the stored format.
_CLASSES: dict[str, Any] = {
    "states": StatesOperator,
    "matrix": MatrixOperator,
    "tiles": TileOperator,
    "grid": GridOperator,
    "line": LineOperator,
    "lattice": Lattice,
    "block_diagonal": BlockDiagonal,
    "difference": Difference,
}
_NAMES = {cls: name for name, cls in _CLASSES.items()}


def pack(value: Any) -> Any:
    """Return an operator as plain values. Arrays are copied, since they may be the user's own."""
    if is_dataclass(value):
        packed = {field.name: pack(getattr(value, field.name)) for field in fields(value)}
        return {"class": _NAMES[type(value)], **packed}
    if isinstance(value, tuple):
        return {str(number): pack(item) for number, item in enumerate(value)}
    return value.copy() if hasattr(value, "copy") else value


def unpack(value: Any) -> Any:
    """Make again what `pack` was given."""
    if sparse.issparse(value):
        return checked_csr(value, "The kernel of the lazy filter")
    if not isinstance(value, Mapping):
        return value.item() if isinstance(value, np.generic) else value
    if "class" not in value:
        return tuple(unpack(value[str(number)]) for number in range(len(value)))
    given = {name: unpack(item) for name, item in value.items() if name != "class"}
    return _CLASSES[value["class"]](**given)
