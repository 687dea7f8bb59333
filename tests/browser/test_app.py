"""`cellsieve app` in Chromium: a whole analysis, as a biologist would click through it."""

import os
import re
from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

import psutil
import pytest
from playwright.sync_api import expect

import cellsieve as cs
from cellsieve.store import open_cells
from tests.browser.driving import choose, serving
from tests.waiting import wait_until
from tests.widgets.installing import install_lab_kernels

ODD_COLUMN = "<img src=x onerror=alert(1)>"
ODD_LEVEL = """<b>"well" $x$ 'n'"""
ODD_STORE = """it's "$(a)" <i>.zarr"""


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    folder = tmp_path_factory.mktemp("app")
    adata = cs.datasets.example(n_cells=1500, n_genes=200, strength=2)
    condition = adata.obs.pop("condition")
    adata.obs[ODD_COLUMN] = condition.cat.rename_categories({"healthy": ODD_LEVEL})
    cs.convert(adata, folder / ODD_STORE)
    # Settings for other work must not open the workbench to the network.
    (folder / "voila.json").write_text('{"Voila": {"ip": "127.0.0.2", "token": ""}}')
    paths = str(install_lab_kernels(folder / "site")), os.environ.get("PYTHONPATH")
    site = os.pathsep.join(filter(None, paths))
    command = "cellsieve", "app", ODD_STORE, "--no-browser"
    with serving(*command, folder=folder, PYTHONPATH=site) as (process, address):
        yield process, address, folder / ODD_STORE


def test_it_listens_on_this_computer_only_and_wants_the_token(app):
    process, address, _ = app
    sockets = psutil.Process(process.pid).net_connections()
    assert {each.laddr.ip for each in sockets if each.status == "LISTEN"} == {"127.0.0.1"}

    root, opener = address.partition("?")[0], build_opener(ProxyHandler({}))
    for page in (root, f"{root}?token=wrong"):
        with opener.open(page) as answer:
            assert "/login" in answer.url
    with pytest.raises(HTTPError, match="403") as refusal:
        opener.open(f"{root}api/kernels/a-b-c-d-e")
    refusal.value.close()


@pytest.mark.slow
def test_a_whole_analysis(app, visit):
    process, address, store = app
    visit.page.goto(address)
    expect(visit.page.locator(".cs-header")).to_contain_text(ODD_STORE)
    find_affected_cells(visit, store)
    read_the_answer(visit)
    click_a_marker(visit)
    choose_gene_sets(visit, store.parent)
    lasso_cells(visit)
    visit.open_tab("Remove a signal")
    provoke_an_error(visit)
    cancel_an_outside_kernel(visit, store)
    remove_the_cell_cycle(visit)

    (kernel,) = psutil.Process(process.pid).children()
    reload_in_mid_run(visit)
    wait_until(lambda: not kernel.is_running(), "the first page's kernel to stop")
    expect(visit.sift.locator(".cs-good")).to_contain_text("The filter worked")
    visit.open_tab("Find affected cells")
    expect(visit.hidden.locator(".cs-good")).to_contain_text("Affected cells found")
    expect(visit.hidden.get_by_role("checkbox", name=ODD_LEVEL)).to_be_checked()
    expect(visit.embedding.get_by_text("After SiFT", exact=True)).to_be_hidden()
    lasso_cells(visit)
    expect(visit.page.locator(".cs-workbench img")).to_have_count(0)

    expect(visit.page.locator("#cs-offline")).to_have_count(0)
    logged = len(visit.errors)
    process.terminate()
    expect(visit.page.locator("#cs-offline")).to_contain_text("Disconnected")
    visit.page.goto("about:blank")
    del visit.errors[logged:]  # Jupyter logs each attempt to reconnect.


def find_affected_cells(visit, store):
    panel = visit.hidden
    run = panel.get_by_role("button", name="Run HiDDEN")
    expect(panel.locator(".cs-reason")).to_have_text("Choose the column that holds the condition.")
    expect(run).to_be_disabled()
    choose(panel, "Condition", ODD_COLUMN)
    expect(panel.locator(".cs-reason")).to_have_text("Tick the level that is the control.")
    panel.get_by_role("checkbox", name=ODD_LEVEL).check()
    choose(panel, "Sample", "cell_type")
    expect(panel.get_by_role("alert")).to_contain_text("“Sample” should hold several donors")
    expect(run).to_be_disabled()
    choose(panel, "Sample", "donor")
    expect(panel.locator(".cs-design")).to_contain_text("6 case samples against 6 controls")
    panel.get_by_text("More options").click()
    choose(panel, "Components", "20")
    run.click()

    expect(panel.locator(".cs-good")).to_contain_text("found in 1 of 3 comparisons: monocyte")
    expect(panel.locator(".cs-code")).to_contain_text(ODD_COLUMN)
    expect(visit.page.locator(".cs-scores .cs-plot[data-ready]").first).to_be_visible()
    expect(visit.embedding.locator(".cs-legend-title").first).to_have_text("hidden_score")
    params = open_cells(store).uns("hidden")["params"]
    assert [params[name] for name in ("control", "sample_key", "n_pcs")] == [ODD_LEVEL, "donor", 20]


