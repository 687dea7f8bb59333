"""Choose the CPU or a GPU, and move blocks between them."""

from importlib import import_module
from typing import Any

import numpy as np
from scipy import sparse

from ..errors import ResourceError, check_choice
from .executor import Device as Device
from .executor import Executor


def resolve_device(device: str, executor: Executor) -> Device:
    """Turn a method's `device` argument into the device that runs."""
    check_choice("device", device, ("auto", "cpu", "gpu"))
    # "auto" stays on the CPU until the GPU code has been run on a card.
    if device != "gpu":
        return "cpu"
    if not any((executor.on_workers(gpu_works) or {"here": gpu_works()}).values()):
        raise ResourceError(
            'device="gpu" was asked for, but no working GPU was found. Install the gpu extra '
            'on a machine with an NVIDIA card, or pass device="cpu".'
        )
    return "gpu"


def gpu_works() -> bool:
    """Say whether this process can compute on a GPU."""
    try:
        return bool(import_module("cupy").ones(2).sum() == 2)
    except Exception:  # No CuPy, no driver, no card: each fails in its own way.
        return False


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
