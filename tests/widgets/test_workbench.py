import json

import ipywidgets
import numpy as np
import pytest
from anndata import AnnData
from scipy import sparse

import cellsieve as cs
from cellsieve.store import StoreLock, unfinished_keys
from cellsieve_widgets import Workbench
from tests.views.acting import downloaded, tell
from tests.widgets.driving import choose, press_run, words_of


def open_view(workbench):
    return workbench.details.page


def test_the_selection_is_shared_and_observable(adata):
    workbench, seen = Workbench(adata), []
    workbench.observe(lambda change: seen.append(change.new.tolist()), "selection")
    is_b_cell = (adata.obs["cell_type"] == "B cell").to_numpy()

    workbench.selection = is_b_cell
    assert adata[workbench.embedding.selection].obs_names.equals(adata.obs_names[is_b_cell])
    assert open_view(workbench) is workbench.selected
    workbench.embedding.selection = [5, 2]
    workbench.selection = None
    assert seen == [np.flatnonzero(is_b_cell).tolist(), [2, 5], []]

    with pytest.raises(cs.InputError, match="row positions"):
        workbench.selection = [adata.n_obs]


def test_one_method_can_read_the_result_of_the_other(adata):
    workbench = Workbench(adata)
    workbench.sift.fill(kernel=cs.kernels.Mapping("phase"))
    press_run(workbench.sift)
    assert open_view(workbench) is workbench.kernel

    choose(workbench.hidden.form.fields["layer"], "sift")
    press_run(workbench.hidden)
    assert adata.uns["hidden"]["params"]["layer"] == "sift"
    assert open_view(workbench) is workbench.scores
    assert "of phase" in words_of(workbench.sift.runs.outcome)


def test_a_result_that_was_deleted_disappears_on_refresh(adata):
    workbench = Workbench(adata)
    press_run(workbench.hidden)
    del adata.uns["hidden"], adata.obs["hidden_score"], adata.obs["hidden_label"]
    workbench.refresh()
    assert workbench.hidden.runs.layout.display == "none"


def test_bare_counts_open_and_say_what_is_missing():
    workbench = Workbench(AnnData(np.ones((30, 4), np.float32)))
    assert "condition" in words_of(workbench.hidden.reason)
    assert workbench.sift.run_button.disabled


def test_the_widget_state_stays_small_with_a_whole_genome_and_a_screen():
    adata = AnnData(sparse.csr_matrix((20_000, 60_000), dtype=np.float32))
    adata.obs["perturbation"] = ["control", *(f"GENE{number}" for number in range(999))] * 20
    Workbench(adata)
    assert len(json.dumps(ipywidgets.Widget.get_manager_state(), indent=1)) < 1_000_000


def test_the_report_and_the_table_of_cells_are_downloaded(adata):
    workbench = Workbench(adata)
    press_run(workbench.hidden)
    labels = downloaded(workbench.cells_csv)["hidden_label"]
    assert labels.tolist() == adata.obs["hidden_label"].tolist()
    assert "monocyte" in downloaded(workbench.report).decode()


def test_a_run_that_stopped_with_its_page_is_named(adata, tmp_path):
    cs.convert(adata, store := tmp_path / "cells.zarr")
    assert Workbench(store).unfinished.value == ""

    def stop(progress):
        if "Filtering" in progress.label:
            monitor.cancel()

    with cs.Monitor(stop) as monitor, pytest.raises(cs.Cancelled):
        cs.sift(store, cs.kernels.Mapping("phase"), key_added="cycle")
    assert "The run 'cycle' has not finished" in words_of(Workbench(store).unfinished)


def test_a_cancelled_run_leaves_nothing_unfinished(adata, tmp_path):
    cs.convert(adata, store := tmp_path / "cells.zarr")
    state = Workbench(store).state

    def stop(progress):
        if "Filtering" in progress.label:
            assert unfinished_keys(state.cells.location) == ["sift"]
            monitor.cancel()

    with cs.Monitor(stop) as monitor, pytest.raises(cs.Cancelled):
        state.in_turn(lambda: cs.sift(store, cs.kernels.Mapping("phase")))
    assert Workbench(store).unfinished.value == ""


def test_an_error_of_the_header_goes_with_its_cause(adata):
    workbench = Workbench(adata)
    tell(workbench.cells_csv, view="v")
    assert "Run hidden first" in words_of(workbench._errors.message)
    press_run(workbench.hidden)
    assert workbench._errors.message.value == ""


def test_a_busy_store_is_explained_without_processes_or_locks(adata, tmp_path):
    cs.convert(adata, store := tmp_path / "cells.zarr")
    workbench = Workbench(store)
    with StoreLock(workbench.state.cells.location), pytest.raises(cs.StoreError):
        press_run(workbench.hidden)
    expected = f"Another cellsieve run is writing to {store}. Wait for it to end."
    assert words_of(workbench.hidden.jobs.message) == expected
