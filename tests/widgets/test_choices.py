"""What the forms offer and preselect, and why Run waits."""

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData

import cellsieve as cs
from cellsieve_widgets import HiddenPanel, SiftPanel
from cellsieve_widgets.forms.fields import Field
from tests.widgets.driving import choose, press_run, tick, words_of


def study(**columns):
    obs = pd.DataFrame({name: np.resize(values, 120) for name, values in columns.items()})
    return AnnData(np.ones((120, 3), np.float32), obs=obs.set_axis(obs.index.astype(str)))


def preselected(panel):
    return [
        panel.form.fields[name].chosen for name in ("condition", "control", "sample_key", "groupby")
    ]


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        (
            {"stim": ["STIM", "CTRL"], "orig.ident": [*"abc"], "seurat_annotations": [*"xy"]},
            ["stim", ["CTRL"], "orig.ident", "seurat_annotations"],
        ),
        (
            {"donor_age": [30, 40], "sample": [*"abcd"], "donor_id": [*"ab"], "cellType": [*"xy"]},
            [None, [], "donor_id", "cellType"],
        ),
        (
            {"disease": ["COVID-19", "normal", "flu"], "disease_ontology_term_id": [*"abc"]},
            ["disease", ["normal"], None, None],
        ),
        ({"line": ["KO", "Wild-type"], "leiden": [*"01"]}, ["line", ["Wild-type"], None, "leiden"]),
        # The first level in sort order is not taken for the control, nor is "abnormal".
        (
            {"condition": ["abnormal", "b"], "PatientID": [1, 2]},
            ["condition", [], "PatientID", None],
        ),
    ],
)
def test_likely_columns_are_preselected(columns, expected):
    assert preselected(HiddenPanel(study(**columns))) == expected


def test_a_real_study_is_recognised(shared):
    panel = HiddenPanel(cs.read(shared / "kang_ifnb.h5ad"))
    assert preselected(panel) == ["condition", ["ctrl"], "donor", "cell_type"]


def test_levels_are_counted_as_the_method_counts_them():
    data = study(
        condition=["Healthy", "Healthy", "healthy ", "sick"], barcode=np.arange(120).astype(str)
    )
    fields = HiddenPanel(data).form.fields
    assert fields["control"].control.options == [["Healthy", "90 cells"], ["sick", "30 cells"]]
    assert [label for label, _ in fields["condition"].control.options] == [
        "Choose…",
        "condition (2 values)",
    ]


def test_columns_of_unusual_types_do_no_harm():
    data = study(dose=pd.array([0, 5, None], dtype="Int64"), empty=[np.nan])
    data.obs["chains"] = [["TRA", "TRB"]] * 120
    data.obs["day"] = pd.to_datetime(np.resize(["2020-01-01", "2020-02-01"], 120))
    data.obs["depth"] = pd.cut(np.arange(120), 2)
    fields = HiddenPanel(data).form.fields
    conditions = [label.split()[0] for label, _ in fields["condition"].control.options]
    assert conditions == ["Choose…", "dose", "day", "depth"]
    cohorts = [label for label, _ in fields["mask_obs"].control.options]
    assert cohorts == ["All cells", "dose is 0 (40 cells)", "dose is 5 (40 cells)"]


def test_run_says_what_it_waits_for():
    panel = HiddenPanel(study(a=["p", "q"], b=[*"wxyz"]))
    fields = panel.form.fields
    steps = [
        ("holds the condition", lambda: choose(fields["condition"], "a")),
        ("Tick the level", lambda: tick(fields["control"], "p", "q")),
        ("donors or samples", lambda: choose(fields["sample_key"], "b")),
        ("column of cell types", lambda: choose(fields["groupby"], "None")),
        ("at least one as a case", lambda: tick(fields["control"], "q")),
    ]
    for reason, answer in steps:
        assert panel.run_button.disabled
        assert reason in words_of(panel.reason)
        answer()
    assert not panel.run_button.disabled

    fields["rng"].control.value = "1,5"
    assert "“Random seed” must be a whole number" in words_of(panel.reason)


def test_another_condition_brings_its_own_levels():
    panel = HiddenPanel(
        study(condition=["control", "x"], dose=["control", "high", "low"], z=[*"ab"])
    )
    choose(panel.form.fields["condition"], "z")
    assert panel.form.fields["control"].chosen == []


def test_every_control_has_a_line_of_help(adata):
    sift = SiftPanel(adata)
    kernel = sift.form.fields["kernel"]
    fields = [*HiddenPanel(adata).form.fields.values(), *sift.form.fields.values(), kernel.choice]
    for name in cs.kernels.available():
        choose(kernel.choice, name.capitalize())
        fields += kernel.form.fields.values()
    labeled = [field for field in fields if isinstance(field, Field) and field.label]
    assert len(labeled) > 40
    assert [field.label for field in labeled if len(words_of(field.help)) < 15] == []


def test_kernel_forms_give_kernels_and_keep_the_signal(adata):
    panel = SiftPanel(adata)
    kernel = panel.form.fields["kernel"]
    assert "Choose “Signal to remove”" in words_of(panel.reason)
    tick(kernel.form.fields["on"], "pseudotime")
    kernel.form.fields["bins"].control.value = "7"
    assert kernel.read() == cs.kernels.Mapping("pseudotime", bins=7)

    choose(kernel.choice, "Distance")
    fields = kernel.form.fields
    fields["length_scale"].control.value = "-1"
    assert "“Length scale” must be a number above zero" in words_of(panel.reason)
    fields["length_scale"].control.value = "0.5"
    choose(fields["metric"], "manhattan")
    assert kernel.read() == cs.kernels.Distance("pseudotime", metric="manhattan", length_scale=0.5)

    fields["within"].control.value = True
    assert "“Signal to remove” or “Marker genes”" in words_of(panel.reason)
    nested = cs.kernels.Distance(("phase", "pseudotime"), within=cs.kernels.Knn("X_pca", k=9))
    panel.fill(kernel=nested)
    assert kernel.read() == nested


