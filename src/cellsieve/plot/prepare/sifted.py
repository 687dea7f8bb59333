"""Where a stored SiFT run found its input and put its output."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ...store import Cells, Normalize, Source


class Values(NamedTuple):
    """A matrix in the data. `genes` names its columns when they are not all the genes."""

    layer: str | None = None
    obsm: str | None = None
    normalize: Normalize = "auto"
    genes: tuple[str, ...] | None = None

    def matrix(self, cells: Cells) -> Source:
        """Return it unread."""
        return cells.matrix(layer=self.layer, obsm=self.obsm)


class Sifted(NamedTuple):
    """The two sides of a run, and the `obs` column it removed, if it names one."""

    before: Values
    after: Values
    removed: str | None

    @property
    def genes(self) -> tuple[str, ...] | None:
        """The genes that were filtered, if only some were."""
        return self.after.genes

    def holds(self, gene: str) -> bool:
        """Tell whether the run filtered this gene."""
        return self.after.layer is not None or gene in (self.genes or ())


def sifted(cells: Cells, key: str, record: Mapping[str, Any]) -> Sifted:
    """Interpret the record of the SiFT run under `key`."""
    params = record["params"]
    obsm = params.get("obsm")
    before = Values(params.get("layer"), obsm, bool(record["normalized"]))
    if f"obsm/{key}" in record["fields"]:
        genes = tuple(map(str, record["genes"])) if "genes" in record else None
        after = Values(obsm=key, normalize=False, genes=genes)
    else:
        after = Values(layer=key, normalize=False)
    return Sifted(before, after, kernel_column(cells, params["kernel"]))


def kernel_column(cells: Cells, description: Mapping[str, Any]) -> str | None:
    """Name the first `obs` column that a described kernel is built on."""
    columns, on = cells.keys("obs"), np.atleast_1d(description["options"].get("on"))
    return next((str(name) for name in on if name in columns), None)
