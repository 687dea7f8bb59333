"""Trends, interactions and stored states: asked by pointing, shown, and put back in the form."""

import pandas as pd
import pytest

import cellsieve as cs
from cellsieve_widgets import HiddenPanel, Workbench
from tests.labeling.studies import donors
from tests.labeling.test_questions import ONE_TYPE, ageing, arms, compare, interact, treated
from tests.views.acting import downloaded, drawn
from tests.widgets.driving import choose, press_run, tick, words_of


def reopened(store):
    """Draw every view of the stored run, and give the form with that run's settings."""
    workbench = Workbench(store)
    for view in workbench.details.children:
        drawn(view)
    assert downloaded(workbench.scores.png).startswith(b"\x89PNG")
    workbench.hidden.runs.reuse_button.click()
    drawn(workbench.hidden.design)
    assert not workbench.hidden.run_button.disabled
    return workbench.hidden


@pytest.fixture(scope="module")
def first():
    compare(adata := donors(arms(), [0] * 6 + [0.3] * 6))
    return adata


def test_a_trend_is_offered_for_an_ordered_column_only(tmp_path):
    cs.convert(adata := ageing(), store := tmp_path / "cells.zarr")
    panel = HiddenPanel(store)
    fields = panel.form.fields
    choose(fields["groupby"], "None")
    choose(fields["condition"], "donor")
    assert fields["control"].trend.layout.display == "none"
    choose(fields["condition"], "age")
    assert fields["control"].trend.layout.display is None
    fields["control"].trend.value = True
    assert words_of(drawn(panel.design).findings) == "A trend over 16 samples."
    press_run(panel)
    expected = cs.hidden(adata, "age", control=None, **ONE_TYPE)
    assert words_of(panel.runs.outcome) == expected["verdict"].item()
    assert panel.form.read()["control"] is None
    assert reopened(store).form.read() == panel.form.read()

    choose(fields["condition"], "donor")
    assert "Tick the level" in words_of(panel.reason)


@pytest.mark.parametrize("levels", [("no", "yes"), (0, 1)])
def test_an_interaction_asks_for_its_reference_level(levels, tmp_path):
    adata = treated(0.35)
    adata.obs["response"] = [levels[each == "yes"] for each in adata.obs["response"]]
    cs.convert(adata, store := tmp_path / "cells.zarr")
    panel = HiddenPanel(store)
    panel.fill(condition="time", **ONE_TYPE)
    tick(panel.form.fields["control"], "before")
    field = panel.form.fields["interaction"]
    choose(field.column, "response")
    assert "Choose the reference level" in words_of(panel.reason)
    choose(field.reference, str(levels[0]))
    assert "This is an interaction" in words_of(drawn(panel.design).notes)
    press_run(panel)
    expected = interact(adata, interaction=("response", levels[0]))
    assert words_of(panel.runs.outcome) == expected["verdict"].item()

    interact(store, interaction=("response", levels[0]))
    assert reopened(store).form.read() == panel.form.read()


def test_stored_states_are_tested_and_the_options_of_learning_put_away(first, tmp_path):
    states, store = tmp_path / "states.json", tmp_path / "cells.zarr"
    states.write_bytes(downloaded(HiddenPanel(first).runs.states_file))
    cs.convert(adata := donors(arms(4), [0] * 4 + [0.2] * 4, seed=1), store)
    panel = HiddenPanel(store)
    panel.fill(groupby=None, binarize="kmeans", states=tmp_path / "sta")
    assert panel.form.fields["states"].control.options == (str(states),)
    assert "there is no file" in words_of(panel.reason)
    panel.fill(states=states)
    assert panel.form.fields["binarize"].layout.display == "none"
    press_run(panel)
    expected = cs.transfer(first, adata, "condition", control="healthy", **ONE_TYPE)
    assert words_of(panel.runs.outcome) == expected["verdict"].item()
    assert reopened(store).form.read() == panel.form.read()

    labels = cs.read(store).obs["hidden_label"]
    assert "cs.transfer(" in panel.code
    exec(panel.code, {})
    pd.testing.assert_series_equal(cs.read(store).obs["hidden_label"], labels)

    compare(store, key_added="own")
    panel.state.refresh()
    choose(panel.runs.shown, "own")
    panel.runs.reuse_button.click()
    assert panel.form.read()["states"] is None
    assert panel.form.fields["binarize"].layout.display is None


def test_states_that_were_given_in_python_are_left_to_define(first):
    adata = donors(arms(4), [0] * 4 + [0.2] * 4, seed=1)
    cs.transfer(first, adata, "condition", control="healthy", **ONE_TYPE)
    workbench = Workbench(adata)
    assert "cells are affected" in words_of(drawn(workbench.scores).verdict)
    assert "# Define states" in workbench.hidden.code
    assert workbench.hidden.runs.reuse_button.layout.display == "none"