def test_genes_are_searched_for_or_pasted(adata):
    panel = SiftPanel(adata)
    kernel = panel.form.fields["kernel"]
    choose(kernel.choice, "Knn")
    genes = kernel.form.fields["genes"]
    choose(genes.control, "cycle_gene")
    assert kernel.read() == cs.kernels.Knn(genes="cycle_gene")

    choose(genes.control, "Search or paste")
    assert "Add at least one gene" in words_of(panel.reason)
    genes.pasted.value = "Gene\ncycle2\nNOSUCH\n\nCYCLE1\nCYCLE2\n"
    genes.search.value = "dis1"
    assert genes.search.options[0] == "DIS1"
    genes.add_button.click()
    assert kernel.read() == cs.kernels.Knn(genes=["CYCLE2", "CYCLE1", "DIS1"])
    assert words_of(genes.found) == "3 genes found. Not in the data, and left out: 'NOSUCH'."


def test_a_column_added_later_is_offered_after_a_refresh(adata):
    panel = HiddenPanel(adata)
    adata.obs.insert(0, "batch", np.resize(["a", "b"], adata.n_obs))
    panel.state.refresh()
    assert preselected(panel) == ["condition", ["healthy"], "donor", "cell_type"]
    choose(panel.form.fields["strata_key"], "batch")
    assert panel.form.read()["strata_key"] == "batch"


def test_filling_an_unknown_field_is_refused(adata):
    with pytest.raises(cs.InputError, match="Did you mean 'groupby'"):
        HiddenPanel(adata).fill(group_by="cell_type")


def test_genes_are_those_of_the_chosen_matrix_by_symbol_or_id(adata):
    adata.var["gene_symbols"] = adata.var_names
    adata.var_names = [f"ENSG{number:011}" for number in range(adata.n_vars)]
    adata.raw = adata
    cycle = adata.var.index[adata.var["cycle_gene"]]
    adata = adata[:, ~adata.var["cycle_gene"]].copy()
    panel = SiftPanel(adata)
    kernel = panel.form.fields["kernel"]
    panel.fill(kernel=cs.kernels.Knn(genes=["cycle2", cycle[0]]))
    assert "Add at least one gene" in words_of(panel.reason)

    choose(panel.form.fields["layer"], "raw")
    assert kernel.read() == cs.kernels.Knn(
        genes=["CYCLE2", adata.raw.var["gene_symbols"][cycle[0]]]
    )
    press_run(panel)
    assert adata.obsm["sift"].shape == adata.raw.shape


def test_a_large_result_is_lazy_unless_the_user_says_otherwise(adata, monkeypatch):
    assert not SiftPanel(adata).form.fields["lazy"].read()
    monkeypatch.setattr("cellsieve_widgets.panels.sift.MAX_DENSE_BYTES", 4 * 900 * 100)
    panel = SiftPanel(adata)
    lazy = panel.form.fields["lazy"]
    panel.fill(kernel=cs.kernels.Mapping("phase"), mask_var="cycle_gene")
    assert not lazy.read()
    panel.fill(mask_var=None)
    assert "spares 720 kB" in words_of(panel.reason)
    press_run(panel)
    assert "sift" not in adata.layers
    assert cs.residuals(adata).shape == adata.shape

    lazy.control.value = False
    panel.state.refresh()
    assert "It takes 720 kB" in words_of(panel.reason)


def test_the_biology_that_should_stay_is_asked_before_the_run(adata):
    panel = SiftPanel(adata)
    panel.fill(kernel=cs.kernels.Mapping("phase"))
    assert (panel.biology.kept.chosen, panel.form.read()["keep"]) == ("cell_type", None)
    choose(panel.biology.kept, "condition")
    panel.biology.protect.control.value = True
    press_run(panel)
    assert adata.uns["sift"]["params"]["keep"] == "condition"
    assert words_of(panel.runs.outcome).startswith(cs.evaluate(adata, kept="condition").verdict)


def test_what_is_known_of_the_signal_sets_up_the_kernel_and_follows_it(adata):
    panel = SiftPanel(adata)
    kernel, target = panel.form.fields["kernel"], panel.form.fields["target"]
    choose(panel.known, "Its marker genes")
    assert "Add at least one gene" in words_of(panel.reason)
    kernel.form.fields["genes"].pasted.value = "CYCLE1"
    assert kernel.read() == cs.kernels.Knn(genes=["CYCLE1"])

    choose(panel.known, "Reference cells")
    assert (kernel.read(), target.chosen.values) == (cs.kernels.Knn("X_pca"), ("healthy",))
    assert target.layout.display is None
    choose(panel.known, "A column")
    assert "Choose “Signal to remove”" in words_of(panel.reason)
    assert (target.chosen, target.layout.display) == (None, "none")

    panel.fill(kernel=cs.kernels.Distance(genes=["CYCLE2"]))
    assert panel.known.chosen == "genes"
    choose(target, "phase is G1")
    assert (panel.known.chosen, target.layout.display) == ("reference", None)


def test_reference_cells_are_asked_for_where_none_is_named_a_control(adata):
    del adata.obs["condition"]
    panel = SiftPanel(adata)
    choose(panel.known, "Reference cells")
    assert words_of(panel.reason) == "Choose “Reference cells”."
