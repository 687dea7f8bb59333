"""The label column, and the tables that count it."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special

from ..stats import count_interval

LABELS = ("control", "unaffected", "affected")
SAMPLE_KEYS = ["group", "level", "sample"]


def label_column(
    scores: NDArray[np.float64], is_control: NDArray[np.bool_], affected: NDArray[np.bool_]
) -> pd.Categorical:
    """Label every cell that has a score."""
    label = np.select([np.isnan(scores), is_control, affected], [-1, 0, 2], 1)
    return pd.Categorical.from_codes(label.astype(np.int8), pd.Index(LABELS, dtype=object))


def sample_table(
    design: pd.DataFrame,
    scores: NDArray[np.float64],
    thresholds: NDArray[np.float64],
    affected: NDArray[np.bool_],
) -> pd.DataFrame:
    """Count each sample's affected cells. Each argument has one value a cell."""
    cells = design[[*SAMPLE_KEYS, "is_control"]].assign(
        score=scores, threshold=thresholds, affected=affected
    )
    table = (
        cells[~np.isnan(scores)]
        .groupby(SAMPLE_KEYS, observed=True)
        .agg(
            is_control=("is_control", "first"),
            n_cells=("score", "size"),
            n_affected=("affected", "sum"),
            mean_score=("score", "mean"),
            threshold=("threshold", "first"),
        )
        .reset_index()
        .astype(dict.fromkeys(SAMPLE_KEYS, object))
    )
    low, high = count_interval(table["n_affected"].to_numpy(), table["n_cells"].to_numpy())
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
