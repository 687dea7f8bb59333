"""The default marker test, which allows for learnt labels and for differences between samples.

It joins two independent pieces of evidence. Within samples: affected against unaffected cells,
less the same contrast among controls. Between samples: case against control means, which is all
there is when every case cell is affected, and is also the test of the original labels.
"""

import numpy as np
import pandas as pd
from scipy import special

from ..matrix import Matrix
from ..stats import Floats, benjamini_hochberg, group_sums, moderate, t_to_z, two_sided
from .comparisons import LabeledCells
from .composition import common_shift, sensitivity
from .moments import EffectScale, Measures, describe, map_values
from .procedure import Procedure, gene_table
from .replicates import Replicates
from .reweighting import contrast_weights

MIN_CELLS_EXPRESSING = 10
# No correction is exact. With this share of each counted as error, what it leaves does not turn
# significant however many cells there are.
_CORRECTION_ERROR = 0.25
# A float32 score cannot come closer to 1.
_SCORE_MARGIN = 1e-7
_FAINT = 1e-9
_TINY = 1e-30


def confirmed(filtered: Measures, unfiltered: Measures) -> Measures:
    """Keep each gene's weaker evidence of two, and none where they point opposite ways."""
    return {**filtered, "scores": _nearer_zero(filtered["scores"], unfiltered["scores"])}


def _nearer_zero(first: Floats, second: Floats) -> Floats:
    """Take the smaller of two values in size, or zero where their signs differ."""
    return np.asarray(np.median([first, second, np.zeros_like(first)], axis=0))


