import anndata as ad
import numpy as np
import pytest

import cellsieve as cs
from cellsieve.kernels import Distance
from tests.filtering import formulas as f
from tests.filtering.cases import assert_close


def filtered(points, **options):
    values = np.random.default_rng(0).normal(size=(len(points), 4))
    adata = ad.AnnData(values, obsm={"at": points})
    cs.sift(adata, Distance("at", **options), precision="full")
    return adata, adata.uns["sift"]["length_scale"]


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
@pytest.mark.parametrize(("n_cells", "n_dims", "wanted"), [(400, 50, 15), (2000, 3, 20)])
def test_the_median_cell_averages_over_enough_cells(metric, n_cells, n_dims, wanted):
    points = 1e-3 * np.random.default_rng(1).normal(size=(n_cells, n_dims))
    adata, scale = filtered(points, metric=metric)
    weights = f.distance(points, scale, metric)
    assert np.median(weights.sum(axis=1)) == pytest.approx(wanted, rel=0.15)
    assert_close(adata.layers["sift"], f.residuals(adata.X, weights))


def chosen_for(points):
    adata = ad.AnnData(points[:, :1], obsm={"at": points})
    cs.sift(adata, Distance("at"), source=np.arange(len(points)) < 200)
    return adata.uns["sift"]["length_scale"]


def test_many_cells_keep_the_share():
    # On a unit square of even density, a Gaussian covers 2πl² of the cells.
    points = np.random.default_rng(1).random((30_000, 2))
    assert chosen_for(points) == pytest.approx(np.sqrt(0.01 / (2 * np.pi)), rel=0.1)


def test_on_a_line_the_scale_follows_the_spread():
    # The median distance between two points of a unit interval is 1 − √½.
    points = np.random.default_rng(1).random((3000, 1))
    assert chosen_for(points) == pytest.approx((1 - np.sqrt(0.5)) / 20, rel=0.1)


@pytest.mark.parametrize("n_places", [1, 4])
def test_a_few_distinct_values_act_as_labels(n_places):
    days = np.arange(200) % n_places
    adata, _ = filtered(days[:, None])
    assert_close(adata.layers["sift"], f.residuals(adata.X, f.mapping(f.one_hot(days))))
