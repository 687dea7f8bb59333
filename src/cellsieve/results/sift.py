"""A finished run of `sift`."""

import zlib
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from ..compute import Block
from ..errors import InputError
from ..store import Cells, GeneIndex, MatrixRef, cell_mask
from .base import Result

_BUILT_IN = ("mapping", "knn", "distance", "precomputed")
_ROWS_IN_A_DIGEST = 64


class SiftResult(Result):
    """Where a filter found its input and put its output, and which cells and kernel it used."""

    method = "sift"

    @classmethod
    def behind(cls, cells: Cells, matrix: MatrixRef) -> Self | None:
        """Return the filter whose output `matrix` is, if there is one."""
        # An output is named by its key, unless it is the `X` of a store made by `out=`.
        keys = cells.keys("uns") if matrix.key is None else [matrix.key]
        for key in keys:
            if (record := cells.own_record(key)) and record["method"] == cls.method:
                result = cls(cells, key, record)
                if result.output.field == matrix.field:
                    return result
        return None

    @property
    def kernel(self) -> Mapping[str, Any]:
        """The kernel's description, from which `kernels.rebuild` makes it."""
        description: Mapping[str, Any] = self.params["kernel"]
        return description

    @property
    def keep(self) -> str | None:
        """The `obs` column that was protected."""
        name: str | None = self.params.get("keep")
        return name

    @property
    def is_lazy(self) -> bool:
        """Whether `output` is computed as it is read."""
        return "lazy_slot" in self.record

    @property
    def form(self) -> str:
        """How `K·X` is computed."""
        return str(self.record["form"])

    @property
    def pseudocount(self) -> float:
        """The constant that was added."""
        return self._number("pseudocount") or 0.0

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
        if f"obsm/{self.key}" in self.fields or self.record.get("lazy_slot") == "obsm":
            return MatrixRef("obsm", self.key, self.genes, normalize=False)
        return MatrixRef.of(None if "X" in self.fields else self.key, normalize=False)

    @property
    def output_genes(self) -> GeneIndex | None:
        """The genes of the columns of `output`; None if an embedding was filtered."""
        if self.output.obsm is None:
            return self.holder.genes()
        if self.genes is None:
            return None
        known = self.holder.genes(self.input.layer)
        symbol_of = dict(zip(known.names, known.symbols, strict=True))
        symbols = pd.Series([symbol_of.get(name, name) for name in self.genes], dtype=object)
        return GeneIndex(self.genes, {"symbol": symbols})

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

    def require_annotations(
        self, cells: Cells | None = None, names: Collection[str] | None = None
    ) -> None:
        """Refuse data, by default the `holder`, in which what the run read has changed.

        With `names`, only those `obs` columns and `obsm` entries count.
        """
        if names is not None and not names:
            return
        changed = self._changed_annotations(self.holder if cells is None else cells)
        if names is not None:
            named = {f"{slot}[{name!r}]" for slot in ("obs", "obsm") for name in names}
            changed = [each for each in changed if each in named]
        if changed:
            raise self.stale(f"it read {changed[0]}, which is gone or holds other values")

    def require_graphs(self) -> None:
        """Refuse data in which an `obsp` entry that the kernel read has changed."""
        for name, digest in self.record.get("obsp_digests", {}).items():
            held = name in self.holder.keys("obsp")
            if not held or self.graph_digest(self.holder, name) != digest:
                raise self.stale(f"it read obsp[{name!r}], which is gone or holds other values")

    @staticmethod
    def graph_digest(cells: Cells, name: str) -> int:
        """Digest the first rows of an `obsp` entry, alike whether it is dense or sparse."""
        rows = cells.matrix(obsp=name).read(Block(0, min(cells.n_obs, _ROWS_IN_A_DIGEST)))
        weights = sparse.csr_array(rows, dtype=np.float32, copy=True)
        weights.eliminate_zeros()
        places = np.concatenate([weights.shape, weights.indptr, weights.indices]).astype(np.int64)
        return zlib.crc32(places.tobytes() + weights.data.tobytes())

    def _changed_annotations(self, cells: Cells) -> list[str]:
        return [] if self.fingerprint is None else self.fingerprint.changed_annotations(cells)

    def _number(self, name: str) -> float | None:
        return float(self.record[name]) if name in self.record else None

    def _mask(self, name: str) -> NDArray[np.bool_] | None:
        if f"{name}_bits" not in self.record:
            column = self.params[name]
            if column is not None and f"obs[{column!r}]" in self._changed_annotations(self.holder):
                raise self.stale(f"its {name} was obs[{column!r}], which is gone or has changed")
            return cell_mask(self.holder, column, name)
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
