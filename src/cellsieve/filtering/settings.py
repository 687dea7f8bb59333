"""Checks on what a user, or a kernel from outside, hands to SiFT."""

from collections.abc import Mapping
from dataclasses import is_dataclass, replace
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from cellsieve.errors import InputError, check_choice, count
from cellsieve.kernels import Decay, Inputs, Kernel, States, Weights
from cellsieve.kernels.fields import check_positive
from cellsieve.kernels.forms import Metric
from cellsieve.store import Cells, Mask, cell_mask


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


def seeded(rng: Any) -> np.random.Generator:
    """Turn the `rng` argument into a generator."""
    try:
        return np.random.default_rng(rng)
    except (TypeError, ValueError) as error:
        raise InputError(f"rng must be a whole number of at least 0, not {rng!r}.") from error


def packed_masks(**masks: tuple[Mask | None, NDArray[np.bool_] | None]) -> dict[str, Any]:
    """Pack the masks that were given as arrays, for `uns`; a column's name says enough."""
    return {
        f"{name}_bits": np.packbits(mask)
        for name, (given, mask) in masks.items()
        if mask is not None and not isinstance(given, str)
    }


def stored_mask(cells: Cells, record: Mapping[str, Any], name: str) -> NDArray[np.bool_] | None:
    """Return the "source" or "target" of the run that `record` describes."""
    if f"{name}_bits" not in record:
        return cell_mask(cells, record["params"][name], name)
    if record["n_cells"] != cells.n_obs:
        raise InputError(
            f"Cells were added or removed since this run, so its {name} is no longer known. Run "
            f"sift again, with {name}= as the name of an obs column if cells will change."
        )
    return np.unpackbits(record[f"{name}_bits"], count=cells.n_obs).astype(bool)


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
