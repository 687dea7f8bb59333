import numpy as np
import pytest
from scipy import sparse

from cellsieve.matrix import Tiles, times, transposed_times


@pytest.mark.parametrize("n_rows", [20, 3000])
@pytest.mark.parametrize("width", [1, 37, 90, 110])
def test_products_are_the_dense_ones(n_rows, width):
    rng = np.random.default_rng(0)
    block = sparse.random_array((n_rows, 200), density=0.1, format="csr", dtype="f4", rng=rng)
    right, left = rng.normal(size=(200, width)), rng.normal(size=(n_rows, width))
    np.testing.assert_allclose(times(block, right), block.toarray() @ right, atol=1e-4)
    np.testing.assert_allclose(transposed_times(block, left), block.toarray().T @ left, atol=1e-4)


@pytest.mark.parametrize("n_genes", [1, 2, 3, 100])
@pytest.mark.parametrize("fading", [0, 4, 100])
@pytest.mark.parametrize("width", [1, 37])
def test_tiles_give_the_same_products(n_genes, fading, width):
    """Genes range from full to empty, which sets the tiles' size, and some tiles have no entry."""
    rng = np.random.default_rng(0)
    values = rng.normal(size=(2500, n_genes)).astype(np.float32)
    values *= rng.random(values.shape) < np.linspace(1, 0, n_genes) ** fading
    values[1020:2050] = 0
    tiles = Tiles.of(sparse.csr_array(values))
    right, left = rng.normal(size=(n_genes, width)), rng.normal(size=(2500, width))
    np.testing.assert_allclose(times(tiles, right), values @ right, atol=1e-4)
    np.testing.assert_allclose(transposed_times(tiles, left), values.T @ left, atol=1e-3)
