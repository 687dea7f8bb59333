"""Read the positions and colours of cells, and remember what was costly to get."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...compute import Executor
from ...errors import InputError, not_found
from ...matrix import Expression, Normalize, dense
from ...results import SiftResult
from ...store import Cells, GeneIndex, MatrixRef
from .colors import BLUE, Coloring, color_column, color_numbers
from .genes import read_genes, readable
from .layout import compute_layout
from .scatter import Scatter
from .sifted import kernel_column

_MAPS = ("umap", "tsne", "draw_graph", "phate", "spatial")
_GENES_KEPT = 24


class Color(NamedTuple):
    """What to colour by: an `obs` column, or a gene in `X` or in a layer."""

    name: str
    is_gene: bool = False
    layer: str | None = None


class Reader:
    """What a figure or a view needs from one data set."""

    def __init__(self, cells: Cells, executor: Executor) -> None:
        self.cells, self.executor = cells, executor
        self._runs: dict[str, dict[str, Any]] | None = None
        self._scatters: dict[Any, Scatter] = {}
        self._normalized: dict[MatrixRef, bool] = {}
        self._genes: dict[tuple[MatrixRef, str], Coloring] = {}

    def forget(self, key: str) -> None:
        """Drop what was read from the result `key`, which has been written again."""
        self._runs = None
        # New dictionaries, so that work still under way puts its stale answer in the old ones.
        self._scatters = {at: kept for at, kept in self._scatters.items() if key not in at}
        self._genes = {at: kept for at, kept in self._genes.items() if key != at[0].key}

    def runs(self, method: str | None = None) -> dict[str, dict[str, Any]]:
        """Return the records of the stored runs, which are slow to read from a store."""
        runs = self._runs = self.cells.results() if self._runs is None else self._runs
        return {key: record for key, record in runs.items() if method in (None, record["method"])}

    def sifted(self, key: str) -> SiftResult:
        """Look up a SiFT run."""
        record = self.runs("sift").get(key) or self.cells.result(key, "sift")
        return SiftResult(self.cells, key, record)

    def removed_column(self, key: str) -> str | None:
        """Name the `obs` column that a filter removed, if its kernel has one."""
        return kernel_column(self.cells, self.sifted(key).kernel)

    def bases(self) -> tuple[list[str], list[str]]:
        """List the `obsm` entries that are maps of the cells, best first, then the others."""
        maps, others = [], []
        for key in self.cells.keys("obsm"):
            try:
                width = self.cells.matrix(obsm=key).shape[1]
            except InputError:
                continue
            rank = next((i for i, word in enumerate(_MAPS) if word in key.casefold()), len(_MAPS))
            if width == 2 or (width > 2 and rank < len(_MAPS)):
                maps.append((rank, len(key), key))
            elif width > 2:
                others.append(key)
        return [key for *_, key in sorted(maps)], sorted(others)

    def default_basis(self) -> str | None:
        """Name the stored map to show first; None if one has to be computed."""
        return next(iter(self.bases()[0]), None)

    def scatter(self, basis: str | None) -> Scatter:
        """Place the cells by an `obsm` entry, or with None by a UMAP computed here."""
        kept, at = self._scatters, ("stored", basis)
        if at not in kept:
            kept[at] = self._computed() if basis is None else self._stored(basis)
        return kept[at]

    def before_and_after(self, key: str) -> tuple[Scatter, Scatter]:
        """Lay out the same cells in the same way from a filter's input and from its output."""
        kept = self._scatters
        if ("before", key) not in kept:
            run = self.sifted(key)
            after = self._layout(run.output)
            before = self._layout(run.require_input(self.cells), rows=~np.isnan(after[:, 0]))
            kept["after", key] = Scatter(after, "After SiFT")
            kept["before", key] = Scatter(before, "Before SiFT")
        return kept["before", key], kept["after", key]

    def resolve(self, color: "str | Color | None", layer: str | None = None) -> Color | None:
        """Take a name as an `obs` column if there is one, and otherwise as a gene."""
        if color is None or isinstance(color, Color):
            return color
        columns = self.cells.keys("obs")
        if color in columns:
            return Color(color)
        try:
            column = self.cells.genes().find(str(color))[0]
        except InputError:
            known = [*columns, *self.cells.var_names]
            raise not_found("obs column or gene", color, known) from None
        return Color(str(self.cells.var_names[column]), True, layer)

    def coloring(self, color: Color | None, also: Sequence[str] = ()) -> Coloring:
        """Colour the cells. The genes in `also` are read in the same pass, to be ready later."""
        if color is None:
            values = np.zeros(self.cells.n_obs, dtype=np.float32)
            return Coloring("", values, (BLUE,), (-0.5, 0.5), ("All cells",))
        if color.is_gene:
            return self._gene(self.values(color.layer), color.name, also)
        column = self.cells.obs(color.name)
        key, _, suffix = color.name.rpartition("_")
        if suffix == "score" and key in self.runs("hidden"):
            return color_numbers(color.name, column, "unit")
        return color_column(color.name, column)

    def colorings_before_and_after(self, key: str, color: Color | None) -> list[Coloring]:
        """Colour both sides: a gene by its values before the filter, then after it."""
        run = self.sifted(key)
        if color is None or not color.is_gene or not _holds(run, color.name):
            return 2 * [self.coloring(color)]
        return [
            self._gene(values, color.name, ())
            for values in (run.require_input(self.cells), run.output)
        ]

    def gene_layers(self) -> list[str]:
        """List what holds genes beside `X`: the layers, and filters of chosen genes."""
        runs = self.runs("sift")
        chosen = [key for key in runs if self.sifted(key).genes is not None]
        return list(dict.fromkeys([*self.cells.keys("layers"), *chosen]))

    def values(self, layer: str | None) -> MatrixRef:
        """Find the genes of `X`, a layer or a filter, and whether to normalise them."""
        runs = self.runs()
        if layer in runs and runs[layer]["method"] == "sift":
            return self.sifted(layer).output
        # Where a run was told whether these are counts, show them as it saw them.
        told: Normalize = "auto"
        for run in runs.values():
            params = run["params"]
            if params.get("layer") == layer and params.get("normalize") in (True, False):
                told = bool(params["normalize"])
        return MatrixRef.of(layer, normalize=told)

    def normalizes(self, values: MatrixRef) -> bool:
        """Tell whether a matrix is shown log-normalised."""
        if values.normalize != "auto":
            return values.normalize
        if values not in self._normalized:
            self._gene(values, self.cells.var_names[0], ())
        return self._normalized[values]

    def _gene(self, values: MatrixRef, gene: str, also: Sequence[str]) -> Coloring:
        kept = self._genes
        if (coloring := kept.get((values, gene))) is not None:
            return coloring
        names = GeneIndex(values.genes or ()) if values.obsm else self.cells.genes(values.layer)
        wanted = list(dict.fromkeys([*(name for name in also if name in names), gene]))
        columns = [names.find(name)[0] for name in wanted]
        with readable(self.cells, values, self.executor) as stored:
            read, normalized = read_genes(stored, columns, values.normalize, self.executor)
        self._normalized[values] = normalized
        unit = values.layer or values.obsm or ("log-normalised" if normalized else "as stored")
        fresh = {
            (values, name): color_numbers(
                f"{name} ({unit})", row, "centred" if (row < 0).any() else "sequential"
            )
            for name, row in zip(wanted, read, strict=True)
        }
        kept.update(fresh)
        for oldest in list(kept)[:-_GENES_KEPT]:
            kept.pop(oldest, None)
        return fresh[values, gene]

    def _stored(self, basis: str) -> Scatter:
        keys = self.cells.keys("obsm")
        key = f"X_{basis}" if basis not in keys and f"X_{basis}" in keys else basis
        stored = self.cells.matrix(obsm=key)
        if stored.shape[1] < 2:
            raise InputError(f"obsm[{key!r}] has one column, but a map of the cells needs two.")
        with readable(self.cells, MatrixRef.of(obsm=key), self.executor) as rows:
            first_two = Expression(rows, normalize=False).select(columns=[0, 1])
            parts = [dense(first_two.read(block)) for block in rows.blocks(self.executor)]
        return Scatter(np.vstack(parts), key)

    def _computed(self) -> Scatter:
        others = self.bases()[1]
        if "X_pca" in others or (others and not self.cells.has_x):
            key = "X_pca" if "X_pca" in others else others[0]
            return Scatter(self._layout(MatrixRef.of(obsm=key)), f"UMAP of {key}")
        return Scatter(self._layout(self.values(None)), "UMAP")

    def _layout(self, values: MatrixRef, rows: Any = None) -> NDArray[np.float32]:
        with readable(self.cells, values, self.executor) as stored:
            columns = values.columns(self.cells)
            chosen = Expression(stored, self.normalizes(values)).select(rows=rows, columns=columns)
            coordinates = np.full((stored.shape[0], 2), np.nan, dtype=np.float32)
            coordinates[slice(None) if rows is None else rows] = compute_layout(
                chosen, self.executor
            )
        return coordinates


def _holds(run: SiftResult, gene: str) -> bool:
    """Tell whether a run filtered this gene."""
    return run.output.obsm is None or gene in (run.genes or ())
