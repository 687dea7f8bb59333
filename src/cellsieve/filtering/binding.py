"""From a kernel's weights to the rows of `K·X`, by the quickest form that is accurate enough."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from ..compute import notify
from ..kernels import Decay, Inputs, States, Weights
from ..matrix import Expression, Rows, Source
from .operators.base import ComputedRows, KernelOperator
from .operators.gather import MatrixOperator
from .operators.grid import grid_operators
from .operators.levels import BlockDiagonal, Difference
from .operators.line import LineOperator
from .operators.matrices import row_normalized
from .operators.states import StatesOperator, StateSums
from .operators.tiles import TileOperator


@dataclass(frozen=True, eq=False)
class BoundKernel:
    """`K`, the values of its `sources` and `targets`, and the `means` that it gives them."""

    operator: KernelOperator
    sources: Expression
    targets: Expression
    means: ComputedRows
    #: For a kernel of states, their means.
    table: NDArray[np.float32] | None = None


@dataclass(frozen=True, eq=False)
class FilterProblem:
    """What one run filters: `columns` of its expression, or of an `obsm`."""

    inputs: Inputs
    obsm: str | None
    columns: Rows | None
    n_columns: int
    #: Called with the scratch space that a form needs, before it takes it.
    reserve: Callable[[int], object]
    #: Whether all rows will be read, for which a copy of the targets may pay.
    copy: bool = True

    def bind(self, weights: Weights) -> BoundKernel:
        """Check the values, and make the passes that all rows of `K·X` share."""
        inputs = self.inputs
        levels = None if inputs.keep is None else StatesOperator.of_levels(inputs)
        if isinstance(weights, States):
            states = StatesOperator.of(weights, inputs)
            return self._bind_states(states if levels is None else states.minus(levels))
        sources, targets = self._sides()
        if isinstance(weights, Decay):
            operator, means = self._bind_decay(weights, sources, targets)
        else:
            operator = MatrixOperator(row_normalized(weights, inputs))
            means = self._bind(operator, targets)
        if levels is not None:
            operator = Difference(operator, levels)
            means = operator.joined(means, targets, inputs.context)
        return BoundKernel(operator, sources, targets, means)

    def _sides(self, tally: StateSums | None = None) -> tuple[Expression, Expression]:
        sources, targets = (
            self.inputs.expression(rows, self.obsm, tally=tally).select(columns=self.columns)
            for rows in (self.inputs.source, self.inputs.target)
        )
        return sources, targets

    def _bind(self, operator: KernelOperator, targets: Source) -> ComputedRows:
        ctx = self.inputs.context
        self.reserve(operator.scratch_bytes(targets, ctx.executor) if self.copy else 0)
        return operator.bind(targets, ctx, copy=self.copy)

    def _bind_states(self, operator: StatesOperator) -> BoundKernel:
        inputs, ctx = self.inputs, self.inputs.context
        sums = StateSums(operator, self.n_columns, ctx.executor, self.columns)
        # The checking pass reads the sources too, so it can sum only if they are all targets.
        fits_check = sums.is_small and bool(inputs.target[inputs.source].all())
        sources, targets = self._sides(sums if fits_check else None)
        self.reserve(0)
        table = sums.means(targets, ctx)
        return BoundKernel(operator, sources, targets, operator.mixed(table, ctx), table)

    def _bind_decay(
        self, decay: Decay, sources: Expression, targets: Source
    ) -> tuple[KernelOperator, ComputedRows]:
        inputs, ctx = self.inputs, self.inputs.context
        parts, numbers = [], np.full(inputs.n_cells, -1)
        for number, (source, target) in enumerate(inputs.by_level()):
            parts.append(TileOperator.of(decay, source, target, exact=inputs.exact))
            numbers[source | target] = number
        if inputs.keep is None:
            return self._bind_tiles(parts[0], sources, targets)
        whole = BlockDiagonal(tuple(parts), numbers[inputs.source], numbers[inputs.target])
        self.reserve(whole.scratch_bytes(targets, ctx.executor))
        each = replace(self, copy=False, reserve=lambda _: None)
        bound = [
            each._bind_tiles(parts[number], sources.select(rows=whole.of_sources == number), own)
            for number, own in enumerate(whole.split(targets, ctx, copy=True))
        ]
        operators, means = zip(*bound, strict=True)
        return replace(whole, parts=operators), whole.joined(means, ctx)

    def _bind_tiles(
        self, tiles: TileOperator, sources: Source, targets: Source
    ) -> tuple[KernelOperator, ComputedRows]:
        ctx = self.inputs.context
        if line := LineOperator.of(tiles):
            return line, self._bind(line, targets)
        for grid in grid_operators(tiles, targets, ctx, self.inputs.rng):
            self.reserve(grid.scratch_bytes(targets, ctx.executor))
            if (means := grid.checked(grid.bind(targets, ctx), sources, ctx)) is not None:
                return grid, means
            notify("The grid is not accurate enough for these values. Going on with a slower form.")
        return tiles, self._bind(tiles, targets)
