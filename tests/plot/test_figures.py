import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy import stats
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier

import cellsieve as cs
from cellsieve.plot import cells
from tests.plot.examples import AWKWARD


def monocytes(adata):
    return adata.obs[adata.obs["cell_type"] == "monocyte"]


def test_every_figure_draws_awkward_names_on_the_axes_it_is_given(adata):
    figure, axes = plt.subplots(3, 3)
    calls = [
        lambda ax: cs.plot.embedding(adata, "donor", basis="umap", ax=ax),
        lambda ax: cs.plot.embedding(adata, AWKWARD, ax=ax),
        lambda ax: cs.plot.scores(adata, ax=ax),
        lambda ax: cs.plot.scores(adata, by="condition", group="t CELL", ax=ax),
        lambda ax: cs.plot.purity(adata, ax=ax),
        lambda ax: cs.plot.purity(adata, by="group", ax=ax),
        lambda ax: cs.plot.scan(adata, ax=ax),
        lambda ax: cs.plot.markers(adata, ax=ax),
        lambda ax: cs.plot.kernel(adata, order_by="donor", ax=ax),
    ]
    assert [call(ax) for call, ax in zip(calls, axes.flat, strict=True)] == list(axes.flat)
    figure.canvas.draw()  # The name is not valid mathtext, and would raise here.
    assert axes[0, 1].get_legend().get_title().get_text().replace(r"\$", "$") == AWKWARD
    assert plt.get_fignums() == [figure.number]


def test_boxes_are_each_samples_quartiles_with_controls_first(adata):
    ax = cs.plot.scores(adata)
    by_donor = monocytes(adata).groupby("donor", observed=True)["hidden_score"]
    drawn = [(bar.get_y(), bar.get_y() + bar.get_height()) for bar in ax.patches]
    np.testing.assert_allclose(drawn, by_donor.quantile([0.25, 0.75]).unstack())
    assert set(ax.lines[0].get_ydata()) == {adata.uns["hidden"]["summary"]["threshold"].max()}


def test_purity_is_the_labelled_share_with_its_beta_interval(adata):
    ax = cs.plot.purity(adata)
    cases = monocytes(adata).query("condition == 'disease'")
    affected = (cases["hidden_label"] == "affected").groupby(cases["donor"], observed=True)
    x, n = affected.sum().to_numpy(), affected.size().to_numpy()
    np.testing.assert_allclose(ax.lines[0].get_ydata(), x / n)
    intervals = np.array(ax.collections[0].get_segments())[:, :, 1]
    np.testing.assert_allclose(intervals.T, stats.beta(x + 1, n - x + 1).interval(0.95))


def test_the_volcano_names_its_best_genes(adata):
    names = [
        text.get_text().replace(r"\$", "$") for text in cs.plot.markers(adata, n_names=2).texts
    ]
    table = adata.uns["hidden_markers"]["table"].set_index("gene")
    assert len(names) == 2
    assert table["p_adjusted"].idxmin() in names
    assert table.loc[names, "significant"].all()


def test_a_mapping_kernel_is_blocks_on_the_diagonal(adata):
    ax = cs.plot.kernel(adata, n_cells=900)
    sizes = adata.obs["phase"].value_counts(sort=False)
    phase = np.repeat(np.arange(3), sizes)
    expected = (phase[:, None] == phase) / sizes.to_numpy()[phase]
    np.testing.assert_allclose(ax.images[0].get_array(), expected, rtol=1e-5)
    assert [label.get_text() for label in ax.get_yticklabels()] == list(sizes.index)


def test_a_kernel_without_a_column_puts_neighbours_side_by_side(adata):
    matrix = cs.plot.kernel(adata, cs.kernels.Knn("X_umap"), n_cells=200).images[0].get_array()
    rows, columns = np.nonzero(matrix)
    assert np.median(np.abs(rows - columns)) < 15


def test_before_and_after_show_the_filtered_cells_and_the_signal_gone(adata):
    source = np.arange(adata.n_obs) < 300
    cs.sift(adata, cs.kernels.Mapping("phase"), source=source)
    accuracies = []
    for ax in cs.plot.before_after(adata):
        dots = ax.collections[0]
        assert len(dots.get_offsets()) == 300
        phase = np.unique(dots.get_facecolors(), axis=0, return_inverse=True)[1]
        accuracies.append(cross_val_score(KNeighborsClassifier(), dots.get_offsets(), phase).mean())
    assert accuracies[0] > 0.8
    assert accuracies[1] < accuracies[0] - 0.2


def test_many_cells_become_an_image(adata, monkeypatch):
    monkeypatch.setattr(cells, "MAX_DOTS", 100)
    ax = cs.plot.embedding(adata, "cell_type")
    assert not ax.collections
    assert 800 < np.count_nonzero(ax.images[0].get_array()[:, :, 3]) <= 900


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda adata: cs.plot.embedding(adata, "cell_typ"), "Did you mean 'cell_type'"),
        (lambda adata: cs.plot.embedding(adata, basis="tsne"), "no obsm entry 'tsne'"),
        (lambda adata: cs.plot.embedding(adata, "DIS2", layer="raw"), "no layer 'raw'"),
        (lambda adata: cs.plot.scores(adata, "sift"), "no hidden result"),
        (lambda adata: cs.plot.scores(adata, group="NK"), "'monocyte'"),
        (lambda adata: cs.plot.purity(adata, by="donor"), "'sample', 'group'"),
        (lambda adata: cs.plot.markers(adata, group="B cell"), "no cell is labelled affected"),
        (lambda adata: cs.plot.before_after(adata, ax=[None]), "two axes"),
    ],
)
def test_a_wrong_argument_is_named_and_leaves_no_empty_figure(adata, call, message):
    with pytest.raises(cs.InputError, match=message):
        call(adata)
    assert not plt.get_fignums()
