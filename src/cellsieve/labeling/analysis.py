"""One fit, from its embedding to scores and to an answer for each of its questions."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ..compute import check_cancelled
from ..results import Design
from . import published
from .binarize import split_threshold, threshold_for_top
from .comparisons import FitPlan
from .components import CRITERION
from .effect import effect_test
from .params import HiddenParams
from .published import CountMarkers, Scan
from .scoring import score_cells
from .split import split_scores


@dataclass(frozen=True)
class FitCells:
    """The cells of one fit. `part` is -1 for a control, and for a case cell its case set."""

    design: Design
    part: NDArray[np.int32]
    tested: tuple[bool, ...]

    @classmethod
    def of(cls, plan: FitPlan, study: Design) -> Self:
        rows = plan.rows()
        part = np.full(len(rows), -1, dtype=np.int32)
        for index, case_set in enumerate(plan.case_sets):
            part[np.searchsorted(rows, case_set.cases)] = index
        return cls(study.subset(rows), part, tuple(case_set.test for case_set in plan.case_sets))

    def rows_for(self, index: int) -> Any:
        """Index one case set and the controls of its strata; all, without a copy."""
        cases, controls = self.part == index, self.part < 0
        if (stratum := self.design.stratum) is not None:
            controls &= np.isin(stratum, stratum[cases])
        return slice(None) if (cases | controls).all() else cases | controls


@dataclass(frozen=True)
class CaseResult:
    """What a fit says of some of its case cells, before anything is called."""

    threshold: float
    fraction: float
    fraction_low: float = np.nan
    fraction_high: float = np.nan
    is_lower_bound: bool = False
    shape: str = ""
    shape_p_value: float = np.nan
    p_value: float = np.nan
    test: str = ""
    note: str = ""


@dataclass(frozen=True)
class FitResult:
    """A score for each of the fit's cells, and an answer for each of its questions."""

    scores: NDArray[np.float64]
    scan: Scan
    case_results: tuple[CaseResult, ...]


def analyze(
    embedding: NDArray[np.float32],
    arms: FitCells,
    params: HiddenParams,
    count_markers: CountMarkers,
) -> FitResult:
    """Choose the components, score the cells, and test and split each question's cases."""
    scan = _scan(embedding, arms, params, count_markers)
    if params.binarize == "calibrated":
        n_pcs = None if params.n_pcs == "auto" else scan.chosen
        scored = score_cells(
            embedding, arms.design, n_pcs=n_pcs, classifier=params.classifier, rng=params.seed
        )
        scores = scored.scores
        if n_pcs is None:
            scan = Scan(scored.n_pcs, CRITERION, dict(enumerate(scored.scan, 1)))
    else:
        is_case = arms.part >= 0
        centered = published.centered_on_controls(
            embedding[:, : scan.chosen], is_case, arms.design.stratum
        )
        scores = published.in_sample_scores(centered, is_case, params)

    case_results = []
    for index, is_tested in enumerate(arms.tested):
        check_cancelled()
        rows = arms.rows_for(index)
        design = arms.design.subset(rows)
        case_result = _split(scores[rows], design, params)
        if is_tested:
            # On all components: the labels chose the number, so those alone would find too much.
            evidence = effect_test(embedding[rows], design, rng=params.seed)
            case_result = replace(
                case_result, p_value=evidence.p_value, test=evidence.test, note=evidence.note
            )
        case_results.append(case_result)
    return FitResult(scores, scan, tuple(case_results))


def _scan(
    embedding: NDArray[np.float32],
    arms: FitCells,
    params: HiddenParams,
    count_markers: CountMarkers,
) -> Scan:
    """Run the scan that `n_pcs` names. Calibrated scoring has its own for "auto"."""
    scans_by_aic = params.binarize != "calibrated" and params.use_rep is None
    if params.fixed_pcs or (params.n_pcs == "auto" and not scans_by_aic):
        return Scan(embedding.shape[1])
    is_case = arms.part >= 0
    centered = published.centered_on_controls(embedding, is_case, arms.design.stratum)
    if params.n_pcs == "de":
        return published.scan_by_markers(centered, arms.part, params, count_markers)
    if params.n_pcs == "ks":
        return published.scan_by_ks(centered, is_case, params)
    return published.scan_by_aic(centered, is_case)


def _split(scores: NDArray[np.float64], design: Design, params: HiddenParams) -> CaseResult:
    cases, controls = scores[design.is_case], scores[~design.is_case]
    if params.binarize != "calibrated":
        threshold = split_threshold(params.binarize, cases, controls, params.seed)
        return CaseResult(threshold, float(np.mean(cases > threshold)))
    split = split_scores(scores, design)
    return CaseResult(
        threshold_for_top(cases, int(np.count_nonzero(cases >= split.threshold))),
        split.fraction,
        split.fraction_low,
        split.fraction_high,
        split.is_lower_bound,
        split.shape,
        split.shape_p_value,
    )
