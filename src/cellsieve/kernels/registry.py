"""Finding kernels, and writing them to `uns` and back."""

import dataclasses
import logging
from collections.abc import Mapping
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any

import numpy as np
from scipy import sparse

from ..errors import InputError, not_found
from .fields import options
from .forms import Kernel

GROUP = "cellsieve.kernels"
_BUILT_IN = ("mapping", "knn", "distance", "precomputed")

logger = logging.getLogger(__name__)


def available() -> dict[str, type[Kernel]]:
    """Return the installed kernels by name, the built-in ones first.

    They are found through the entry-point group ``cellsieve.kernels``. One that fails to load is
    logged and left out, so that a broken plug-in does not stop the others.
    """
    return dict(_load(tuple(entry_points(group=GROUP))))


@cache
def _load(points: tuple[EntryPoint, ...]) -> dict[str, type[Kernel]]:
    found: dict[str, type[Kernel]] = {}
    for point in points:
        if point.name in _BUILT_IN and point.module != GROUP:
            logger.warning("The kernel %s is ignored: the name is taken.", point.value)
            continue
        try:
            kernel = point.load()
            options(kernel)
        except Exception as error:
            logger.warning("The kernel %r (%s) failed to load: %s", point.name, point.value, error)
        else:
            found[point.name] = kernel
    order = [*_BUILT_IN, *sorted(found)]
    return {name: found[name] for name in order if name in found}


def describe(kernel: Kernel) -> dict[str, Any]:
    """Return a kernel's name and options as plain values that a store can hold."""
    names = {cls: name for name, cls in available().items()}
    values = {option.name: getattr(kernel, option.name) for option in options(type(kernel))}
    arrays = [name for name, value in values.items() if _is_array(value)]
    return {
        "name": names.get(type(kernel), type(kernel).__name__),
        "options": {
            name: _plain(value)
            for name, value in values.items()
            if value is not None and name not in arrays
        },
        **({"not_stored": arrays} if arrays else {}),
    }


def rebuild(description: Mapping[str, Any]) -> Kernel:
    """Make the kernel of an earlier run again.

    Parameters
    ----------
    description
        ``uns[key]`` of that run, or what `describe` returned.
    """
    if "params" in description:
        description = description["params"]["kernel"]
    kernels = available()
    if description["name"] not in kernels:
        raise not_found("installed kernel", description["name"], kernels)
    if "not_stored" in description:
        raise InputError(
            f"This kernel was given an array as {description['not_stored'][0]}, which is not kept "
            "with the result. Put the array in the data (obsp) and give its key instead."
        )
    values = description["options"]
    return kernels[description["name"]](**{name: _restored(values[name]) for name in values})


def _is_array(value: object) -> bool:
    return sparse.issparse(value) or len(getattr(value, "shape", ())) > 0


def _plain(value: Any) -> Any:
    if dataclasses.is_dataclass(value) and isinstance(value, Kernel):
        return describe(value)
    if isinstance(value, tuple | list):
        return [_plain(item) for item in value]
    if isinstance(value, np.generic):
        return value.item()
    return value if isinstance(value, str | int | float) else str(value)


def _restored(value: Any) -> Any:
    if isinstance(value, Mapping):
        return rebuild(value)
    value = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    return tuple(value) if isinstance(value, list) else value
