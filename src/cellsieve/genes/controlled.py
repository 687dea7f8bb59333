"""The default marker test, which allows for learnt labels and for differences between samples.

It joins two independent pieces of evidence. Within samples: affected against unaffected cells,
less the same contrast among controls. Between samples: case against control means, which is all
there is when every case cell is affected, and is also the test of the original labels. Both
are taken at equal depth, and net of the covariates.
"""

import numpy as np
import pandas as pd
from scipy import special

from ..compute import check_cancelled, even_blocks
from ..stats import Floats, benjamini_hochberg, moderate, t_to_z, two_sided
from .adjustment import Adjustment
from .comparisons import LabeledCells
from .composition import common_shift, depth_trend, sensitivity
from .equal_depth import CellDepths, kept_shares
from .moments import EffectScale, Measures, by_term, described, join_strips
from .procedure import Procedure, gene_table
from .reweighting import contrast_weights
from .tally import CellTally, Sums

MIN_CELLS_EXPRESSING = 10
# No correction is exact. With this share of each counted as error, what it leaves does not turn
# significant however many cells there are.
_CORRECTION_ERROR, _SIZE_FACTOR_ERROR = 0.25, 0.1
# A float32 score cannot come closer to 1.
_SCORE_MARGIN = 1e-7
# Among more samples, their size factors take memory and add little power.
_MAX_SIZE_FACTORS = 200
# Thousands of samples are taken a few genes at a time, so that working copies stay small.
_ENTRIES_AT_ONCE = 1 << 19
_FAINT = 1e-9
_TINY = 1e-30


def confirmed(filtered: Measures, unfiltered_scores: Floats) -> Measures:
    """Keep each gene's weaker evidence of two, and none where they point opposite ways."""
    return {**filtered, "scores": nearer_zero(filtered["scores"], unfiltered_scores)}


def nearer_zero(first: Floats, second: Floats) -> Floats:
    """Take the smaller of two values in size, or zero where their signs differ."""
    return np.asarray(np.median([first, second, np.zeros_like(first)], axis=0))


