"""Mistakes that only show in what is drawn. The tests take turns in one notebook page."""

import pytest
from playwright.sync_api import expect

import cellsieve as cs
from cellsieve.plot.prepare import BLUE
from tests.browser.driving import Visit
from tests.browser.looking import share_in
from tests.browser.notebooks import Notebook, serving_jupyter
from tests.waiting import wait_until


@pytest.fixture(scope="module")
def shared_page(browser, tmp_path_factory):
    folder = tmp_path_factory.mktemp("faults")
    with (
        serving_jupyter(folder) as address,
        browser.new_context(viewport={"width": 1280, "height": 1000}) as context,
    ):
        visit = Visit(context)
        yield visit, Notebook(visit.page, address, folder)


@pytest.fixture
def visit(shared_page, tmp_path):
    yield shared_page[0]
    shared_page[0].check(tmp_path)


@pytest.fixture
def notebook(shared_page):
    return shared_page[1]


@pytest.fixture
def adata():
    return cs.datasets.example(n_cells=900, n_genes=200, strength=2)


def test_widgets_whose_scripts_load_late_still_draw_and_answer(visit, notebook, adata):
    # With no time allowed, every script is as late as some are on a busy computer.
    visit.page.evaluate("() => { window.timeout = AbortSignal.timeout.bind(AbortSignal); }")
    visit.page.evaluate("() => { AbortSignal.timeout = () => timeout(0); }")
    try:
        notebook.show("EmbeddingView(data, color='cell_type')", adata)
    finally:
        visit.page.evaluate("() => { AbortSignal.timeout = timeout; }")
    wait_until(lambda: share_in(BLUE, visit.map) > 0.003, "the dots")
    assert visit.n_late > 0
    visit.embedding.get_by_role("button", name="B cell").click()
    n_cells = (adata.obs["cell_type"] == "B cell").sum()
    expect(visit.embedding).to_contain_text(f"{n_cells} of 900 cells selected")
