"""Empty droplets are found in raw depths, and nothing is in filtered ones."""

import anndata as ad
import numpy as np
import pytest

from cellsieve.matrix import empty_droplets


def depths(*modes):
    """Each mode is its barcodes, its median counts and the spread of their logs."""
    rng = np.random.default_rng(0)
    return rng.poisson(np.concatenate([rng.lognormal(np.log(m), sd, n) for n, m, sd in modes]))


NOISE = (600_000, 1, 1)


@pytest.mark.parametrize(
    ("cells", "droplets"),
    [
        ([(100, 500, 0.3)], [(900, 40, 0)]),
        ([(5000, 5000, 0.5)], [(80_000, 50, 0.4), NOISE]),
        ([(300, 5000, 0.5)], [(80_000, 15, 0.4), NOISE]),
        ([(8000, 15_000, 0.4)], [(70_000, 900, 0.3), NOISE]),
        ([(6000, 1500, 0.4), (1000, 30_000, 0.4)], [(80_000, 60, 0.4), NOISE]),
        ([(2000, 400, 0.3), (5000, 5000, 0.4)], [(80_000, 30, 0.3), NOISE]),
        ([(1000, 3000, 0.5)], [NOISE]),
    ],
)
def test_droplets_are_parted_from_cells(cells, droplets):
    empty, n_cells = empty_droplets(depths(*cells, *droplets)), sum(mode[0] for mode in cells)
    assert empty[:n_cells].sum() <= 0.01 * n_cells
    assert (~empty[n_cells:]).sum() <= 0.01 * n_cells


@pytest.mark.parametrize(
    "modes",
    [
        [(5000, 40, 0.8)],
        [(8000, 400, 0.3), (1000, 8000, 0.4)],
        [(5000, 60, 0.4), (4000, 900, 0.4)],
        [(50_000, 60, 0.4), (30, 2000, 0.2)],
        [(10, 5, 0), (1, 5000, 0)],
    ],
)
def test_shallow_cells_and_small_kinds_of_cell_stay(modes):
    assert not empty_droplets(depths(*modes)).any()


def test_samples_are_judged_apart():
    totals = depths((900, 40, 0), (100, 800, 0.3), (9000, 50, 0.2), (500, 900, 0.3))
    samples = np.repeat([2, 0, 1], [1000, 9000, 500])
    assert np.flatnonzero(empty_droplets(totals, samples)).tolist() == list(range(900))


def test_real_filtered_cells_stay(shared):
    for path in sorted(shared.glob("*.h5ad")):
        assert not empty_droplets(np.ravel(ad.read_h5ad(path).X.sum(axis=1))).any(), path.name
