"""What a kernel may read, checked as it is read."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ..compute import Block, require_memory
from ..errors import InputError, count, listing, not_found
from .fields import Names

# The store brings anndata with it, which listing the kernels' options has no use for.
if TYPE_CHECKING:
    import pandas as pd

    from ..matrix import Context, Expression, Normalize, Tally
    from ..store import Cells


class Inputs:
    """The data and the settings of one run, as `Kernel.weights` receives them.

    Attributes
    ----------
    n_cells
        The number of cells. Every array here has one row for each.
    source
        Which cells are filtered.
    target
        Which cells may be averaged. Without ``target=`` that is all cells, less those that
        `require` has found to lack a value.
    has_target
        Whether the user gave ``target=``.
    exact
        Whether ``precision="full"`` was asked for.
    rng
        The random generator to use.
    levels
        With ``keep=``, the number of each cell's level; otherwise None. `sift` drops all weight
        between levels, so only a kernel that picks a few neighbours needs to look at them.
    """

    def __init__(
        self,
        cells: "Cells",
        *,
        source: NDArray[np.bool_] | None,
        target: NDArray[np.bool_] | None,
        layer: str | None,
        normalize: "Normalize",
        exact: bool,
        context: "Context",
        keep: str | None = None,
    ) -> None:
        self.n_cells = cells.n_obs
        self.source = np.ones(self.n_cells, bool) if source is None else source
        self.target = np.ones(self.n_cells, bool) if target is None else target
        self.has_target = target is not None
        self.exact, self.rng = exact, np.random.default_rng(context.seed)
        self.context = context
        #: The `obs` columns and `obsm` entries that the kernel has read, by path.
        self.annotations: dict[str, Any] = {}
        self.facts: dict[str, Any] = {}
        self._cells, self._layer, self._normalize = cells, layer, normalize
        self._loaded: dict[str | None, tuple[NDArray[np.bool_], Expression]] = {}
        #: The names of the `obsp` entries that the kernel has read.
        self.graphs: list[str] = []
        self.keep = keep
        self.levels = None if keep is None else self._levels(keep)
        #: What filtering makes of a cell that is its own mean, for messages.
        self.alone_value = "zero" if keep is None else "their level's mean"

    def by_level(self) -> Iterator[tuple[NDArray[np.bool_], NDArray[np.bool_]]]:
        """Yield the sources and the targets of each level that has sources."""
        self.require_targets_in_levels()
        if self.levels is None:
            yield self.source, self.target
            return
        for level in np.unique(self.levels[self.source]):
            members = self.levels == level
            yield self.source & members, self.target & members

    def require_targets_in_levels(self) -> None:
        """Refuse sources whose level has nothing to average."""
        if self.levels is None or self.keep is None:
            return
        orphans = self.source & ~np.isin(self.levels, self.levels[self.target])
        if orphans.any():
            raise InputError(
                f"No target cell shares the level of {count(int(orphans.sum()), 'source cell')}: "
                f"{listing(self.obs(self.keep)[orphans].unique())} in obs[{self.keep!r}]. Leave "
                "them out with source=, or widen target=."
            )

    def obs(self, name: str) -> "pd.Series":
        """Return an ``obs`` column, indexed by position."""
        column = self.annotations[f"obs/{name}"] = self._cells.obs(name)
        return column

    def obsm(self, key: str) -> Any:
        """Return an ``obsm`` entry as an array or a ``csr_array``. Do not write to it."""
        table = self._cells.matrix(obsm=key).read(Block(0, self.n_cells))
        self._cells.remember(f"obsm/{key}", table)
        self.annotations[f"obsm/{key}"] = table
        return table

    def obsp(self, key: str) -> Any:
        """Return an ``obsp`` entry. Do not write to it."""
        stored = self._cells.matrix(obsp=key)
        self.graphs.append(key)
        if not stored.is_sparse and not stored.in_memory:
            hint = "Keep each row's largest weights in a sparse matrix, or use Knn or Distance."
            require_memory(8 * self.n_cells**2, f"The dense obsp[{key!r}]", hint)
        return self._cells.obsp(key)

    def coordinates(self, on: Names | None = None, genes: Names | None = None) -> NDArray[Any]:
        """Place the cells, as `Knn` and `Distance` do: cells × dimensions.

        One ``obs`` column or an ``obsm`` entry is used as stored, several columns are z-scored,
        and `genes` gives their normalised expression. Missing values go through `require`.
        """
        if on is None:
            return self._gene_coordinates(genes)
        if (key := self.obsm_key(on)) is not None:
            points = self.obsm(key)
            self._require_room(points.shape[1], f"obsm[{key!r}] as a dense array")
            points = points.toarray() if sparse.issparse(points) else points
            points = np.asarray(points, np.float32 if points.dtype == np.float32 else np.float64)
            if not points.shape[1]:
                raise InputError(f"obsm[{key!r}] has no columns.")
            self.require(np.isfinite(points).all(axis=1), f"obsm[{key!r}]")
            return np.asarray(points)
        points = np.column_stack([self._numbers(column) for _, column in self.columns(on).items()])
        if points.shape[1] > 1:
            known = points[np.isfinite(points).all(axis=1)]
            varies = np.ptp(known, axis=0) > 0
            points = (points - known.mean(axis=0)) / np.where(varies, known.std(axis=0), 1)
        return np.asarray(points)

    def require(self, known: NDArray[np.bool_], what: str) -> None:
        """Refuse cells in use that lack a value in `what`. Others stop being targets."""
        missing = ~known & (self.source | self.target if self.has_target else self.source)
        if n_missing := int(missing.sum()):
            options = "source= and target= leave" if self.has_target else "source= leaves"
            raise InputError(
                f"{what} is missing or infinite for {count(n_missing, 'cell')}. Fill it in, "
                f"or pass a mask of the other cells: {options} them out."
            )
        self.target = self.target & known

    def record(self, **facts: Any) -> None:
        """Keep numbers or text in ``uns``, such as a value that was chosen from the data."""
        self.facts.update(facts)

    def obsm_key(self, on: Names) -> str | None:
        """Return the ``obsm`` key that `on` names, or None if it names ``obs`` columns."""
        names = [on] if isinstance(on, str) else list(on)
        columns, entries = self._cells.keys("obs"), self._cells.embeddings()
        for name in names:
            if name in columns:
                continue
            if name not in entries:
                raise not_found("obs column or obsm entry", name, [*columns, *entries])
            if len(names) > 1:
                raise InputError(f"on takes obs columns or one obsm key, and {name!r} is in obsm.")
            return name
        return None

    def columns(self, on: Names) -> "pd.DataFrame":
        """Return the ``obs`` columns that `on` names."""
        import pandas as pd

        return pd.DataFrame(
            {name: self.obs(name) for name in ([on] if isinstance(on, str) else on)}
        )

    def expression(
        self, rows: NDArray[np.bool_], obsm: str | None = None, *, tally: "Tally | None" = None
    ) -> "Expression":
        """Return checked values of cells in use, to be read block by block.

        The first call checks all cells in use, and makes `tally` on its way.
        """
        from ..store import MatrixRef

        if obsm not in self._loaded:
            used = self.source | self.target
            self._loaded[obsm] = (
                used,
                MatrixRef.of(self._layer, obsm, self._normalize).open(
                    self._cells,
                    self.context,
                    rows=used,
                    leave_out="source= and target=",
                    tally=tally,
                ),
            )
        used, values = self._loaded[obsm]
        return values.select(rows=rows[used])

    def _levels(self, keep: str) -> NDArray[np.intp]:
        if not isinstance(keep, str):
            raise InputError(
                f"keep is the name of one obs column, such as 'cell_type', not {keep!r}. To "
                "protect several, join them into one column."
            )
        codes: NDArray[np.intp] = self.obs(keep).factorize()[0]
        self.require(codes >= 0, f"obs[{keep!r}]")
        used = codes[self.source | self.target]
        if 2 * (n_levels := len(np.unique(used))) > len(used):
            raise InputError(
                f"keep needs groups of cells, but obs[{keep!r}] has {n_levels:,} values in "
                f"{count(len(used), 'cell')}. Name labels such as the cell type, or bin it."
            )
        return codes

    def _numbers(self, column: "pd.Series") -> NDArray[np.float64]:
        if column.dtype.kind not in "biuf":
            raise InputError(
                f"obs[{column.name!r}] holds labels ({column.dtype}), between which there is no "
                "distance. Use Mapping for labels, or make the column numeric."
            )
        values: NDArray[np.float64] = column.to_numpy(np.float64, na_value=np.nan)
        self.require(np.isfinite(values), f"obs[{column.name!r}]")
        return values

    def _gene_coordinates(self, genes: Any) -> NDArray[np.float32]:
        from ..store import gene_mask

        names = [genes] if isinstance(genes, str) else genes
        if len(names) == 1 and names[0] in self._cells.var_keys(self._layer):
            columns = np.flatnonzero(
                np.asarray(gene_mask(self._cells, names[0], "genes", layer=self._layer))
            )
        else:
            columns = self._cells.genes(self._layer).find(names)
        self._require_room(len(columns), f"The expression of {count(len(columns), 'gene')}")
        used = self.source | self.target
        values = self.expression(used).select(columns=columns)
        rows, blocks = np.flatnonzero(used), values.blocks(self.context.executor)
        points = np.zeros((self.n_cells, len(columns)), np.float32)
        parts = self.context.executor.map(values.read, blocks, label="Reading marker genes")
        for block, part in zip(blocks, parts, strict=True):
            points[rows[block.rows]] = part.toarray() if sparse.issparse(part) else part
        return points

    def _require_room(self, n_columns: int, what: str) -> None:
        hint = "Use fewer genes, or principal components in obsm."
        require_memory(8 * self.n_cells * n_columns, what, hint)
