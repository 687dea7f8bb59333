"""Reductions by PyKeOps, which never stores a tile: good for narrow outputs, bad for wide ones."""

import os
import threading
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Backend = Literal["CPU", "GPU"]

# A reduction keeps its arguments' pointers on itself, so two threads would mix theirs up.
_REDUCING = threading.Lock()


def installed() -> bool:
    return find_spec("pykeops") is not None


def nearest(queries: NDArray[Any], targets: NDArray[Any], k: int, backend: Backend) -> Any:
    """Return the positions of each query's `k` nearest targets, exactly."""
    sides = (("x", "i", queries.shape[1]), ("y", "j", queries.shape[1]))
    reduce = _compiled("SqDist(x, y)", sides, backend, reduction_op="ArgKMin", opt_arg=k)
    with _REDUCING:
        return reduce(*map(_double, (queries, targets)), backend=backend).astype(np.intp)


def weighted_means(
    points: NDArray[Any],
    own: NDArray[Any],
    targets: NDArray[Any],
    values: NDArray[Any],
    *,
    manhattan: bool,
    backend: Backend,
) -> Any:
    """Average `values` for each point, leaving out its `own` target. Units are length scales."""
    distance = "Sum(Abs(x - y))" if manhattan else "SqDist(x, y) / IntCst(2)"
    is_own = "Step(IntInv(2) - Abs(own - position))"
    sides = (
        ("x", "i", points.shape[1]),
        ("own", "i", 1),
        ("y", "j", points.shape[1]),
        ("position", "j", 1),
        ("v", "j", values.shape[1]),
    )
    # The softmax subtracts a running maximum, so far cells do not underflow.
    formula = f"-({distance}) - {is_own} * Exp(IntCst(600))"
    reduce = _compiled(formula, sides, backend, reduction_op="SumSoftMaxWeight", formula2="v")
    arrays = (points, own[:, None], targets, np.arange(len(targets))[:, None], values)
    with _REDUCING:
        return reduce(*map(_double, arrays), backend=backend).astype(np.float32)


def _double(array: NDArray[Any]) -> NDArray[np.float64]:
    return np.ascontiguousarray(array, np.float64)


@cache
def _compiled(
    formula: str, sides: tuple[tuple[str, str, int], ...], backend: Backend, **options: Any
) -> Any:
    """Compile under a lock: processes that fill a cold KeOps cache together spoil it."""
    lock = Path.home() / ".cache" / "cellsieve" / "keops.lock"
    lock.parent.mkdir(parents=True, exist_ok=True)
    os.environ.setdefault("PYKEOPS_VERBOSE", "0")
    with import_module("filelock").FileLock(lock):
        aliases = [f"{name} = V{axis}({width})" for name, axis, width in sides]
        reduce = import_module("pykeops.numpy").Genred(formula, aliases, axis=1, **options)
        n_rows = options.get("opt_arg", 1) + 1
        reduce(*(np.zeros((n_rows, width)) for _, _, width in sides), backend=backend)
    return reduce
