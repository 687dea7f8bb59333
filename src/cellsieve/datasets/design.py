"""The planted truth that every dataset here shares: donors, a rare effect and a cell cycle."""

from numbers import Real

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..errors import InputError

PHASES = ("G1", "S", "G2M")
N_CYCLE_GENES = 60
N_DISEASE_GENES = 25


def check_between(option: str, value: object, most: float) -> None:
    """Refuse a share that is not between 0 and `most`."""
    if not isinstance(value, Real) or not 0 <= float(value) <= most:
        raise InputError(f"{option} must be a number from 0 to {most:g}, not {value!r}.")


def plant_cells(
    cell_type: pd.Categorical,
    n_donors: int,
    fraction: float,
    rng: np.random.Generator,
    order: NDArray[np.intp] | None = None,
) -> pd.DataFrame:
    """Deal cells to donors and phases, and mark some disease cells of the first type affected.

    With `order`, each run of `n_donors` cells in it gives one to every donor.
    """
    n_cells = len(cell_type)
    if order is None:
        donor = rng.permutation(np.arange(n_cells) + rng.integers(n_donors)) % n_donors
    else:
        rounds = np.tile(np.arange(n_donors), (-(-n_cells // n_donors), 1))
        donor = rng.permuted(rounds, axis=1).ravel()[np.argsort(order)]
    is_disease = donor >= n_donors // 2
    pseudotime = rng.random(n_cells)
    at_risk = np.flatnonzero(is_disease & (cell_type.codes == 0))
    affected = np.zeros(n_cells, dtype=bool)
    affected[rng.choice(at_risk, round(fraction * len(at_risk)), replace=False)] = True
    donors = [f"donor_{number:0{len(str(n_donors))}}" for number in range(1, n_donors + 1)]
    return pd.DataFrame(
        {
            "condition": pd.Categorical.from_codes(is_disease.astype(int), ["healthy", "disease"]),
            "donor": pd.Categorical.from_codes(donor, donors),
            "cell_type": cell_type,
            "phase": pd.Categorical.from_codes((pseudotime * len(PHASES)).astype(int), PHASES),
            "pseudotime": pseudotime,
            "truly_affected": affected,
        }
    )


def plant_genes(
    candidates: NDArray[np.intp], n_genes: int, rng: np.random.Generator
) -> tuple[pd.DataFrame, NDArray[np.float64]]:
    """Choose the planted genes among `candidates`.

    Returns the truth for `var`, and one profile over genes for each phase and then the disease.
    """
    chosen = rng.choice(candidates, N_CYCLE_GENES + N_DISEASE_GENES, replace=False)
    gene_sets = [*np.split(chosen[:N_CYCLE_GENES], len(PHASES)), chosen[N_CYCLE_GENES:]]
    profiles = np.zeros((len(gene_sets), n_genes))
    for profile, genes in zip(profiles, gene_sets, strict=True):
        profile[genes] = rng.dirichlet(np.full(len(genes), 10.0))
    truth = {"cycle_gene": profiles[:-1].any(axis=0), "disease_gene": profiles[-1] > 0}
    return pd.DataFrame(truth), profiles


def phase_activity(pseudotime: NDArray[np.float64]) -> NDArray[np.float64]:
    """Share each cell among the phases' genes, handing over smoothly round the cycle."""
    centers = (np.arange(len(PHASES)) + 0.5) / len(PHASES)
    activity = np.exp(5 * np.cos(2 * np.pi * (pseudotime[:, None] - centers)))
    return np.asarray(activity / activity.sum(axis=1, keepdims=True))
