"""Choose the CPU or a GPU, and move blocks between them."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

import numpy as np
from scipy import sparse

from ..errors import ResourceError, check_choice
from .executor import Device as Device
from .executor import Executor

# One block computes while another is copied.
_GPU_TURNS = threading.Semaphore(2)


def resolve_device(device: str, executor: Executor) -> Device:
    """Turn a method's `device` argument into the device that runs."""
    check_choice("device", device, ("auto", "cpu", "gpu"))
    # "auto" stays on the CPU until the GPU code has been run on a card.
    if device != "gpu":
        return "cpu"
    problems = executor.on_workers(gpu_problem) or {"here": gpu_problem()}
    if all(problems.values()):
        raise ResourceError(
            f'device="gpu" was asked for, but no working GPU was found '
            f"({'; '.join(sorted(set(problems.values())))}). Install the gpu extra on a machine "
            'with an NVIDIA card, or pass device="cpu".'
        )
    return "gpu"


def gpu_problem() -> str:
    """Say why this process cannot compute on a GPU, in CuPy's words; "" if it can."""
    try:
        return "" if import_module("cupy").ones(2).sum() == 2 else "CuPy computes wrongly"
    except Exception as error:  # No CuPy, no driver, no card: each fails in its own way.
        return f"{type(error).__name__}: {' '.join(str(error).split())}"


def gpu_works() -> bool:
    """Say whether this process can compute on a GPU."""
    return not gpu_problem()


@contextmanager
def device_turn(wanted: Device) -> Iterator[Device]:
    """Yield where a task computes: the GPU if it is wanted and this process has one.

    Any number of threads may read blocks, but only a few have theirs on the card.
    """
    if wanted == "cpu" or not gpu_works():
        yield "cpu"
        return
    with _GPU_TURNS:
        yield "gpu"


def _on_gpu(array: Any) -> bool:
    return type(array).__module__.startswith("cupy")


def array_module(array: Any) -> Any:
    """Return NumPy or CuPy, whichever holds this dense or sparse array."""
    return import_module("cupy") if _on_gpu(array) else np


def to_device(array: Any, device: Device) -> Any:
    """Put a dense or CSR array on the device. Sparse rows travel sparse."""
    if device == "cpu" or _on_gpu(array):
        return array
    if sparse.issparse(array):
        return import_module("cupyx.scipy.sparse").csr_matrix(sparse.csr_matrix(array))
    return import_module("cupy").asarray(array)


def to_host(array: Any) -> Any:
    """Bring a dense or sparse array back to main memory."""
    return array.get() if _on_gpu(array) else array
