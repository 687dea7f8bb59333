import anndata
import numpy as np
import pandas as pd
import pytest

import cellsieve as cs


@pytest.fixture
def cells():
    """Two populations with no gene in common, so that every count shows where it came from."""
    naive = np.tile([[10, 0, 0, 0], [0, 1000, 0, 0]], (150, 1))
    memory = np.tile([[0, 0, 75, 25], [0, 0, 30, 3]], (50, 1))
    kinds = ["naive"] * 300 + ["memory"] * 100 + ["other"]
    obs = pd.DataFrame({"kind": kinds, "condition": "old"}, index=[f"c{n}" for n in range(401)])
    return anndata.AnnData(np.vstack([naive, memory, [1, 1, 1, 1]]).astype(np.float32), obs=obs)


def mixture(cells, **options):
    options = {"unperturbed": "naive", "perturbed": "memory"} | options
    return cs.datasets.hybrid_mixture(cells, "kind", **options)


@pytest.mark.parametrize(
    ("options", "n_case", "n_hybrids"),
    [
        ({"percent": 0}, 150, 0),
        ({"percent": 20}, 166, 33),
        ({"percent": 100}, 100, 100),
        ({"percent": 10, "n_case": 50}, 50, 5),
    ],
)
def test_the_arms(cells, options, n_case, n_hybrids):
    mixed = mixture(cells, **options)
    obs = mixed.obs
    assert (obs["condition"] == "case").sum() == n_case
    assert obs["kind"].value_counts().reindex(["naive", "memory"], fill_value=0).tolist() == [
        300,
        n_hybrids,
    ]
    assert obs["truly_affected"].equals((obs["kind"] == "memory") & (obs["condition"] == "case"))
    assert (obs["source_condition"] == "old").all()
    assert (mixed.X.toarray() == cells[mixed.obs_names].X).all()


def test_hybrids_follow_the_papers_formula(cells):
    before = cells.X.copy()
    mixed = mixture(cells, percent=100, strength=0.55)
    hybrids = mixed[mixed.obs["truly_affected"]].X.toarray()
    assert hybrids.sum(axis=1).tolist() == [100, 33] * 50
    assert hybrids[:, 2:].sum(axis=1).tolist() == [55, 19] * 50
    assert hybrids[::2, 2].mean() == pytest.approx(55 * 0.75, abs=1.5)
    # The centroid is a mean of proportions, so deep cells weigh no more than shallow ones.
    assert hybrids[:, 0].sum() / hybrids[:, :2].sum() == pytest.approx(0.5, abs=0.03)
    assert (before == cells.X).all()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"percent": 120}, "from 0 to 100"),
        ({"percent": 50, "n_case": 400}, "Lower n_case"),
        ({"percent": 5, "perturbed": "Memory"}, "Did you mean 'memory'"),
        ({"percent": 5, "perturbed": "naive"}, "two different"),
        ({"percent": 5, "layer": "logs"}, "raw counts"),
    ],
)
def test_bad_input(cells, options, cause):
    cells.layers["logs"] = np.log1p(cells.X)
    with pytest.raises(cs.InputError, match=cause):
        mixture(cells, **options)
