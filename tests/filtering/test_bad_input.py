"""Input that trips the published program gets the right value, or an error that names the cause."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import cellsieve as cs
from cellsieve.kernels import Distance, Knn, Mapping, Precomputed
from tests.filtering import formulas as f
from tests.filtering.cases import assert_close, expected


def refused(adata, kernel, message, **options):
    counts, columns = f.array(adata.X), list(adata.obs)
    with pytest.raises(cs.InputError, match=message):
        cs.sift(adata, kernel, **options)
    np.testing.assert_array_equal(f.array(adata.X), counts)
    assert list(adata.obs) == columns
    assert "sift" not in {*adata.layers, *adata.obsm, *adata.uns}


def check(adata, weights, source=None):
    right = f.residuals(f.log_normalized(adata), weights, source)
    # The bounds that the manual gives for half and for single precision.
    is_half = adata.uns["sift"].get("half_precision")
    assert_close(adata.layers["sift"], right, 2e-3 if is_half else 1e-4)


@pytest.mark.parametrize(
    "retype",
    [
        lambda phase: phase.cat.add_categories("unused"),
        lambda phase: phase.astype(object),
        lambda phase: phase.astype("string"),
        lambda phase: phase.cat.codes * 7 - 3,
        lambda phase: phase.cat.codes.astype("Int64"),
    ],
)
def test_labels_of_any_type(adata, retype):
    adata.obs["phase"] = retype(adata.obs.phase)
    cs.sift(adata, Mapping("phase"))
    assert_close(adata.layers["sift"], expected("labels"))


@pytest.mark.parametrize("dtype", ["uint8", "int64", "Int32"])
def test_an_integer_covariate_is_a_distance(adata, dtype):
    days = np.arange(adata.n_obs) * 7 % 250
    adata.obs["day"] = pd.array(days, dtype=dtype)
    cs.sift(adata, Distance("day", length_scale=20))
    check(adata, f.distance(days, 20))


def test_an_integer_covariate_with_many_values_is_binned_aloud(adata, messages):
    adata.obs["day"] = np.arange(adata.n_obs) % 32
    cs.sift(adata, Mapping("day", bins=4))
    check(adata, f.mapping(f.one_hot(adata.obs.day // 8)))
    assert messages == ["Cut 'day' into 4 bins of equal width."]


@pytest.mark.parametrize("kernel", [Knn, Distance])
def test_units_and_constant_columns_make_no_difference(adata, kernel):
    adata.obs["seconds"], adata.obs["same"] = 1e9 + 86_400 * adata.obs.time, 0.1
    cs.sift(adata, kernel(["time", "depth"]), key_added="plain")
    cs.sift(adata, kernel(["seconds", "depth", "same"]))
    assert_close(adata.layers["sift"], adata.layers["plain"])


def test_coordinates_far_from_zero(adata):
    adata.obsm["far"] = adata.obsm["X_wide"].astype(float) + 1e7
    cs.sift(adata, Knn("far"), key_added="knn")
    assert_close(adata.layers["knn"], expected("knn"))
    cs.sift(adata, Distance("far", length_scale=2))
    check(adata, f.distance(adata.obsm["X_wide"], 2))


@pytest.mark.parametrize(
    "kernel",
    [
        Mapping("phase"),
        Mapping("time", bins=3),
        Mapping("soft"),
        Knn("X_cov"),
        Knn("X_wide", batch_key="phase"),
        Distance(["time", "depth"]),
    ],
)
def test_missing_values_are_counted_and_source_leaves_them_out(adata, kernel):
    known = np.arange(adata.n_obs) >= 4
    adata.obs.loc[~known, ["phase", "time"]] = np.nan
    adata.obsm["soft"][~known], adata.obsm["X_cov"][~known, 1] = np.nan, np.inf
    refused(adata, kernel, "missing or infinite for 4 cells.*source= leaves them out")
    refused(adata, kernel, "target=", source=known, target=np.ones(adata.n_obs, bool))

    rest = adata[known].copy()
    cs.sift(rest, kernel)
    cs.sift(adata, kernel, source=known)
    assert_close(adata.layers["sift"][known], rest.layers["sift"])
    assert np.isnan(adata.layers["sift"][~known]).all()


def test_a_source_label_that_no_target_has(adata):
    in_s = adata.obs.phase == "S"
    refused(adata, Mapping("phase"), f"{in_s.sum()} source cells: 'S'", target=~in_s)
    adata.obsm["hard"] = f.one_hot(adata.obs.phase)
    refused(adata, Mapping("hard"), f"No target .* {in_s.sum()} source cells", target=~in_s)


def test_a_soft_state_without_targets_hands_its_weight_on(adata):
    adata.obsm["soft"][adata.obs.healthy, 0] = 0
    cs.sift(adata, Mapping("soft"), target="healthy")
    check(adata, f.mapping(adata.obsm["soft"][:, 1:], adata.obs.healthy))


def test_cells_alone_in_their_state(adata, messages):
    adata.obs["clone"] = np.minimum(np.arange(adata.n_obs), 2).astype(str)
    refused(adata, Mapping("clone"), "2 of 150 cells are alone")
    adata.obs["clone"] = np.minimum(np.arange(adata.n_obs), 1).astype(str)
    cs.sift(adata, Mapping("clone"))
    assert adata.uns["sift"]["n_alone"] == 1
    assert "1 cell, whose filtered values are therefore zero" in messages[0]


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
@pytest.mark.parametrize("how", [{}, {"ignore_self": True}])
@pytest.mark.parametrize("precision", ["auto", "full"])
def test_a_cell_far_from_all_others(adata, metric, how, precision, messages, device):
    adata.obsm["X_cov"][0] = 1e4
    kernel = Distance("X_cov", metric=metric, length_scale=1, **how)
    small_blocks = cs.Threads(1, block_bytes=3000)
    cs.sift(adata, kernel, precision=precision, device=device, executor=small_blocks)
    check(adata, f.distance(adata.obsm["X_cov"], 1, metric, **how))
    assert any("No other cell lies near 1 cell" in text for text in messages) == (not how)


def test_a_far_cell_keeps_its_weights_within_neighbours(adata):
    adata.obsm["X_cov"][0] = 1e4
    cs.sift(adata, Distance("X_cov", length_scale=1, within=Knn("X_cov")))
    inside = f.umap(adata.obsm["X_cov"], 15) > 0
    check(adata, f.distance(adata.obsm["X_cov"], 1, ignore_self=True) * inside)


def test_a_length_scale_that_makes_the_identity(adata, messages):
    refused(adata, Distance("X_wide", length_scale=0.3), "identity.*Raise length_scale")
    cs.sift(adata, Distance("X_wide", length_scale=1))
    assert "close to the identity" in messages[0]


def test_a_bad_precomputed_kernel(adata):
    matrix = adata.obsp["similarity"]
    first = np.arange(adata.n_obs)[:, None] == 0
    for form in (np.asarray, sparse.csr_matrix):
        refused(adata, Precomputed(form(np.where(first, -1, matrix))), "negative .* in 1 row")
        refused(adata, Precomputed(form(np.where(first, np.nan, matrix))), "150 NaN or infinite")
        refused(adata, Precomputed(form(matrix * ~first)), "empty row for 1 cell.*source=")
        refused(adata, Precomputed(form(np.eye(adata.n_obs))), "identity")
        refused(adata, Precomputed(form(matrix[:9])), r"cells × cells, \(150, 150\), not \(9, 150")
    refused(adata, Precomputed("grahp"), "Did you mean 'graph'")
    cs.sift(adata, Precomputed(matrix * ~first), source=~first[:, 0])
    check(adata, matrix, ~first[:, 0])


@pytest.mark.parametrize("dtype", [bool, np.uint8])
def test_a_precomputed_kernel_of_small_integers(adata, dtype):
    weights = (f.array(adata.obsp["graph"]) * 250).astype(dtype)
    cs.sift(adata, Precomputed(sparse.csc_matrix(weights)))
    check(adata, weights.astype(float))


def test_genes_match_in_any_letter_case_or_by_a_column(adata):
    adata.var["marker"] = adata.var_names.isin(f.MARKERS)
    for genes in ([gene.upper() for gene in f.MARKERS], "marker", adata.var_names[:8]):
        cs.sift(adata, Knn(genes=genes))
        assert_close(adata.layers["sift"], expected("knn on genes"))


def test_unknown_genes(adata):
    refused(adata, Knn(genes=["Gnee22"]), "'Gnee22' .did you mean 'Gene22'")


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_nan_or_inf_in_x(adata, form, value):
    good = np.arange(adata.n_obs) != 3
    right = f.residuals(f.log_normalized(adata), f.mapping(f.one_hot(adata.obs.phase), good), good)
    adata.X[3, 2] = value
    adata.X = form(adata.X)
    refused(adata, Mapping("phase"), "NaN or infinite values in 1 cell .'cell3'")
    cs.sift(adata, Mapping("phase"), source=good, target=good)
    assert_close(adata.layers["sift"], right)


@pytest.mark.parametrize(
    ("kernel", "message", "options"),
    [
        (Mapping("phse"), "Did you mean 'phase'", {}),
        (Mapping("X_cov"), "negative values.*Knn or Distance", {}),
        (Knn("phase"), "holds labels.*Use Mapping", {}),
        (Knn(["time", "X_cov"]), "one obsm key", {}),
        (Knn("X_cov", k=151), "among 150 cells", {}),
        (Knn("X_cov", k=1), "counts the cell itself", {}),
        (Knn("X_cov", k=2, batch_key="phase"), "3 batches.*k=9", {}),
        (Distance("X_cov"), "own neighbour", {"target": np.arange(150) == 0}),
        (Knn("X_cov", k=1), "among 1 cell", {"target": np.arange(150) == 0}),
        (Mapping, "not the class Mapping", {}),
        (np.eye(150), "Precomputed", {}),
        (Mapping("phase"), "precision must be", {"precision": "half"}),
        (Mapping("phase"), "rng must be", {"rng": -1}),
        (Mapping("phase"), "only one", {"obsm": "X_cov", "mask_var": ["Gene1"]}),
        (Mapping("phase"), "True or False", {"target": "batch"}),
    ],
)
def test_options_that_cannot_work(adata, kernel, message, options):
    refused(adata, kernel, message, **options)
