"""Checks on what a user, or a kernel from outside, hands to SiFT."""

from dataclasses import is_dataclass, replace
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ..errors import InputError, check_choice, check_positive, count
from ..kernels import Decay, Inputs, Kernel, Metric, States, Weights
from ..store import Mask


def check_kernel(kernel: object) -> None:
    """Refuse anything but an instance of a kernel."""
    if isinstance(kernel, type) or not (isinstance(kernel, Kernel) and is_dataclass(kernel)):
        given = (
            f"the class {kernel.__name__}" if isinstance(kernel, type) else type(kernel).__name__
        )
        raise InputError(
            "kernel must be a kernel, such as cellsieve.kernels.Mapping('phase') or, for a "
            f"matrix, Precomputed(matrix), not {given}."
        )


def packed_masks(**masks: tuple[Mask | None, NDArray[np.bool_] | None]) -> dict[str, Any]:
    """Pack the masks that were given as arrays, for `uns`; a column's name says enough."""
    return {
        f"{name}_bits": np.packbits(mask)
        for name, (given, mask) in masks.items()
        if mask is not None and not isinstance(given, str)
    }


def checked_weights(kernel: Kernel, inputs: Inputs) -> Weights:
    """Ask a kernel for its weights. Matrices and states are checked further where they are used."""
    weights = kernel.weights(inputs)
    if isinstance(weights, Decay):
        return _checked_decay(weights, inputs)
    if not (isinstance(weights, States | np.ndarray) or sparse.issparse(weights)):
        raise InputError(
            f"{type(kernel).__name__}.weights must return a matrix, States or Decay, "
            f"not {type(weights).__name__}."
        )
    return weights


def _checked_decay(decay: Decay, inputs: Inputs) -> Decay:
    points = np.asarray(decay.points)
    if points.ndim != 2 or len(points) != inputs.n_cells:
        raise InputError(f"Decay needs {count(inputs.n_cells, 'row')}, not shape {points.shape}.")
    check_positive("length_scale", decay.length_scale)
    check_choice("metric", decay.metric, get_args(Metric))
    inputs.require(np.isfinite(points).all(axis=1), "The kernel's position")
    ignore_self = decay.ignore_self or inputs.has_target
    if ignore_self and inputs.target.sum() == 1 and (inputs.source & inputs.target).any():
        raise InputError(
            "There is one target cell, and it cannot be its own neighbour. Widen target=, or "
            "leave that cell out with source=."
        )
    return replace(decay, points=points, ignore_self=ignore_self)
