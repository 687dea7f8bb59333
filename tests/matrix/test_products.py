import numpy as np
import pytest
from scipy import sparse

from cellsieve.matrix import times, transposed_times


@pytest.mark.parametrize("n_rows", [20, 3000])
@pytest.mark.parametrize("width", [1, 37, 90, 110])
def test_products_are_the_dense_ones(n_rows, width):
    rng = np.random.default_rng(0)
    block = sparse.random_array((n_rows, 200), density=0.1, format="csr", dtype="f4", rng=rng)
    right, left = rng.normal(size=(200, width)), rng.normal(size=(n_rows, width))
    np.testing.assert_allclose(times(block, right), block.toarray() @ right, atol=1e-4)
    np.testing.assert_allclose(transposed_times(block, left), block.toarray().T @ left, atol=1e-4)
