"""The label column, and the tables that count it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special

from ..matrix import Rows
from ..stats import Codes, combine_codes, count_interval
from .cautions import MANY_CONTROLS
from .design import Design

LABELS = ("control", "unaffected", "affected")
SIGNATURE_COLUMNS = {
    **dict.fromkeys(["group", "level", "state", "gene", "gene_id"], object),
    "effect": np.float64,
}
SAMPLE_KEYS = ["group", "level", "sample"]
# The share of the controls, and that share over the cases', from which they have a state too.
_MIN_IN_CONTROLS, _MIN_RATIO_IN_CONTROLS = 0.05, 0.2
# Controls deep in the state must be this many, and this many times what a normal tail holds.
_MIN_DEEP, _MIN_OVER_TAIL = 5, 3


def label_column(
    scores: NDArray[np.float64], is_control: NDArray[np.bool_], affected: NDArray[np.bool_]
) -> pd.Categorical:
    """Label every cell that has a score."""
    label = np.select([np.isnan(scores), is_control, affected], [-1, 0, 2], 1)
    return pd.Categorical.from_codes(label.astype(np.int8), pd.Index(LABELS, dtype=object))


def state_column(state_scores: Any, affected: NDArray[np.bool_]) -> pd.Categorical:
    """Number each affected cell's state from 1. `state_scores` is None where there is only one."""
    state = np.zeros(len(affected), np.int8)
    if state_scores is not None:
        state[affected] = np.nan_to_num(state_scores[affected], nan=-1).argmax(axis=1)
    names = pd.Index(list(map(str, range(1, state.max(initial=0) + 2))), dtype=object)
    return pd.Categorical.from_codes(np.where(affected, state, -1), names)


def expected_false_share(probability: NDArray[np.float64] | None) -> float:
    """Give the share of these labelled cells that is expected to be unaffected."""
    if probability is None or not (probability > 0).any():
        return np.nan
    return float(1 - probability.mean())


def settled_fdr(row: Mapping[str, Any]) -> float:
    """Give a row's `fdr`, or NaN where far more of the controls pass the threshold.

    Then it is low only because nearly all case cells are taken to be affected, and no score tells.
    """
    return np.nan if row["control_fraction"] - row["fdr"] >= MANY_CONTROLS else float(row["fdr"])


def controls_have_state(
    controls: NDArray[np.float64], labeled: NDArray[np.float64], n_cases: int
) -> bool:
    """Say from the scores whether controls are in the labelled cells' state, and not only near it.

    Half of a state lies beyond its median, where the tail of the other cells has run out.
    """
    if not (len(controls) and len(labeled)):
        return False
    x, middle = (special.logit(np.clip(s, 1e-7, 1 - 1e-7)) for s in (controls, np.median(labeled)))
    low, center = np.quantile(x, [0.16, 0.5])
    deep, tail = np.mean(x >= middle), special.ndtr((center - middle) / (center - low + 1e-12))
    least = max(_MIN_IN_CONTROLS, _MIN_RATIO_IN_CONTROLS * len(labeled) / n_cases) / 2
    return bool(deep >= max(least, _MIN_OVER_TAIL * tail, _MIN_DEEP / len(x)))


class ControlsAbove:
    """Counts the controls above each comparison's threshold, for the table of samples."""

    def __init__(self, design: Design) -> None:
        self._design = design
        self._sums, self._counts = np.zeros(len(design)), np.zeros(len(design), np.float32)

    def add(self, cases: Rows, controls: Rows, scores: Any, threshold: float) -> float:
        """Take the controls' `scores`, and return the share above the threshold.

        A case cell gets the share of its own donor's controls, or else of all.
        """
        above, design = scores > threshold, self._design
        share = float(above.mean()) if len(above) else np.nan
        of_cases: Any = share
        if design.pair is not None:
            by_pair = pd.Series(above).groupby(design.pair[controls]).mean()
            of_cases = by_pair.drop(-1, errors="ignore").reindex(design.pair[cases])
            of_cases = of_cases.fillna(share).to_numpy()
        for rows, values in (controls, above), (cases, of_cases):
            self._sums[rows] += values
            self._counts[rows] += 1
        return share

    @property
    def by_cell(self) -> NDArray[np.float64]:
        return np.asarray(self._sums / np.where(self._counts > 0, self._counts, np.nan))


def cells_by_sample(design: pd.DataFrame, chosen: Any = True) -> tuple[pd.DataFrame, Codes]:
    """Count the `chosen` cells of each group's samples. Give each cell's label in that table."""
    keys = [design[name].cat.codes.to_numpy() for name in SAMPLE_KEYS]
    is_chosen = np.broadcast_to(chosen, len(design))
    # pandas' groupby takes several times the memory, which an atlas notices.
    sample = combine_codes(*keys, design["is_control"].to_numpy(), is_chosen)
    sizes = np.bincount(sample)
    one = np.empty(len(sizes), np.intp)
    one[sample] = np.arange(len(sample))
    table = (
        design.iloc[one][[*SAMPLE_KEYS, "is_control"]].reset_index(drop=True).assign(n_cells=sizes)
    )
    return table[is_chosen[one]].dropna().astype(dict.fromkeys(SAMPLE_KEYS, object)), sample


def sample_table(
    design: pd.DataFrame,
    scores: NDArray[np.float64],
    thresholds: NDArray[np.float64],
    affected: NDArray[np.bool_],
    controls_above: Any = np.nan,
) -> pd.DataFrame:
    """Count each sample's affected cells. Each argument has one value a cell."""
    table, sample = cells_by_sample(design, ~np.isnan(scores))

    def total(values: Any) -> Any:
        return np.bincount(sample, np.broadcast_to(values, len(sample)))[table.index]

    highest, is_known = np.full(sample.max() + 1, np.nan), ~np.isnan(controls_above)
    np.fmax.at(highest, sample, thresholds)
    table = table.assign(
        n_affected=total(affected).astype(np.int64),
        mean_score=total(scores) / table["n_cells"],
        threshold=highest[table.index],
        control_fraction=pd.Series(total(np.where(is_known, controls_above, 0)), table.index)
        / total(is_known),
    ).reset_index(drop=True)
    low, high = count_interval(table["n_affected"].to_numpy(), table["n_cells"].to_numpy())
    # Without a threshold no cell could be labelled, so the count bounds nothing.
    high = np.where(table["threshold"].isna(), np.nan, high)
    table.insert(6, "fraction", table["n_affected"] / table["n_cells"])
    table.insert(7, "fraction_low", low)
    # A control cell is never called affected, so that zero is no estimate.
    table.insert(8, "fraction_high", np.where(table["is_control"], 0.0, high))
    return table


def labeled_share(samples: pd.DataFrame) -> dict[str, float]:
    """Give the share of these samples' cells that is labelled, with a 95 % interval.

    The interval allows for the spread between samples, and is never narrower than counting error.
    """
    affected, cells = samples["n_affected"].to_numpy(), samples["n_cells"].to_numpy()
    share, n_samples = affected.sum() / cells.sum(), len(samples)
    low, high = count_interval(affected.sum(), cells.sum())
    if n_samples > 1:
        spread = np.sum((affected - share * cells) ** 2) * n_samples / (n_samples - 1)
        margin = special.stdtrit(n_samples - 1, 0.975) * np.sqrt(spread) / cells.sum()
        low, high = max(min(low, share - margin), 0), min(max(high, share + margin), 1)
    return {"fraction": float(share), "fraction_low": float(low), "fraction_high": float(high)}
