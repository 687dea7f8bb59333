"""The paper's two ways to split case cells, each as a threshold on the score."""

import numpy as np
from numpy.typing import NDArray

_CONTROL_QUANTILE = 0.99


def split_threshold(
    method: str, cases: NDArray[np.float64], controls: NDArray[np.float64], seed: int = 0
) -> float:
    """Find the score above which case cells are affected, by "kmeans" or "gmm"."""
    ceiling = float(np.quantile(controls, _CONTROL_QUANTILE))
    if cases.min() > ceiling:
        # No case cell looks like a control, so two clusters would only split rounding error.
        return (ceiling + float(cases.min())) / 2
    if np.ptp(cases) == 0:
        return float(cases[0])
    threshold = _two_means(cases)
    return threshold if method == "kmeans" else _two_gaussians(cases, threshold, seed)


def threshold_for_top(scores: NDArray[np.float64], n_above: int) -> float:
    """Find the threshold that the `n_above` highest scores exceed, midway between two scores."""
    # A score of exactly 0 can only exceed a threshold just under it.
    lowest = 0.0 if scores.min() > 0 else -1e-9
    edges = np.concatenate([[1.0], np.sort(scores)[::-1], [lowest]])
    return float(edges[n_above : n_above + 2].mean())


def _two_means(scores: NDArray[np.float64]) -> float:
    """In one dimension the best two clusters are found exactly, by trying every cut."""
    ordered = np.sort(scores)
    below = np.arange(1, len(ordered), dtype=np.float64)
    shortfall = np.cumsum(ordered - ordered.mean())[:-1]
    cut = int(np.argmax(shortfall**2 / (below * (len(ordered) - below))))
    return float(ordered[cut : cut + 2].mean())


def _two_gaussians(scores: NDArray[np.float64], start: float, seed: int) -> float:
    """Cut where the upper component takes over: a wide one would claim the lowest scores too."""
    from sklearn.mixture import GaussianMixture

    ordered = np.sort(scores)
    mixture = GaussianMixture(2, max_iter=1000, random_state=seed % 2**32).fit(ordered[:, None])
    is_upper = mixture.predict(ordered[:, None]) == mixture.means_.argmax()
    rises = np.flatnonzero(~is_upper[:-1] & is_upper[1:])
    return float(ordered[rises[0] : rises[0] + 2].mean()) if len(rises) else start
