"""Checks on what a user, or a kernel from outside, hands to SiFT."""

from dataclasses import is_dataclass, replace
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ..errors import InputError, check_choice, check_positive, count
from ..kernels import Decay, Inputs, Kernel, Metric, States, Weights, describe
from ..matrix import checked_csr
from ..results import Fingerprint, SiftResult, kernel_names
from ..store import Cells, Mask, MatrixRef, gene_mask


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


def check_keep(keep: object, kernel: Kernel) -> None:
    """Refuse to protect the very signal that is to go."""
    if isinstance(keep, str) and kernel_names(describe(kernel)) == [keep]:
        raise InputError(
            f"{keep!r} is the signal to remove, so keeping it would change nothing. Name the "
            "biology to protect, such as the cell type."
        )


def check_destination(cells: Cells, matrix: MatrixRef, key: str, *, lazy: bool, out: Any) -> None:
    """Refuse a result that would replace its own input, or be parted from it."""
    if out is not None:
        if lazy:
            raise InputError(
                "A lazy result is computed from the data, so it must be stored there. Leave out "
                "either out= or lazy=."
            )
        return
    while matrix.key != key:
        earlier = SiftResult.behind(cells, matrix)
        if earlier is None or not earlier.is_lazy:
            return
        matrix = earlier.input
    raise InputError(f"The result would replace its input {key!r}. Pass another key_added.")


def filtered_genes(
    cells: Cells, mask_var: Mask | None, *, layer: str | None, obsm: str | None
) -> NDArray[np.bool_] | None:
    """Return the genes to filter; None if the result has the columns of `var`, or of the `obsm`."""
    if obsm is not None and mask_var is not None:
        raise InputError("mask_var chooses genes, which an obsm does not have. Pass only one.")
    if mask_var is None and cells.is_raw(layer):
        names = cells.genes(layer).names
        return None if list(names) == list(cells.var_names) else np.ones(len(names), bool)
    return gene_mask(cells, mask_var, layer=layer)


def record_inputs(
    cells: Cells,
    matrix: MatrixRef,
    inputs: Inputs,
    masks: dict[str, tuple[Mask | None, NDArray[np.bool_] | None]],
) -> None:
    """Record what the run read, so that a reader can tell whether it has changed.

    `masks` has each option as it was given and as it was resolved.
    """
    for name, (given, mask) in masks.items():
        if isinstance(given, str):
            inputs.obs(given)
        elif mask is not None:
            inputs.record(**{f"{name}_bits": np.packbits(mask)})
    if digests := {name: SiftResult.graph_digest(cells, name) for name in inputs.graphs}:
        inputs.record(obsp_digests=digests)
    used = np.flatnonzero(inputs.source | inputs.target)
    inputs.record(fingerprint=Fingerprint.take(cells, matrix, used, inputs.annotations).record())


def checked_weights(kernel: Kernel, inputs: Inputs) -> Weights:
    """Ask a kernel for its weights. Matrices and states are checked further where they are used."""
    weights = kernel.weights(inputs)
    if isinstance(weights, Decay):
        return _checked_decay(weights, inputs)
    if sparse.issparse(weights):
        return checked_csr(weights, "The kernel")
    if isinstance(weights, States) and sparse.issparse(weights.membership):
        return replace(weights, membership=checked_csr(weights.membership, "The table of states"))
    if not isinstance(weights, States | np.ndarray):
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
