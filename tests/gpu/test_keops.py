"""The KeOps formulas, on its CPU back end and on a card where there is one."""

import shutil

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.special import softmax

from cellsieve.compute.device import gpu_works
from cellsieve.gpu import keops, racing

pytestmark = [
    pytest.mark.skipif(
        not (keops.installed() and shutil.which("g++")), reason="needs PyKeOps and a compiler"
    ),
]
BACKENDS = ["CPU", "GPU"] if gpu_works() else ["CPU"]
RNG = np.random.default_rng(0)
POINTS = RNG.normal(size=(200, 3))
POINTS[5] += 2000


@pytest.mark.parametrize("backend", BACKENDS)
def test_nearest(backend):
    found = keops.nearest(POINTS[:50], POINTS[50:], 4, backend)
    np.testing.assert_array_equal(found, np.argsort(cdist(POINTS[:50], POINTS[50:]))[:, :4])


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("manhattan", [False, True])
def test_weighted_means(backend, manhattan):
    values = np.random.default_rng(1).uniform(0, 9, (200, 2))
    own = np.where(np.arange(200) < 100, np.arange(200), -1)
    logs = -cdist(POINTS, POINTS, "cityblock") if manhattan else -(cdist(POINTS, POINTS) ** 2) / 2
    logs[own[:100], own[:100]] = -np.inf
    found = keops.weighted_means(POINTS, own, POINTS, values, manhattan=manhattan, backend=backend)
    np.testing.assert_allclose(found, softmax(logs, axis=1) @ values, atol=1e-5)


def test_a_race_leaves_out_the_first_call(monkeypatch):
    clock, compiling, steady = [0], iter([100, 1]), iter([2, 2])
    monkeypatch.setattr(racing, "perf_counter", lambda: sum(clock))
    ways = [lambda costs=costs: clock.append(next(costs)) for costs in (steady, compiling)]
    assert racing.second_wins(*ways, ())
