"""A filter that stores `K` and no values: what it stores, and how it is read."""

import threading
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..compute import Block, even_blocks
from ..errors import InputError, ResourceError
from ..matrix import Context, Expression, Matrix, Rows, Source, by_rows, cache
from ..results import SiftResult
from ..store import Cells, GeneIndex, LazyMatrix, MatrixRef, kernel_key
from ._residuals import Residuals, Shifted
from .operators.base import ComputedRows, KernelOperator
from .operators.states import StatesOperator
from .operators.stored import pack, unpack

# Each pass would take quadratic time.
_COSTLY_FORMS = ("tiles", "dense")
_NAMES_AT_ONCE = 1 << 19


@dataclass(frozen=True, eq=False)
class StoredKernel:
    """`K` and its cells. A kernel of states has their means in `table`, a column for each gene.

    With that table a cell needs no other, so `cell_hashes` find its row in any subset or order.
    """

    operator: KernelOperator
    source: NDArray[np.bool_]
    target: NDArray[np.bool_]
    table: NDArray[np.float32] | None
    genes: NDArray[np.object_]
    cell_hashes: NDArray[np.uint64] | None = None

    def record(self) -> dict[str, Any]:
        """Return it as `uns` holds it."""
        table = {} if self.table is None else {"table": self.table, "genes": self.genes}
        masks = {"source_bits": np.packbits(self.source), "target_bits": np.packbits(self.target)}
        hashes = {} if self.cell_hashes is None else {"cell_hashes": self.cell_hashes}
        return {"operator": pack(self.operator), **masks, **table, **hashes}

    @classmethod
    def of_record(cls, record: Any, n_cells: int) -> Self:
        """Read what `record` wrote."""
        source, target = (
            np.unpackbits(record[f"{side}_bits"], count=n_cells).astype(bool)
            for side in ("source", "target")
        )
        genes = np.asarray(record.get("genes", []), object)
        table, hashes = record.get("table"), record.get("cell_hashes")
        return cls(unpack(record["operator"]), source, target, table, genes, hashes)

    def for_cells(self, cells: Cells) -> Self | None:
        """Return the rows of `K` for cells that were subset or reordered, if all can be found."""
        if self.cell_hashes is None or not isinstance(self.operator, StatesOperator):
            return None
        known = pd.Index(self.cell_hashes)
        if not known.is_unique or ((rows := known.get_indexer(hash_cells(cells))) < 0).any():
            return None
        source, target = self.source[rows], self.target[rows]
        given_cell = self.operator.given_cell[(np.cumsum(self.source) - 1)[rows[source]]]
        operator = replace(self.operator, given_cell=given_cell)
        return replace(self, operator=operator, source=source, target=target)


def hash_cells(cells: Cells) -> NDArray[np.uint64]:
    """Hash each cell's name, without holding all the names of an atlas."""
    blocks = even_blocks(cells.n_obs, _NAMES_AT_ONCE) or [Block(0, 0)]
    names = (cells.obs_names_at(np.arange(block.start, block.stop)) for block in blocks)
    return np.concatenate(
        [pd.util.hash_array(np.array(part, object), categorize=False) for part in names]
    )