class Controlled(Procedure):
    alpha = 0.1
    is_controlled = True
    bytes_per_sample = 24

    def __init__(self, cells: LabeledCells, depths: CellDepths | None) -> None:
        design = cells.design
        self._affected, self._is_called = cells.affected, bool(cells.state)
        self._cells_are_replicates = not design.has_samples
        self._adjustment = Adjustment.of(design)
        keep = kept_shares(depths.depths, design, self._adjustment) if depths else None
        self._parts = parts = self._adjustment.parts

        score = special.logit(np.clip(cells.score, _SCORE_MARGIN, 1 - _SCORE_MARGIN))
        weights = np.zeros(len(score))
        if self._is_called:
            weights = contrast_weights(
                score, cells.affected, parts.part, parts.is_case, parts.stratum, parts.balance()
            )
        self._weighted_covariates = self._adjustment.weighted(weights)
        self._noise = np.bincount(parts.part, weights**2)
        # What each contrast finds in the score is how much of a marker's change it would see.
        self._signal = np.bincount(parts.part, weights * score)
        self._signal_between = parts.model.contrast @ (np.bincount(parts.part, score) / parts.sizes)

        noise = np.bincount(parts.replicate, self._noise)
        is_case = np.bincount(parts.replicate, parts.is_case) > 0
        informative = noise > 1e-9 * max(noise.sum(), 1)
        self._arms = [arm for arm in (informative & is_case, informative & ~is_case) if arm.any()]
        self.tally = CellTally(
            (parts.model.contrast / parts.sizes) ** 2,
            cells.affected,
            parts.part,
            weights.astype(np.float32) if self._arms else None,
            self._adjustment.terms if self._adjustment.n_slopes else None,
            keep,
        )
        has_replicates = self._cells_are_replicates or parts.df > 0
        self._has_between = has_replicates and not parts.is_confounded
        if not self._arms and not self._has_between:
            which = "every case cell is affected" if self._is_called else "no cell is called"
            rival = "the covariates" if has_replicates else "the sample, with so few samples"
            self.skip_reason = (
                f"{which} and the condition cannot be told from {rival}; method='wilcoxon' lists "
                "what differs"
            )

    def from_sums(self, totals: Sums) -> Measures:
        """Reduce the tally of all cells to a few numbers a gene."""
        n_rows, n_genes = len(totals["parts"]) + len(totals["terms"]), totals["parts"].shape[1]
        strips = even_blocks(n_genes, max(1, _ENTRIES_AT_ONCE // n_rows))
        cut = ({name: own[:, strip.rows] for name, own in totals.items()} for strip in strips)
        return join_strips(list(map(self._measure, cut)))

    def _measure(self, totals: Sums) -> Measures:
        check_cancelled()
        observed = described(by_term(totals["observed"]), self._affected)
        parts, adjustment, shares = self._parts, self._adjustment, self.tally.shares
        n_parts, by_part = len(parts.sizes), by_term(totals["parts"])
        in_rest, in_affected, squares, shared_squares, weighted_squares = totals["whole"][0].T
        means = by_part[0] / parts.sizes[:, None]
        # Sums of squares within the parts: of all alike, and of each by its share in the contrast.
        of_means = by_part[0] * means
        scatter = np.maximum(squares - of_means.sum(axis=0), 0)
        shared_scatter = np.maximum(shared_squares - shares @ of_means, 0)
        df = max(len(parts.part) - n_parts, 1)
        varies = scatter / df > 1e-10 * np.square(means).mean(axis=0)
        slopes = adjustment.slopes(totals["terms"], by_part[0])
        # The share of each gene's variance within the parts that the covariates leave.
        left = 1 - np.square(slopes).sum(axis=0) / (scatter + _TINY)
        left = np.maximum(left, _FAINT) * df / max(df - adjustment.n_slopes, 1)
        variance = left * scatter / df

        # A rare gene's variance grows with its mean, so the larger of two estimates is used: the
        # one pooled over all cells, and the one from the cells that carry the weight.
        contrast = parts.model.contrast
        between = np.maximum(shares @ parts.sizes * variance, left * shared_scatter)
        imbalance = contrast @ adjustment.offsets
        between += imbalance @ imbalance * variance + _TINY
        adjusted = means - adjustment.offsets @ slopes
        measures = {
            **observed,
            "equalized": np.stack([in_affected, in_rest]) / observed["sizes"],
            "varies": varies.astype(np.float64),
            "between": contrast @ adjusted,
            "between_subtracted": imbalance @ slopes,
            "between_variance": between,
            "between_ratio": parts.arm_variance(adjusted) / between,
        }
        if n_parts <= _MAX_SIZE_FACTORS:
            measures["errors"] = parts.model.errors(adjusted) / parts.model.roots
        if not self._arms:
            return measures

        explained = self._weighted_covariates @ slopes
        sums = by_part[1] - explained
        weighted_scatter = (
            weighted_squares - 2 * (means * by_part[2]).sum(axis=0) + self._noise @ means**2
        )
        within = np.maximum(self._noise.sum() * variance, left * weighted_scatter) + _TINY
        return measures | {
            "within": sums.sum(axis=0),
            "within_subtracted": np.hypot(sums[~parts.is_case].sum(axis=0), explained.sum(axis=0)),
            "within_variance": within,
            "within_ratio": self._scatter_of_slopes(sums) * self._noise.sum() / within,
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
            kept = {name: values[..., tested] for name, values in measures.items()}
            scores[:, tested] = self._scores(kept, expressing[tested], scale)
        return {**measures, "scores": scores, "tested": tested.astype(np.float64)}

    def conclude(self, measures: Measures, scale: EffectScale, alpha: float) -> pd.DataFrame:
        scores, tested = measures["scores"], measures["tested"] > 0
        p_values, adjusted = two_sided(scores), np.ones_like(scores)
        adjusted[:, tested] = benjamini_hochberg(p_values[:, tested])
        table = gene_table(measures, scale, scores[0], p_values[0], adjusted[0], adjusted[1], alpha)
        mean, mean_rest = measures["equalized"]
        return table.assign(effect=scale.effect(mean, mean_rest, measures["sizes"]))

    def _scores(self, measures: Measures, expressing: Floats, scale: EffectScale) -> Floats:
        """Return z-scores under the refined labels and under the original ones."""
        response = np.zeros_like(expressing)
        if scale.log_base is not None:
            response = sensitivity(measures["mean_rest"], measures["share_rest"], scale.log_base)

        has_counts = self.tally.keep is not None
        if has_counts and "errors" in measures and not self._cells_are_replicates:
            # Each sample's size factor, as in DESeq2: a few abundant genes sway a cell's total.
            errors, variance = measures["errors"], measures["between_variance"]
            errors = errors - [common_shift(each, np.sqrt(variance), response) for each in errors]
            measures = {**measures, "between_ratio": self._parts.arm_variance(errors) / variance}

        def standardize(name: str, df: int) -> tuple[Floats, Floats]:
            subtracted = measures[f"{name}_subtracted"]
            df_samples = 0 if self._cells_are_replicates else df
            ratio, df_total = moderate(
                measures[f"{name}_ratio"],
                df_samples,
                expressing,
                within_donors=name == "within" or self._parts.is_paired,
            )
            variance = measures[f"{name}_variance"] * ratio
            shift = common_shift(measures[name], np.sqrt(variance), response)
            if name == "between" and not has_counts and scale.log_base is not None:
                shift = depth_trend(measures[name], measures["mean_rest"], measures["share_rest"])
            contrast, doubt = measures[name] - shift, _SIZE_FACTOR_ERROR * shift
            if name == "within" or not has_counts:
                # This shift is rougher. It may explain a difference away, but never make one.
                contrast, doubt = nearer_zero(measures[name], contrast), _CORRECTION_ERROR * shift
            error = np.sqrt(variance + (_CORRECTION_ERROR * subtracted) ** 2 + doubt**2)
            return t_to_z(contrast / error, df_total), error

        within = between = weight_within = weight_between = np.zeros_like(expressing)
        if self._arms:
            within, error = standardize("within", self._df_within)
            weight_within = max(self._signal.sum(), _FAINT) / error
        if self._has_between:
            between, error = standardize("between", self._parts.df)
            weight_between = max(float(self._signal_between), _FAINT) / error
        joined = weight_within * within + weight_between * between
        joined /= np.maximum(np.hypot(weight_within, weight_between), _TINY)
        return np.stack([joined if self._arms else between, between])
