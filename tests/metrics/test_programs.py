"""Verdicts go by the programme that a column stands for, and from a chain's first input."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import cellsieve as cs
from cellsieve.filtering import kernel_sample
from cellsieve.kernels import Distance, Mapping, Precomputed


@pytest.fixture
def planted():
    """A cycle cut into three phases, two types, and donors that differ in types and in genes."""
    rng = np.random.default_rng(0)
    angle, donor = rng.uniform(0, 2 * np.pi, 1200), rng.integers(4, size=1200)
    kind = rng.random(1200) < 0.35 + 0.1 * donor
    values = rng.normal(size=(1200, 150))
    values[:, :60] += 2 * np.cos(angle[:, None] - np.linspace(0, 2 * np.pi, 60, endpoint=False))
    values[:, 60:90] += 2 * kind[:, None]
    values[:, 90:] += rng.normal(0, 0.5, (4, 60))[donor]
    obs = pd.DataFrame({"phase": angle // (2 * np.pi / 3), "donor": donor, "kind": kind})
    circle = np.column_stack([np.cos(angle), np.sin(angle)])
    return ad.AnnData(values, obs.rename(index=str), obsm={"circle": circle})


@pytest.mark.parametrize("kept", [None, "kind"])
def test_the_cycle_within_a_phase_is_signal_that_is_left(planted, kept):
    kernels = {"coarse": Mapping("phase"), "fine": Distance("circle")}
    table = cs.compare(planted, kernels, removed="phase", kept=kept).set_index("kernel")
    # Three equal arcs of a circle hold sinc²(1/3) of its variance.
    assert table["removed"]["coarse"] == pytest.approx(np.sinc(1 / 3) ** 2, abs=0.03)
    assert table["removed"]["fine"] > 0.95
    assert table.index[0] == "fine"


def test_cell_types_are_not_the_programme_of_donors_that_differ_in_them(planted):
    cs.sift(planted, Mapping("donor"))
    assert cs.evaluate(planted).score > 0.97


def test_a_column_that_is_kept_is_judged_and_one_that_is_not_is_pointed_out(planted):
    cs.sift(planted, Mapping(["donor", "kind"]))
    assert "as keep= instead" in cs.evaluate(planted).verdict
    cs.sift(planted, Mapping(["donor", "kind"]), keep="kind")
    found = cs.evaluate(planted)
    assert found.table["role"].tolist() == ["removed", "kept", "kept"]
    # The donors differ in their types, and that part of them is meant to stay.
    np.testing.assert_allclose(found.table["score"][:2], 1, atol=1e-3)


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize("some_genes", [False, True])
def test_a_chain_is_judged_from_its_first_input(planted, lazy, some_genes):
    genes = np.arange(150) % 3 > 0 if some_genes else np.ones(150, bool)
    options = {"mask_var": genes} if some_genes else {}
    cs.sift(planted, Distance("circle"), key_added="first", lazy=lazy, **options)
    cs.sift(planted, Mapping("donor"), lazy=lazy, **{"obsm" if some_genes else "layer": "first"})
    found = cs.evaluate(planted, kept="kind")
    assert found.table["signal"].tolist() == ["circle", "donor", "kind"]
    assert (found.table["score"][:2] > 0.95).all()
    before = found.genes.set_index("gene")["before"][planted.var_names[genes]]
    np.testing.assert_allclose(before, planted.X[:, genes].var(axis=0, ddof=1), rtol=1e-4)
    planted.X = planted.X[::-1]
    with pytest.raises(cs.InputError, match="since the run 'first'"):
        cs.evaluate(planted)


def test_a_kernels_own_signal_must_be_as_it_was_read(planted):
    planted.obs["early"] = np.arange(1200) < 600
    cs.sift(planted, Mapping("donor"), source="early")
    first = cs.evaluate(planted, removed="phase")
    planted.obs["donor"], planted.obs["early"] = planted.obs["kind"], planted.obs["phase"] == 0
    pd.testing.assert_frame_equal(cs.evaluate(planted, removed="phase").table, first.table)
    with pytest.raises(cs.InputError, match=r"read obs\['donor'\]"):
        cs.evaluate(planted)


def test_a_kernel_is_not_drawn_from_another_graph(planted):
    planted.obsp["graph"] = sparse.random_array((1200, 1200), density=0.05, rng=0, format="csr")
    cs.sift(planted, Precomputed("graph"))
    assert kernel_sample(planted, "sift").matrix.any()
    planted.obsp["graph"] = planted.obsp["graph"].T
    with pytest.raises(cs.InputError, match=r"read obsp\['graph'\]"):
        kernel_sample(planted, "sift")


def test_raw_is_judged_on_its_own_genes(planted):
    cs.sift(planted, Distance("circle"))
    signals = {"removed": ["0", "1", "20", "40"], "kept": "kind"}
    right = cs.evaluate(planted, **signals).score
    planted.raw = planted
    few = planted[:, 100:].copy()
    cs.sift(few, Distance("circle"), layer="raw")
    assert cs.evaluate(few, **signals).score == pytest.approx(right, abs=1e-4)
    compared = cs.compare(few, [Distance("circle")], layer="raw", **signals)
    assert compared["score"][0] == pytest.approx(right, abs=1e-3)
