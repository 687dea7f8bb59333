"""The one decorator of compiled loops."""

import hashlib
import inspect
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from numbers import Number
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar, overload

import numba
import numpy as np
from numba.core import caching

Function = TypeVar("Function", bound=Callable[..., Any])
# numba's own annotations are too few for strict checking.
_FunctionCache: Any = caching.FunctionCache


@overload
def compiled(function: Function, /) -> Function: ...
@overload
def compiled(**options: Any) -> Callable[[Function], Function]: ...
def compiled(function: Any = None, /, **options: Any) -> Any:
    """Compile with `numba.njit(nogil=True, **options)`, and cache where a folder can be written."""
    if function is None:
        return partial(compiled, **options)
    dispatcher = numba.njit(nogil=True, **options)(function)
    with suppress(RuntimeError):  # No folder can be written.
        dispatcher._cache = _Cache(function)
    return dispatcher


class _Cache(_FunctionCache):  # type: ignore[misc]
    """numba looks only at a function's own file, though it compiles in what that imports."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._digest = _digest(sys.modules[function.__module__])

    def _index_key(self, *arguments: Any) -> Any:
        return super()._index_key(*arguments), self._digest

    def save_overload(self, *arguments: Any) -> None:
        with suppress(OSError):  # The disk is full.
            super().save_overload(*arguments)


def _digest(start: ModuleType) -> str:
    """Digest the source and constants of a module, and of those of its package that it uses."""
    package, modules, digest = start.__name__.partition(".")[0], [start], hashlib.sha256()
    for module in modules:
        digest.update(Path(inspect.getfile(module)).read_bytes())
        for value in list(vars(module).values()):
            if isinstance(value, Number | np.ndarray):
                digest.update(np.asarray(value).tobytes())
            elif isinstance(value, tuple):
                digest.update(repr(value).encode())
            elif isinstance(value, ModuleType) or hasattr(value, "py_func"):
                used = inspect.getmodule(getattr(value, "py_func", value))
                if used and used.__name__.partition(".")[0] == package and used not in modules:
                    modules.append(used)
    return digest.hexdigest()
