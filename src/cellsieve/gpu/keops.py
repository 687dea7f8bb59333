"""Reductions by PyKeOps, which never stores a tile: good for narrow outputs, bad for wide ones.

They are in single precision, so the caller centres the points and keeps far ones out.
"""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..compute import Executor, gpu_works

_BACKEND = "GPU"
# Below this many pairs of cells, KeOps would compile for longer than the job takes.
_MIN_PAIRS = 1e10
# Positions travel as floats, which hold whole numbers up to here.
_MAX_TARGETS = 2**24
# A reduction keeps its arguments' pointers on itself, so calls from two threads get mixed up.
_THREAD = ThreadPoolExecutor(1, "cellsieve-keops")


def serves(n_queries: int, n_targets: int, executor: Executor) -> bool:
    """Say whether to use KeOps: for a large job, if it works wherever there is a GPU."""
    if n_queries * n_targets < _MIN_PAIRS or n_targets > _MAX_TARGETS:
        return False
    return all((executor.on_workers(_works_if_gpu) or {"here": _works_if_gpu()}).values())


def _works_if_gpu() -> bool:
    return not gpu_works() or works()


@cache
def works() -> bool:
    """Try a small search. KeOps needs a compiler and a CUDA toolkit, and fails in many ways."""
    try:
        return bool(nearest(np.zeros((1, 3)), np.arange(4.0, -11, -1).reshape(5, 3), 4).max() == 3)
    except Exception:
        return False


def nearest(queries: NDArray[Any], targets: NDArray[Any], k: int) -> Any:
    """Return the positions of each query's `k` nearest targets."""
    sides = (("x", "i", queries.shape[1]), ("y", "j", queries.shape[1]))
    found = _reduce("SqDist(x, y)", sides, (queries, targets), reduction_op="ArgKMin", opt_arg=k)
    return found.astype(np.intp)


def weighted_means(
    points: NDArray[Any],
    own: NDArray[Any],
    targets: NDArray[Any],
    values: NDArray[Any],
    *,
    manhattan: bool,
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
    # The softmax subtracts a running maximum, so small weights do not underflow.
    formula = f"-({distance}) - {is_own} * IntCst(1000000)"
    arrays = (points, own[:, None], targets, np.arange(len(targets))[:, None], values)
    return _reduce(formula, sides, arrays, reduction_op="SumSoftMaxWeight", formula2="v")


def _reduce(formula: str, sides: tuple[Any, ...], arrays: tuple[Any, ...], **options: Any) -> Any:
    def call() -> Any:
        singles = (np.ascontiguousarray(array, np.float32) for array in arrays)
        return _compiled(formula, sides, _BACKEND, **options)(*singles, backend=_BACKEND)

    return _THREAD.submit(call).result()


@cache
def _compiled(
    formula: str, sides: tuple[tuple[str, str, int], ...], backend: str, **options: Any
) -> Any:
    """Compile under a lock: processes that fill a cold KeOps cache together spoil it."""
    lock = Path.home() / ".cache" / "cellsieve" / "keops.lock"
    lock.parent.mkdir(parents=True, exist_ok=True)
    os.environ.setdefault("PYKEOPS_VERBOSE", "0")
    with import_module("filelock").FileLock(lock):
        aliases = [f"{name} = V{axis}({width})" for name, axis, width in sides]
        reduce = import_module("pykeops.numpy").Genred(formula, aliases, axis=1, **options)
        n_rows = options.get("opt_arg", 1) + 1
        reduce(*(np.zeros((n_rows, width), np.float32) for _, _, width in sides), backend=backend)
    return reduce
