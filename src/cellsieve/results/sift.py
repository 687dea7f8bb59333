"""A finished run of `sift`."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import InputError
from ..store import MatrixRef, cell_mask
from .base import Result

_BUILT_IN = ("mapping", "knn", "distance", "precomputed")


class SiftResult(Result):
    """Where a filter found its input and put its output, and which cells and kernel it used."""

    method = "sift"

    @property
    def kernel(self) -> Mapping[str, Any]:
        """The kernel's description, from which `kernels.rebuild` makes it."""
        description: Mapping[str, Any] = self.params["kernel"]
        return description

    @property
    def length_scale(self) -> float | None:
        """The length scale of a `Distance`, given or chosen."""
        return self._number("length_scale")

    @property
    def neighbor_recall(self) -> float | None:
        """The share of true neighbours found, if the search was approximate."""
        return self._number("neighbor_recall")

    @property
    def checked_error(self) -> float | None:
        """The largest error on the checked cells, if a grid was used."""
        return self._number("checked_error")

    @property
    def reads_genes(self) -> bool:
        """Whether the kernel's weights may depend on the input's values."""
        return any(
            each["name"] not in _BUILT_IN or "genes" in each["options"]
            for each in nested_kernels(self.kernel)
        )

    @property
    def genes(self) -> tuple[str, ...] | None:
        """The genes that were filtered, if only some were."""
        return tuple(map(str, self.record["genes"])) if "genes" in self.record else None

    @property
    def input(self) -> MatrixRef:
        return replace(super().input, genes=self.genes)

    @property
    def output(self) -> MatrixRef:
        """The filtered values, in `holder`."""
        if f"obsm/{self.key}" in self.fields:
            return MatrixRef("obsm", self.key, self.genes, normalize=False)
        return MatrixRef.of(None if "X" in self.fields else self.key, normalize=False)

    @property
    def holds_input(self) -> bool:
        """Whether `holder` has the input too, which a store made by `out=` has not."""
        return self.input.is_in(self.holder) and self.input.field != self.output.field

    @property
    def cells_have_moved(self) -> bool:
        """Whether cells have been added, removed or reordered since the run."""
        if self.fingerprint is None:
            return bool(self.record["n_cells"] != self.holder.n_obs)
        return not self.fingerprint.in_same_order(self.holder)

    @property
    def source(self) -> NDArray[np.bool_] | None:
        """The cells that were filtered; None for all."""
        return self._mask("source")

    @property
    def target(self) -> NDArray[np.bool_] | None:
        """The cells that were averaged; None for all."""
        return self._mask("target")

    def require_annotations(self) -> None:
        """Refuse data in which what the kernel read has changed."""
        if self.fingerprint and (changed := self.fingerprint.changed_annotations(self.holder)):
            raise self.stale(f"its kernel read {changed[0]}, which is gone or holds other values")

    def _number(self, name: str) -> float | None:
        return float(self.record[name]) if name in self.record else None

    def _mask(self, name: str) -> NDArray[np.bool_] | None:
        if f"{name}_bits" not in self.record:
            return cell_mask(self.holder, self.params[name], name)
        if self.cells_have_moved:
            raise InputError(
                f"Cells were added, removed or reordered since this run, so its {name} is no "
                f"longer known. Run sift again, with {name}= as the name of an obs column if "
                "cells will change."
            )
        return np.unpackbits(self.record[f"{name}_bits"], count=self.holder.n_obs).astype(bool)


def nested_kernels(description: Mapping[str, Any]) -> Iterator[Mapping[str, Any]]:
    """Yield a described kernel, and the one that it searches `within`."""
    yield description
    if "within" in description["options"]:
        yield from nested_kernels(description["options"]["within"])


def kernel_names(description: Mapping[str, Any]) -> list[str]:
    """Return what a described kernel places the cells by; nothing if it brings its own weights."""
    options = description["options"]
    return [str(name) for name in np.ravel(options.get("on", options.get("genes", [])))]