class LazyResiduals(LazyMatrix):
    """The residuals of a lazy `result` on its input `matrix`, or some `columns` of them."""

    def __init__(
        self,
        result: SiftResult,
        matrix: MatrixRef,
        columns: Rows | None = None,
        moved: StoredKernel | None = None,
    ) -> None:
        self._result, self._matrix, self._picked, self._moved = result, matrix, columns, moved
        self._stored = matrix.stored(result.holder)
        self._genes = matrix.gene_columns(result.holder)
        self._columns = matrix.columns(result.holder)
        if columns is not None:
            self._columns = columns if self._columns is None else self._columns[columns]
        self._lock = threading.Lock()
        self._bound: Source | None = None

    @classmethod
    def open(cls, cells: Cells, key: str) -> Self:
        """Open the lazy result under `key`, or say what has changed since it was made."""
        result = SiftResult.open(cells, key)
        fingerprint = result.fingerprint
        assert fingerprint is not None
        # Cells that were only renamed are located where they were.
        which, rows = fingerprint.locate(cells)
        in_place = len(rows) == len(fingerprint.rows) and (fingerprint.rows[which] == rows).all()
        moved = None
        if cells.n_obs != fingerprint.n_cells or not in_place:
            if result.form == "states":
                moved = _stored_kernel(result).for_cells(cells)
            if moved is None:
                raise result.stale("it is lazy, and cells have been added, removed or reordered")
            if not moved.source.any():
                raise result.stale("none of the cells that it filtered is left")
        return cls(result, result.require_input(cells), moved=moved)

    @property
    def shape(self) -> tuple[int, int]:
        n_cells, n_columns = self._stored.shape
        return n_cells, n_columns if self._columns is None else len(self._columns)

    @property
    def is_sparse(self) -> bool:
        return False

    @property
    def scans(self) -> bool:
        return self._result.form != "states" or self._stored.scans

    @cached_property
    def kernel(self) -> StoredKernel:
        """What the result stored, with a `table` of just these columns."""
        cells = self._result.holder
        kernel = self._moved or _stored_kernel(self._result)
        if kernel.table is None:
            return kernel
        table = kernel.table
        if self._matrix.obsm is None and self._matrix.genes is None:
            try:
                order = GeneIndex(kernel.genes).positions(
                    list(cells.genes(self._matrix.layer).names)
                )
            except InputError:
                raise self._result.stale("it is lazy, and genes were added or renamed") from None
            table = table if order is None else table[:, order]
        return replace(kernel, table=table if self._picked is None else table[:, self._picked])

    def pick(self, columns: Rows) -> "LazyResiduals":
        columns = np.asarray(columns, np.intp)
        picked = columns if self._picked is None else self._picked[columns]
        return LazyResiduals(self._result, self._matrix, picked, self._moved)

    def row_bytes(self) -> NDArray[np.int64]:
        return np.maximum(super().row_bytes(), int(self._stored.row_bytes().mean()))

    def read(self, block: Block) -> Matrix:
        return self._for_few_rows().read(block)

    def take(self, rows: Rows) -> Matrix:
        return self._for_few_rows().take(rows) if len(rows) else self.read(Block(0, 0))

    def for_passes(self, ctx: Context) -> Source:
        residuals = self.bind(ctx)
        if self._result.form in _COSTLY_FORMS:
            with suppress(ResourceError):  # With no room for a copy, each pass computes them.
                return cache(residuals, ctx)
        return residuals

    def values(self, ctx: Context | None) -> Expression:
        """Return the input as the run read it; with a context, ready for passes."""
        stored, columns, normalize = self._stored, self._columns, bool(self._matrix.normalize)
        if isinstance(stored, LazyMatrix) and columns is not None and not normalize:
            stored, columns = stored.pick(columns), None
        stored = stored if ctx is None else by_rows(stored, ctx)
        return Expression(stored, normalize, genes=self._genes).select(columns=columns)

    def bind(self, ctx: Context, *, copy: bool = True) -> Source:
        """Return the residuals, after the passes that all rows share."""
        kernel, ctx = self.kernel, replace(ctx, device="cpu")
        # Only a kernel of states can give a few rows without a pass over its input.
        values = self.values(ctx if copy or (kernel.table is None and self._stored.scans) else None)
        means: ComputedRows
        if isinstance(kernel.operator, StatesOperator) and kernel.table is not None:
            means = kernel.operator.mixed(kernel.table, ctx)
        else:
            means = kernel.operator.bind(values.select(rows=kernel.target), ctx, copy=copy)
        residuals = Residuals.of(values.select(rows=kernel.source), means, kernel.source)
        constant = self._result.pseudocount
        return Shifted(residuals, constant) if constant else residuals

    def __reduce__(self) -> tuple[Any, ...]:
        # A worker gets the rows, and not the data that they were opened from.
        return _itself, (self._for_few_rows(),)

    def _for_few_rows(self) -> Source:
        with self._lock:
            if self._bound is None:
                self._bound = self.bind(Context(), copy=False)
            return self._bound


def _stored_kernel(result: SiftResult) -> StoredKernel:
    record = result.holder.uns(kernel_key(result.key))
    return StoredKernel.of_record(record, int(result.record["n_cells"]))


def _itself(source: Source) -> Source:
    return source
