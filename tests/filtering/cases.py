"""Every kernel and option, each beside its formula."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from cellsieve.kernels import Distance, Knn, Mapping, Precomputed
from tests.filtering import formulas as f


@dataclass(frozen=True)
class Case:
    kernel: object
    weights: Callable
    options: dict = field(default_factory=dict)


def _markers(adata):
    return f.log_normalized(adata)[:, : len(f.MARKERS)]


def _columns(adata):
    return f.z_scores(adata.obs[["time", "depth"]])


_TARGET = {"target": "healthy"}
_BOTH = {"source": "chosen", "target": "healthy"}

CASES = {
    "labels": Case(Mapping("phase"), lambda a: f.mapping(f.one_hot(a.obs.phase))),
    "two labels": Case(
        Mapping(["phase", "batch"]), lambda a: f.mapping(f.one_hot(a.obs.phase, a.obs.batch))
    ),
    "bins": Case(
        Mapping(["time", "batch"], bins=6),
        lambda a: f.mapping(f.one_hot(f.equal_bins(a.obs.time, 6), a.obs.batch)),
    ),
    "labels to targets": Case(
        Mapping("phase"), lambda a: f.mapping(f.one_hot(a.obs.phase), a.obs.healthy), _BOTH
    ),
    "mixed states": Case(Mapping("soft"), lambda a: f.mapping(a.obsm["soft"])),
    "sparse soft": Case(
        Mapping("sparse_soft"), lambda a: f.mapping(a.obsm["sparse_soft"], a.obs.healthy), _TARGET
    ),
    "knn": Case(Knn("X_wide"), lambda a: f.umap(a.obsm["X_wide"], 15)),
    "knn on columns": Case(Knn(["time", "depth"], k=7), lambda a: f.umap(_columns(a), 7)),
    "knn on genes": Case(Knn(genes=f.MARKERS), lambda a: f.umap(_markers(a), 15)),
    "knn of a source": Case(
        Knn("X_cov"), lambda a: f.umap(a.obsm["X_cov"], 15), {"source": "chosen"}
    ),
    "knn by batch": Case(
        Knn("X_cov", k=12, batch_key="phase"), lambda a: f.umap(a.obsm["X_cov"], 12, a.obs.phase)
    ),
    "knn to targets": Case(
        Knn("X_wide", k=9), lambda a: f.knn_to_targets(a.obsm["X_wide"], 9, a.obs.healthy), _BOTH
    ),
    "knn to targets by batch": Case(
        Knn("X_cov", k=9, batch_key="batch"),
        lambda a: f.knn_to_targets(a.obsm["X_cov"], 9, a.obs.healthy, a.obs.batch),
        _TARGET,
    ),
    "distance": Case(Distance("X_cov", length_scale=1), lambda a: f.distance(a.obsm["X_cov"], 1)),
    "distance on a column": Case(
        Distance("depth", length_scale=200), lambda a: f.distance(a.obs.depth, 200)
    ),
    "distance on columns": Case(
        Distance(["time", "depth"], length_scale=0.4, ignore_self=True),
        lambda a: f.distance(_columns(a), 0.4, ignore_self=True),
    ),
    "distance on genes": Case(
        Distance(genes=f.MARKERS, length_scale=0.5), lambda a: f.distance(_markers(a), 0.5)
    ),
    "manhattan": Case(
        Distance("X_cov", metric="manhattan", length_scale=0.8),
        lambda a: f.distance(a.obsm["X_cov"], 0.8, "manhattan"),
    ),
    "distance to targets": Case(
        Distance("X_wide", length_scale=0.7),
        lambda a: f.distance(a.obsm["X_wide"], 0.7, target=a.obs.healthy),
        _BOTH,
    ),
    "within": Case(
        Distance("time", length_scale=0.2, within=Knn("X_cov", k=10)),
        lambda a: f.distance(a.obs.time, 0.2) * (f.umap(a.obsm["X_cov"], 10) > 0),
    ),
    "within targets": Case(
        Distance("X_cov", metric="manhattan", length_scale=1, within=Knn("X_wide", k=6)),
        lambda a: (
            f.distance(a.obsm["X_cov"], 1, "manhattan")
            * (f.knn_to_targets(a.obsm["X_wide"], 6, a.obs.healthy) > 0)
        ),
        _BOTH,
    ),
    "sparse matrix": Case(Precomputed("graph"), lambda a: f.array(a.obsp["graph"])),
    "dense matrix": Case(
        Precomputed("similarity"),
        lambda a: f.on_targets(a.obsp["similarity"], a.obs.healthy),
        _BOTH,
    ),
}

#: One case for each way in which K·X is computed.
FORMS = [
    "labels to targets",
    "mixed states",
    "knn on genes",
    "knn to targets",
    "distance",
    "distance to targets",
    "dense matrix",
]


@cache
def weights(name):
    return CASES[name].weights(f.make_cells())


def expected(name, values=None):
    """The right answer on `make_cells()`, for its normalised counts or for other `values`."""
    adata = f.make_cells()
    source = CASES[name].options.get("source")
    values = f.log_normalized(adata) if values is None else values
    return f.residuals(values, weights(name), None if source is None else adata.obs[source])


def assert_close(actual, desired, tolerance=1e-4):
    assert actual.dtype == np.float32
    np.testing.assert_allclose(actual, desired, rtol=0, atol=tolerance)