class Controlled(Procedure):
    alpha = 0.1

    def __init__(self, cells: LabeledCells) -> None:
        self._affected = cells.affected
        self._cells_are_replicates = not cells.design.has_samples
        self._parts = parts = Replicates.of(cells.design)
        score = special.logit(np.clip(cells.score, _SCORE_MARGIN, 1 - _SCORE_MARGIN))
        weights = contrast_weights(score, cells.affected, parts.part, parts.is_case, parts.stratum)
        self._weights = weights.astype(np.float32)
        self._noise = np.bincount(parts.part, weights**2)
        # What each contrast finds in the score is how much of a marker's change it would see.
        self._signal = np.bincount(parts.part, weights * score)
        self._signal_between = parts.arm_contrast() @ (np.bincount(parts.part, score) / parts.sizes)

        noise = np.bincount(parts.replicate, self._noise)
        is_case = np.bincount(parts.replicate, parts.is_case) > 0
        informative = noise > 1e-9 * max(noise.sum(), 1)
        self._arms = [arm for arm in (informative & is_case, informative & ~is_case) if arm.any()]
        self._has_between = self._cells_are_replicates or parts.df > 0
        if not self._arms and not self._has_between:
            self.skip_reason = (
                "every case cell is affected and there is one sample an arm, so the condition "
                "cannot be told from the sample; method='wilcoxon' lists what differs"
            )

    @property
    def bytes_per_gene(self) -> int:
        return 16 * len(self._parts.sizes)

    def measure(self, x: Matrix) -> Measures:
        parts, weights = self._parts, self._weights.astype(np.float64)
        sizes, n_parts = parts.sizes[:, None], len(parts.sizes)
        squares = map_values(x, np.square)
        means = group_sums(x, parts.part, n_parts) / sizes
        scatter = np.maximum(group_sums(squares, parts.part, n_parts) - sizes * means**2, 0)
        variance = scatter.sum(axis=0) / max(len(weights) - n_parts, 1)

        # A rare gene's variance grows with its mean, so the larger of two estimates is used: the
        # one pooled over all cells, and the one from the cells that carry the weight.
        sums = group_sums(x, parts.part, n_parts, weights)
        weighted_scatter = (
            group_sums(squares, parts.part, n_parts, weights**2)
            - 2 * means * group_sums(x, parts.part, n_parts, weights**2)
            + self._noise[:, None] * means**2
        )
        within = np.maximum(self._noise.sum() * variance, weighted_scatter.sum(axis=0)) + _TINY
        contrast = parts.arm_contrast()
        share = contrast**2 / parts.sizes
        between = np.maximum(share.sum() * variance, (share / parts.sizes) @ scatter) + _TINY
        return {
            **describe(x, self._affected),
            "varies": (variance > 1e-10 * np.square(means).mean(axis=0)).astype(np.float64),
            "within": sums.sum(axis=0),
            "within_controls": sums[~parts.is_case].sum(axis=0),
            "within_variance": within,
            "within_ratio": self._scatter_of_slopes(sums) * self._noise.sum() / within,
            "between": contrast @ means,
            "between_variance": between,
            "between_ratio": parts.arm_variance(means) / between,
        }

    def _scatter_of_slopes(self, sums: Floats) -> Floats:
        """Measure how far the replicates of an arm disagree on the contrast within them."""
        parts = self._parts
        noise, signal = (np.bincount(parts.replicate, v) for v in (self._noise, self._signal))
        sums, scatter = parts.by_replicate(sums), np.zeros(sums.shape[1])
        for arm in self._arms:
            precision = signal[arm] / noise[arm]
            slope = precision @ sums[arm] / (precision @ signal[arm] + _TINY)
            scatter += (1 / noise[arm]) @ (sums[arm] - np.outer(signal[arm], slope)) ** 2
        return scatter / max(self._df_within, 1)

    @property
    def _df_within(self) -> int:
        return sum(int(arm.sum()) - 1 for arm in self._arms)

    def pool(self, measures: Measures, scale: EffectScale) -> Measures:
        n_affected, n_rest = self._affected.sum(), (~self._affected).sum()
        expressing = np.rint(measures["share"] * n_affected + measures["share_rest"] * n_rest)
        tested = (expressing >= MIN_CELLS_EXPRESSING) & (measures["varies"] > 0)
        scores = np.zeros((2, len(tested)))
        if tested.any():
            kept = {name: values[tested] for name, values in measures.items()}
            scores[:, tested] = self._scores(kept, expressing[tested], scale)
        return {**measures, "scores": scores, "tested": tested.astype(np.float64)}

    def conclude(self, measures: Measures, scale: EffectScale, alpha: float) -> pd.DataFrame:
        scores, tested = measures["scores"], measures["tested"] > 0
        p_values, adjusted = two_sided(scores), np.ones_like(scores)
        adjusted[:, tested] = benjamini_hochberg(p_values[:, tested])
        return gene_table(measures, scale, scores[0], p_values[0], adjusted[0], adjusted[1], alpha)

    def _scores(self, measures: Measures, expressing: Floats, scale: EffectScale) -> Floats:
        """Return z-scores under the refined labels and under the original ones."""
        response = np.zeros_like(expressing)
        if scale.log_base is not None:
            response = sensitivity(measures["mean_rest"], measures["share_rest"], scale.log_base)

        def standardize(name: str, df: int, subtracted: Floats | float) -> tuple[Floats, Floats]:
            df_samples = 0 if self._cells_are_replicates else df
            ratio, df_total = moderate(measures[f"{name}_ratio"], df_samples, expressing)
            variance = measures[f"{name}_variance"] * ratio
            shift = common_shift(measures[name], np.sqrt(variance), response)
            error = np.sqrt(variance + _CORRECTION_ERROR**2 * (subtracted**2 + shift**2))
            # The shift may explain a difference away, but never make one.
            contrast = _nearer_zero(measures[name], measures[name] - shift)
            return t_to_z(contrast / error, df_total), error

        within = between = weight_within = weight_between = np.zeros_like(expressing)
        if self._arms:
            within, error = standardize("within", self._df_within, measures["within_controls"])
            weight_within = max(self._signal.sum(), _FAINT) / error
        if self._has_between:
            between, error = standardize("between", self._parts.df, 0)
            weight_between = max(float(self._signal_between), _FAINT) / error
        joined = weight_within * within + weight_between * between
        return np.stack([joined / np.hypot(weight_within, weight_between), between])