def read_the_answer(visit):
    """It is whole and in sight, though the form is long and was scrolled."""
    size = visit.page.viewport_size
    table = visit.hidden.locator(".cs-runs .cs-grid table")
    for width in (1000, 1280):
        visit.page.set_viewport_size({"width": width, "height": 800})
        for part in (visit.hidden.locator(".cs-good"), table):
            expect(part).to_be_in_viewport(ratio=0.99)
    expect(visit.map).to_be_in_viewport(ratio=0.99)
    # The key leaves the map the whole width of its column.
    assert visit.map.bounding_box()["width"] > 0.9 * visit.embedding.bounding_box()["width"]

    table.get_by_role("button", name="Cell type").click()
    expect(table.locator("td:first-child")).to_have_text(["B cell", "T cell", "monocyte"])
    for name, verdict in (("T cell", "No effect was shown"), ("monocyte", "cells are affected")):
        table.get_by_role("cell", name=name).click()
        expect(visit.embedding).to_contain_text(f"In front: {name}")
        expect(visit.page.locator(".cs-scores .cs-notice")).to_contain_text(verdict)
        for part in (visit.page.locator(".cs-scores .cs-notice"), table.locator(".cs-chosen")):
            expect(part).to_be_in_viewport(ratio=0.9)
    visit.embedding.get_by_role("button", name="Show all cells").click()
    visit.page.set_viewport_size(size)


def click_a_marker(visit):
    visit.open_tab("Markers")
    best = visit.page.locator(".cs-markers .cs-grid tbody tr td").first
    expect(best).to_have_text(re.compile(r"^DIS\d+$"))
    gene = best.inner_text()
    best.click()
    expect(visit.embedding.locator(".cs-legend-title").first).to_contain_text(gene)


def choose_gene_sets(visit, folder):
    """A path starts where the command was given."""
    genes = "\t".join(f"DIS{number}" for number in range(1, 21))
    (folder / "sets.gmt").write_text(f"{ODD_COLUMN}\t\t{genes}\n")
    visit.open_tab("Pathways")
    visit.page.get_by_role("combobox", name="Gene sets").fill("sets.gmt")
    expect(visit.page.locator(".cs-pathways [data-tone=good] td").first).to_have_text(ODD_COLUMN)


def lasso_cells(visit):
    assert 0 < visit.lasso() < 1500
    expect(visit.page.locator(".cs-selection .cs-grid tbody tr").first).to_be_visible()
    visit.clear_selection()


def provoke_an_error(visit):
    visit.sift.get_by_role("checkbox", name="X_pca").check()
    visit.sift.get_by_role("button", name="Run SiFT").click()
    expect(visit.sift.get_by_role("alert")).to_contain_text("For coordinates, use Knn or Distance")
    visit.sift.get_by_role("checkbox", name="X_pca").uncheck()


def cancel_an_outside_kernel(visit, store):
    panel = visit.sift
    choose(panel, "How cells are compared", "Slow")
    panel.get_by_role("button", name="Run SiFT").click()
    expect(panel.get_by_text(re.compile(r"Taking its time: \d+%, about .* left"))).to_be_visible()
    panel.get_by_role("button", name="Cancel").click()
    expect(panel.get_by_text("Cancelled.", exact=True)).to_be_visible()
    assert not open_cells(store).results("sift")


def remove_the_cell_cycle(visit):
    panel = visit.sift
    choose(panel, "How cells are compared", "Distance")
    choose(panel, "Marker genes", "Search or paste")
    pasted = panel.get_by_placeholder("Or paste a list").filter(visible=True)
    pasted.fill("\n".join(f"cycle{number}" for number in range(2, 61)))
    panel.get_by_placeholder("Search for a gene").filter(visible=True).fill("CYCLE1")
    panel.get_by_role("button", name="Add").click()
    expect(panel.get_by_text("60 genes found.")).to_be_visible()
    # These genes differ between the cell types too.
    panel.get_by_role("checkbox", name="Protect it while filtering").check()
    panel.get_by_role("button", name="Run SiFT").click()

    expect(panel.locator(".cs-good")).to_contain_text("The filter worked")
    expect(panel.locator(".cs-code")).to_contain_text('"CYCLE60"')
    expect(visit.embedding.get_by_text("After SiFT", exact=True)).to_be_visible()
    expect(visit.page.locator(".cs-kernel .cs-plot[data-ready]")).to_be_visible()


def reload_in_mid_run(visit):
    """This kernel is stopped before it has left anything in the store."""
    choose(visit.sift, "How cells are compared", "Slow")
    visit.sift.get_by_role("button", name="Run SiFT").click()
    expect(visit.sift.get_by_text("Taking its time")).to_be_visible()
    visit.page.reload()
    expect(visit.map).to_be_visible()
    banner = visit.page.get_by_text("Reloading the page stopped the run “sift_2”")
    expect(banner).to_be_in_viewport()
    expect(visit.sift.get_by_role("combobox", name="How cells are compared")).to_have_value("Slow")
    expect(visit.sift.get_by_role("checkbox", name="Protect it while filtering")).to_be_checked()
    expect(visit.sift.locator(".cs-settings")).to_contain_text("How cells are compared: Distance")
    visit.sift.get_by_role("button", name="Run SiFT").click()
    expect(banner).to_have_count(0)
    visit.sift.get_by_role("button", name="Cancel").click()
    expect(visit.sift.get_by_text("Cancelled.", exact=True)).to_be_visible()
