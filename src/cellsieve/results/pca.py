"""A finished run of `pca`."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ..errors import StoreError
from ..store import Cells, MatrixRef, Slot
from .base import Result

_SLOTS: tuple[Slot, ...] = ("obsm", "varm", "uns")


class PcaResult(Result):
    """Principal components in `obsm[key]`, and the matrix that they are of."""

    method = "pca"

    @classmethod
    def behind(cls, cells: Cells, matrix: MatrixRef) -> Self | None:
        """Return the run that wrote `matrix`, unless something has replaced its values since."""
        result = cls.all(cells).get(matrix.obsm) if matrix.obsm else None
        if result is None or result.fingerprint is None:
            return None
        return None if result.fingerprint.changed_annotations(cells) else result

    @property
    def replaced_fields(self) -> list[str]:
        """Its fields that hold something else by now, as after scanpy's `pca` or Harmony."""
        cells, key = self.holder, self.key
        held = {f"{slot}/{name}" for slot in _SLOTS for name in cells.keys(slot)}
        held.intersection_update(self.fields)
        is_own = {
            f"obsm/{key}": lambda: (
                self.output.stored(cells).shape[1] == self.n_comps
                and not (self.fingerprint and self.fingerprint.changed_annotations(cells))
            ),
            "varm/PCs": lambda: (
                f"varm/{key}" in held and np.array_equal(cells.varm("PCs"), cells.varm(key))
            ),
            "uns/pca": lambda: (
                isinstance(entry := cells.uns("pca"), Mapping)
                and entry.keys() == {"variance", "variance_ratio"}
                and np.array_equal(entry["variance"], self.variance)
            ),
        }
        replaced = []
        for field in filter(held.__contains__, is_own):
            with suppress(StoreError):  # What has lost chunks is no reason to refuse its removal.
                replaced += [] if is_own[field]() else [field]
        return replaced

    @property
    def input(self) -> MatrixRef:
        # `layer` may name a filter of chosen genes, whose values are in `obsm`.
        in_obsm = self.record["input_slot"] == "obsm"
        return MatrixRef.of(obsm=self.params["layer"]) if in_obsm else super().input

    @property
    def output(self) -> MatrixRef:
        """The coordinates: cells × components, NaN for the cells that a filter left out."""
        return MatrixRef.of(obsm=self.key)

    @property
    def genes(self) -> tuple[str, ...] | None:
        """The genes that were used, unless they are all of `var`."""
        return tuple(map(str, self.record["genes"])) if "genes" in self.record else None

    @property
    def variance(self) -> NDArray[np.float64]:
        """Each component's variance."""
        return np.asarray(self.record["variance"])

    @property
    def n_comps(self) -> int:
        """The number of components, which is lower than asked for if the rank was."""
        return len(self.variance)
