"""Messages in the forms' own words."""

import inspect

import pytest

import cellsieve as cs
from cellsieve_widgets import HiddenPanel, SiftPanel
from cellsieve_widgets.views import ScoreView
from cellsieve_widgets.wording import LABELS, in_form_words
from tests.views.acting import drawn
from tests.widgets.driving import press_run, words_of


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        (
            "If so, pass sample_key=None (--cells-as-replicates).",
            "If so, set “Sample” to “None: cells are the replicates”.",
        ),
        ("Pass another key_added.", "Choose another name under “Save as”."),
        ('Labelled because call="always".', "Labelled because “Call cells affected” is “Always”."),
        (
            "Leave them out with source=, or widen target=.",
            "Leave them out with “Cells to filter”, or widen “Reference cells”.",
        ),
        (
            "k=900 neighbours are too many. Lower k.",
            "900 neighbours are too many. Lower “Neighbours”.",
        ),
        ("With length_scale=1e-05, no.", "With “Length scale” set to 1e-05, no."),
        ("Free some space, or pass out= (--out) to write elsewhere.", "Free some space."),
        (
            "Full. Pass out='result.zarr' to write it. With lazy=True, less.",
            "Full. With “Save no dense copy”, less.",
        ),
        (
            "obs['key_added'] lacks the cell's 'fit=1'.",
            "The column 'key_added' lacks the cell's 'fit=1'.",
        ),
    ],
)
def test_arguments_become_labels(message, expected):
    assert in_form_words(message) == expected


def test_ordinary_words_and_paths_are_left_alone():
    message = "Controls pass the fit on the condition, in /data/key_added/k.zarr (p = 0.1)."
    assert in_form_words(message) == message


def test_every_argument_has_its_label_on_the_form(adata):
    panels = {HiddenPanel(adata): [cs.hidden, cs.transfer], SiftPanel(adata): [cs.sift]}
    for panel, methods in panels.items():
        offered = {name for method in methods for name in inspect.signature(method).parameters}
        offered -= {"data", "out", "executor"}
        assert offered == {*panel.form.fields, "key_added"}
        labels = {name: field.label for name, field in panel.form.fields.items() if field.label}
        assert labels == {name: LABELS[name] for name in labels}


def test_errors_and_stored_verdicts_use_them(adata):
    adata.layers["mine"] = adata.X
    panel = SiftPanel(adata)
    panel.fill(kernel=cs.kernels.Mapping("phase"), key_added="mine")
    with pytest.raises(cs.InputError, match="key_added"):
        press_run(panel)
    assert "Choose another name under “Save as”" in words_of(panel.jobs.message)

    cs.hidden(adata, "condition", control="healthy", sample_key="condition", groupby=None, n_pcs=2)
    for verdict in (HiddenPanel(adata).runs.outcome, drawn(ScoreView(adata)).verdict):
        assert "set “Sample” to" in words_of(verdict)
        assert "sample_key" not in words_of(verdict)
