import json

import numpy as np
from bokeh.core.serialization import Buffer, Deserializer, Serialized
from bokeh.document import Document
from ipywidgets.embed import dependency_state

from cellsieve_widgets.views import EmbeddingView, KernelView, MarkerView, ScoreView, SelectionView
from tests.views.acting import changed, drawn, lasso, layer, patch, tell


def unpack(message, buffers):
    pieces = [Buffer(*pair) for pair in zip(message["buffers"], buffers, strict=True)]
    return Serialized(json.loads(message["content"]), pieces)


def test_a_page_pulls_the_whole_plot_and_then_gets_each_change_as_one_patch(state):
    pane = drawn(EmbeddingView(state)).panes[0]
    page = Document.from_json(unpack(*tell(pane, type="pull", view="v")[0]))
    dots = page.roots[0].renderers[1].data_source.data
    np.testing.assert_array_equal(dots["shade"], layer(pane, 1)["shade"])

    update, applied = lasso(pane, [-99, 0, 0, -99], [-99, -99, 99, 99])
    events = Deserializer(list(page.models)).deserialize(unpack(*update))["events"]
    (shades,) = [event["data"]["shade"] for event in events if "shade" in event.get("data", ())]
    np.testing.assert_array_equal(shades, layer(pane, 1)["shade"])
    assert shades.max() > dots["shade"].max()
    assert applied[0] == {"type": "applied", "view": "v"}


def test_a_zoom_is_not_echoed_and_outlives_a_reload(state):
    pane = drawn(EmbeddingView(state)).panes[0]
    replies = patch(pane, *changed(pane.figure.x_range, start=1.0, end=2.0))
    assert [message["type"] for message, _ in replies] == ["applied"]
    page = Document.from_json(unpack(*tell(pane, type="pull", view="new")[0]))
    assert (page.roots[0].x_range.start, page.roots[0].x_range.end) == (1, 2)


def test_a_patch_for_a_figure_that_is_gone_is_dropped_but_answered(state):
    pane = drawn(EmbeddingView(state)).panes[0]
    replies = patch(pane, *changed(pane.figure.x_range, start=1.0), figure_id="earlier")
    assert pane.figure.x_range.start != 1
    assert [message["type"] for message, _ in replies] == ["applied"]


def test_the_library_comes_from_the_kernel_and_no_plot_is_in_the_saved_state(state):
    state.selection = range(100)
    kinds = EmbeddingView, ScoreView, MarkerView, SelectionView, KernelView
    views = [drawn(kind(state)) for kind in kinds]
    ((_, (library,)),) = tell(views[0].panes[0], type="library")
    assert b"Bokeh Contributors" in library[:200]
    assert len(json.dumps(dependency_state(views, drop_defaults=False))) < 400_000
