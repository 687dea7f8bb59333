"""What one fit is given, and what it returns, by either strategy."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ..matrix import Depths, Expression, Regrouped, Source, Thinned, equalizing_shares
from ..results import Design
from ..stats import Floats

Genes: TypeAlias = Expression | Regrouped

# Levels with fewer cells do not show their own depths, and are thinned together.
_MIN_CELLS_FOR_DEPTH = 100


@dataclass(frozen=True, eq=False)
class FitInput:
    """The cells of one fit. `part` is −1 for a control, and for a case cell its case set."""

    design: Design
    part: NDArray[np.int32]
    #: Whether each case set is tested.
    tested: tuple[bool, ...]
    genes: Genes | None
    depths: Depths | None
    #: The user's own embedding.
    representation: Source | None
    #: Each gene's share of the counts in the controls of the other cell types.
    ambient: Floats | None
    #: Gives genes × candidates: the weights that all cell types learn together.
    shared: Callable[[], NDArray[np.float32]] | None = None
    #: Genes × states: the effects of the stored states, where only those are to be tested.
    stored: NDArray[np.float32] | None = None

    def rows_for(self, index: int) -> NDArray[np.bool_]:
        """Mark one case set and the controls of its strata."""
        cases, controls = self.part == index, self.part < 0
        if (stratum := self.design.stratum) is not None:
            controls &= np.isin(stratum, stratum[cases])
        return np.asarray(cases | controls)

    def subset(self, rows: NDArray[np.intp]) -> Self:
        """Give the input of some of the cells, which has no embedding."""
        genes = None if self.genes is None else self.genes.select(rows=rows)
        depths = None if self.depths is None else self.depths[rows]
        design, part = self.design.subset(rows), self.part[rows]
        return replace(self, design=design, part=part, genes=genes, depths=depths)

    def equalized(self, design: Design) -> Source:
        """Give the genes with the arms thinned to one depth."""
        assert self.genes is not None
        if self.depths is None or not self.depths.has_counts:
            return self.genes
        return Thinned(self.genes, self.depths, self.kept_shares(design), design.draws)

    def kept_shares(self, design: Design) -> Floats:
        """Give the share of each cell's counts that levels the arms, as `design` matches them."""
        if self.depths is None or not self.depths.has_counts:
            return np.ones(len(design))
        is_large = np.bincount(self.part + 1)[self.part + 1] >= _MIN_CELLS_FOR_DEPTH
        arm = np.where(self.part < 0, -1, np.where(is_large, self.part, -2))
        arm = arm if design.is_two_arms else design.depth_classes
        logs = np.log(self.depths.filled().size_factors, dtype=np.float64)[:, None]
        # Depth that pairs, strata or covariates explain is taken out with them, and not twice.
        # But a straight line in each cell's own total is no cure for depth.
        amounts = design.covariates.select_dtypes(exclude="category")
        names = design.covariates.columns.difference(list(filter(design.is_of_cells, amounts)))
        matched = np.exp(design.allowing_for(names).adjust(logs, within_pairs=True)[:, 0])
        return equalizing_shares(matched, arm)


@dataclass(frozen=True)
class Scan:
    """The number of components chosen, and the criterion at each number tried."""

    chosen: int = 0
    criterion: str = ""
    values: dict[int, float] = field(default_factory=dict)


@dataclass(frozen=True)
class CaseResult:
    """What a fit says of some of its case cells, before anything is called."""

    threshold: float = np.nan
    fraction: float = np.nan
    fraction_low: float = np.nan
    fraction_high: float = np.nan
    overlaps: bool = False
    shape: str = ""
    shape_p_value: float = np.nan
    #: For each state, its share of the case cells with the ends of its interval.
    state_fractions: Sequence[Sequence[float]] = ()
    #: The share of the controls in a state that the cases lack, and whether they gain none.
    lost_fraction: float = np.nan
    is_only_lost: bool = False
    #: For each state, the indices of its genes and their effects.
    signatures: Sequence[Any] = ()
    p_value: float = np.nan
    test: str = ""
    #: The kind of caution that limits the test, if any does.
    limit: str = ""
    adjusted_for: Sequence[str] = ()
    #: How much of the difference between the arms is RNA of other cell types, from 0 to 1.
    ambient_share: float = 0.0
    #: Whether the data holds other cell types, without which that share is unknown.
    has_other_types: bool = False


@dataclass(frozen=True, eq=False)
class FitResult:
    """Values for each of the fit's cells, and a result for each of its case sets."""

    scores: Floats = field(default_factory=lambda: np.empty(0))
    scan: Scan = field(default_factory=Scan)
    case_results: tuple[CaseResult, ...] = ()
    #: Empty where the strategy gives none.
    probabilities: Floats = field(default_factory=lambda: np.empty(0))
    #: Cells × states; empty unless there are several.
    state_scores: Floats = field(default_factory=lambda: np.empty((0, 0)))
    #: Cells × the probability and the score of a lost state; empty unless there is one.
    lost: Floats = field(default_factory=lambda: np.empty((0, 2)))
    #: Why there is no result, if there is none.
    skip_reason: str = ""

    def pack(self) -> dict[str, Any]:
        """Return it as plain arrays, for a checkpoint."""
        scan = (self.scan.chosen, self.scan.criterion, list(self.scan.values.items()))
        rest = [scan, list(map(asdict, self.case_results)), self.skip_reason]
        arrays = {name: getattr(self, name) for name in _ARRAYS}
        return arrays | {"rest": json.dumps(rest, default=lambda value: value.item())}

    @classmethod
    def unpack(cls, arrays: Mapping[str, Any]) -> Self:
        """Read what `pack` wrote."""
        (chosen, criterion, values), results, skip_reason = json.loads(str(arrays["rest"]))
        return cls(
            scan=Scan(chosen, criterion, dict(values)),
            case_results=tuple(CaseResult(**each) for each in results),
            skip_reason=skip_reason,
            **{name: arrays[name] for name in _ARRAYS},
        )


_ARRAYS = ("scores", "probabilities", "state_scores", "lost")
ALL_ALIKE = FitResult(skip_reason="its cells all have the same values, at least within each sample")
