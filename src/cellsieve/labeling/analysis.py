"""One fit, from its embedding to scores and to an answer for each of its questions."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..compute import check_cancelled
from . import calibrated, published
from .binarize import split_threshold, threshold_for_top
from .comparisons import FitPlan
from .design import codes, sample_codes
from .options import Method
from .published import CountMarkers, Scan


@dataclass(frozen=True)
class Arms:
    """The design of one fit's cells, as integer codes.

    `part` is -1 for a control cell, and for a case cell the number of its question.
    """

    part: NDArray[np.int32]
    sample: NDArray[np.int64] | None
    pair: NDArray[np.int64] | None
    stratum: NDArray[np.int64] | None
    tested: tuple[bool, ...]

    @classmethod
    def of(cls, plan: FitPlan, design: pd.DataFrame, has_samples: bool) -> Self:
        rows = plan.rows()
        part = np.full(len(rows), -1, dtype=np.int32)
        for index, question in enumerate(plan.questions):
            part[np.searchsorted(rows, question.cases)] = index
        cells = design.iloc[rows]
        pair, stratum = codes(cells, "pair"), codes(cells, "stratum")
        return cls(
            part,
            sample_codes(cells) if has_samples else None,
            pair if pair.max() >= 0 else None,
            stratum if np.ptp(stratum) else None,
            tuple(question.test for question in plan.questions),
        )

    def rows_for(self, index: int) -> Any:
        """Index one question's cases and the controls of their strata; all, without a copy."""
        cases, controls = self.part == index, self.part < 0
        if self.stratum is not None:
            controls &= np.isin(self.stratum, self.stratum[cases])
        return slice(None) if (cases | controls).all() else cases | controls

    def design(self, rows: Any = slice(None)) -> calibrated.Design:
        sample, pair, stratum = (
            None if each is None else each[rows] for each in (self.sample, self.pair, self.stratum)
        )
        return calibrated.Design(self.part[rows] >= 0, sample, pair, stratum)


@dataclass(frozen=True)
class Answer:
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
    answers: tuple[Answer, ...]


def analyse(
    embedding: NDArray[np.float32], arms: Arms, method: Method, count_markers: CountMarkers
) -> FitResult:
    """Choose the components, score the cells, and test and split each question's cases."""
    scan = _scan(embedding, arms, method, count_markers)
    if method.binarize == "calibrated":
        n_pcs = None if method.n_pcs == "auto" else scan.chosen
        scored = calibrated.score_cells(
            embedding, arms.design(), n_pcs=n_pcs, classifier=method.classifier, rng=method.seed
        )
        scores = scored.scores
        if n_pcs is None:
            scan = Scan(scored.n_pcs, calibrated.CRITERION, dict(enumerate(scored.scan, 1)))
    else:
        is_case = arms.part >= 0
        centred = published.centred_on_controls(embedding[:, : scan.chosen], is_case, arms.stratum)
        scores = published.in_sample_scores(centred, is_case, method)

    answers = []
    for index, is_tested in enumerate(arms.tested):
        check_cancelled()
        rows = arms.rows_for(index)
        design = arms.design(rows)
        answer = _split(scores[rows], design, method)
        if is_tested:
            # On all components: the labels chose the number, so those alone would find too much.
            evidence = calibrated.effect_test(embedding[rows], design, rng=method.seed)
            answer = replace(
                answer, p_value=evidence.p_value, test=evidence.test, note=evidence.note
            )
        answers.append(answer)
    return FitResult(scores, scan, tuple(answers))


def _scan(
    embedding: NDArray[np.float32], arms: Arms, method: Method, count_markers: CountMarkers
) -> Scan:
    """Run the scan that `n_pcs` names. Calibrated scoring has its own for "auto"."""
    scans_by_aic = method.binarize != "calibrated" and method.use_rep is None
    if method.fixed_pcs or (method.n_pcs == "auto" and not scans_by_aic):
        return Scan(embedding.shape[1])
    is_case = arms.part >= 0
    centred = published.centred_on_controls(embedding, is_case, arms.stratum)
    if method.n_pcs == "de":
        return published.scan_by_markers(centred, arms.part, method, count_markers)
    if method.n_pcs == "ks":
        return published.scan_by_ks(centred, is_case, method)
    return published.scan_by_aic(centred, is_case)


def _split(scores: NDArray[np.float64], design: calibrated.Design, method: Method) -> Answer:
    cases, controls = scores[design.is_case], scores[~design.is_case]
    if method.binarize != "calibrated":
        threshold = split_threshold(method.binarize, cases, controls, method.seed)
        return Answer(threshold, float(np.mean(cases > threshold)))
    split = calibrated.split_scores(scores, design)
    return Answer(
        threshold_for_top(cases, int(np.count_nonzero(cases >= split.threshold))),
        split.fraction,
        split.fraction_low,
        split.fraction_high,
        split.is_lower_bound,
        split.shape,
        split.shape_p_value,
    )
