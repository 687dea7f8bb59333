"""The HiDDEN paper's simulator: some case cells are hybrids of two populations."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray
from scipy import sparse

from ..errors import InputError, check_whole, count, not_found
from .design import check_between


def hybrid_mixture(
    adata: AnnData,
    key: str,
    *,
    unperturbed: Hashable,
    perturbed: Hashable,
    percent: float,
    strength: float = 1.0,
    n_case: int | None = None,
    layer: str | None = None,
    rng: int | np.random.Generator | None = 0,
) -> AnnData:
    """Build a case-control dataset with a known answer from two populations of real cells.

    As in Goeva et al. (2024), the control arm has only unperturbed cells, and `percent` of the
    case arm are hybrids. A hybrid keeps the total count `N` of a perturbed cell. It draws
    `ceil(strength × N)` counts from that cell's proportions and the rest from the mean proportions
    of all unperturbed cells. No cell is used twice.

    Parameters
    ----------
    adata
        Cells with raw counts. It is not changed.
    key
        The `obs` column that names the populations.
    unperturbed, perturbed
        Two values of that column, such as naive and memory B cells.
    percent
        Hybrids among the case cells, from 0 to 100.
    strength
        The perturbed cell's weight in a hybrid, from 0 to 1. At 1 the real cells are used as they
        are, since drawing again would only add noise.
    n_case
        Cells in the case arm. By default as many as the controls, if there are enough perturbed
        cells for that. All remaining unperturbed cells are controls.
    layer
        The layer with the counts, in place of `X`.
    rng
        The seed or generator.

    Returns
    -------
    AnnData
        Sparse counts in `X`, with the cells' own `obs` and `var`, and `obs["condition"]` (control,
        case) and `obs["truly_affected"]`. Columns of those names are kept as `source_condition`
        and `source_truly_affected`.
    """
    check_between("percent", percent, 100)
    check_between("strength", strength, 1)
    if unperturbed == perturbed:
        raise InputError("unperturbed and perturbed must name two different populations.")
    rng = np.random.default_rng(rng)
    plain, donors = (rng.permutation(_rows(adata, key, name)) for name in (unperturbed, perturbed))
    share = percent / 100
    if n_case is None:
        n_case = max(
            1, int(min(len(plain) / (2 - share), len(donors) / share if share else np.inf))
        )
    check_whole("n_case", n_case, 1)
    n_hybrids = round(share * n_case)
    n_control = len(plain) - (n_case - n_hybrids)
    if n_hybrids > len(donors) or n_control < 1:
        raise InputError(
            f"A case arm of {count(n_case, 'cell')} needs {n_hybrids:,} perturbed cells and over "
            f"{n_case - n_hybrids:,} unperturbed ones, but there are {len(donors):,} and "
            f"{len(plain):,}. Lower n_case."
        )

    rows = np.concatenate([plain, donors[:n_hybrids]])
    counts = _counts(adata, layer, rows)
    if strength < 1 and n_hybrids:
        hybrids = _mix(counts[len(plain) :], counts[: len(plain)], strength, rng)
        counts = sparse.vstack([counts[: len(plain)], hybrids], format="csr")
    obs = (
        pd.DataFrame(adata.obs)
        .iloc[rows]
        .rename(columns={name: f"source_{name}" for name in ("condition", "truly_affected")})
    )
    place = np.arange(len(rows))
    obs["condition"] = pd.Categorical.from_codes(1 * (place >= n_control), ["control", "case"])
    obs["truly_affected"] = place >= len(plain)
    order = np.argsort(rows)
    return AnnData(counts[order], obs=obs.iloc[order].copy(), var=adata.var.copy())


def _rows(adata: AnnData, key: str, name: Hashable) -> NDArray[np.intp]:
    if key not in adata.obs:
        raise not_found("obs column", key, adata.obs.columns)
    rows = np.flatnonzero(adata.obs[key].isin([name]))
    if not len(rows):
        raise not_found(key, name, pd.Series(adata.obs[key]).dropna().unique())
    return rows


def _counts(adata: AnnData, layer: str | None, rows: NDArray[np.intp]) -> sparse.csr_matrix:
    if layer is not None and layer not in adata.layers:
        raise not_found("layer", layer, filter(None, adata.layers))
    matrix: Any = adata.X if layer is None else adata.layers[layer]
    if matrix is not None:
        counts = sparse.csr_matrix(matrix[rows], dtype=np.float32)
        values = counts.data
        if np.isfinite(values).all() and (values >= 0).all() and (values == np.rint(values)).all():
            return counts
    raise InputError("Hybrids are drawn from raw counts. Name the layer that has them with layer=.")


def _mix(
    perturbed: sparse.csr_matrix,
    plain: sparse.csr_matrix,
    strength: float,
    rng: np.random.Generator,
) -> sparse.csr_matrix:
    centroid = (1 / np.maximum(plain.sum(axis=1, dtype=float).A1, 1)) @ plain
    hybrids = []
    for cell in perturbed:
        own = cell.toarray().ravel().astype(float)
        total = int(own.sum())
        # Rounded first, or 0.55 × 100 would have a ceiling of 56.
        n_own = int(np.ceil(round(strength * total, 6)))
        drawn = rng.multinomial(n_own, own / max(total, 1))
        drawn += rng.multinomial(total - n_own, centroid / centroid.sum())
        hybrids.append(sparse.csr_matrix(drawn, dtype=np.float32))
    return sparse.vstack(hybrids, format="csr")
