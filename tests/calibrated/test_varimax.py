import numpy as np
from scipy.stats import ortho_group

from cellsieve.decomposition import varimax


def test_it_parts_programmes_that_a_rotation_has_mixed():
    programmes = np.kron(np.eye(4), np.full((9, 1), 1 / 3))
    mixed = (programmes @ ortho_group.rvs(4, random_state=0)).astype(np.float32)
    overlap = np.abs(programmes.T @ mixed @ varimax(mixed))
    np.testing.assert_allclose(overlap.max(axis=1), 1, atol=1e-5)
