"""A simulated tissue, from which any number of cells can be drawn.

A cell's expected counts are a sum of gene programs: its type, its donor, a few continuous
states, the cell cycle and the disease. Drawing molecules from programs, not a count for each
gene, makes the cost follow the counts that are there.
"""

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray
from scipy import sparse

from ..errors import check_whole
from .design import (
    N_CYCLE_GENES,
    N_DISEASE_GENES,
    check_between,
    phase_activity,
    plant_cells,
    plant_genes,
)

CELL_TYPES = {"monocyte": 0.4, "T cell": 0.35, "B cell": 0.25}
N_STATES = 8

# Each program's share of a cell's molecules.
_TYPE, _DONOR, _STATES, _CYCLE, _DISEASE_AT_REST, _DISEASE_GAIN = 0.63, 0.04, 0.12, 0.2, 0.01, 0.04


class Tissue:
    """The genes and programs of one simulated study."""

    def __init__(
        self,
        *,
        n_genes: int,
        n_donors: int,
        fraction: float,
        strength: float,
        depth: float,
        rng: np.random.Generator,
    ) -> None:
        check_whole("n_genes", n_genes, N_CYCLE_GENES + N_DISEASE_GENES + 15)
        check_whole("n_donors", n_donors, 2)
        check_between("fraction", fraction, 1)
        check_between("strength", strength, 10)
        self.n_donors, self.fraction, self.strength = n_donors, fraction, strength
        self.molecules = depth * n_genes
        self.var, planted = plant_genes(np.arange(n_genes), n_genes, rng)
        self.var.index = _gene_names(self.var)

        base = rng.lognormal(0, 1, n_genes)
        base[planted.any(axis=0)] = 0.2
        programs = np.vstack(
            [
                base * rng.lognormal(0, 0.6, (len(CELL_TYPES), n_genes)),
                base * rng.lognormal(0, 0.8, (n_donors + N_STATES, n_genes)),
                planted,
            ]
        )
        # A program as an urn of gene numbers: one look-up draws one molecule.
        urn = np.linspace(0, 1, 32 * n_genes, endpoint=False) + 1 / (64 * n_genes)
        shares = np.cumsum(programs, axis=1) / programs.sum(axis=1, keepdims=True)
        self._urns = [
            np.searchsorted(row, urn).astype(np.min_scalar_type(n_genes)) for row in shares
        ]

    def draw(self, n_cells: int, rng: np.random.Generator, *, first: int = 0) -> AnnData:
        """Draw cells in random order, numbered from `first`."""
        types = rng.choice(len(CELL_TYPES), n_cells, p=list(CELL_TYPES.values()))
        cell_type = pd.Categorical.from_codes(types, list(CELL_TYPES))
        obs = plant_cells(cell_type, self.n_donors, self.fraction, rng)
        obs.index = pd.Index([f"cell_{number}" for number in range(first, first + n_cells)])
        states = rng.standard_normal((n_cells, N_STATES))
        angle = 2 * np.pi * obs["pseudotime"].to_numpy()
        circle = np.column_stack([np.cos(angle), np.sin(angle)])
        islands = np.array([[0.0, 0.0], [9.0, 2.0], [3.0, 9.0]])
        layout = islands[types] + 2 * circle + 0.5 * states[:, :2]
        obsm = {
            "X_cov": np.hstack([np.sqrt(2) * circle, states]).astype(np.float32),
            "X_umap": layout.astype(np.float32),
        }
        counts = self._counts(self._usage(obs, states), rng)
        return AnnData(counts, obs=obs, var=self.var.copy(), obsm=obsm)

    def _usage(self, obs: pd.DataFrame, states: NDArray[np.float64]) -> NDArray[np.float64]:
        """Return cells × programs: the share of a cell's molecules that each program makes."""
        activity = np.exp(0.7 * states)
        return np.column_stack(
            [
                _TYPE * (obs["cell_type"].cat.codes.to_numpy()[:, None] == range(len(CELL_TYPES))),
                _DONOR * (obs["donor"].cat.codes.to_numpy()[:, None] == range(self.n_donors)),
                _STATES * activity / activity.sum(axis=1, keepdims=True),
                _CYCLE * phase_activity(obs["pseudotime"].to_numpy()),
                _DISEASE_AT_REST + _DISEASE_GAIN * self.strength * obs["truly_affected"].to_numpy(),
            ]
        )

    def _counts(self, usage: NDArray[np.float64], rng: np.random.Generator) -> sparse.csr_matrix:
        n_cells, n_genes = len(usage), len(self.var)
        depth = self.molecules * rng.lognormal(0, 0.25, n_cells)
        # A molecule is its place in the flattened matrix, so sorting gives row order.
        place = np.min_scalar_type(n_cells * n_genes)
        row_starts = np.arange(n_cells + 1, dtype=place) * place.type(n_genes)
        molecules = []
        for urn, share in zip(self._urns, usage.T, strict=True):
            rows = np.repeat(row_starts[:-1], rng.poisson(depth * share))
            molecules.append(rows + urn.take(rng.integers(len(urn), size=len(rows))))
        places, counts = np.unique(np.concatenate(molecules), return_counts=True)
        columns = (places % place.type(n_genes)).astype(np.int32)
        return sparse.csr_matrix(
            (counts.astype(np.float32), columns, np.searchsorted(places, row_starts)),
            shape=(n_cells, n_genes),
        )


def _gene_names(var: pd.DataFrame) -> pd.Index:
    kinds = pd.Series(np.select([var["cycle_gene"], var["disease_gene"]], ["CYCLE", "DIS"], "GENE"))
    return pd.Index(kinds + (kinds.groupby(kinds).cumcount() + 1).astype(str))
