"""Act on views through the messages that their browser halves send."""

import io
import json

import pandas as pd


def drawn(view):
    """Put a view on the page, wait for it, and fail on an error that it would only display."""
    view._sensor.shown = True
    view.wait()
    for bar in view._bars:
        if bar.error is not None:
            raise bar.error
    return view


def tell(widget, **message):
    """Send a message as the browser would, and return the replies with their buffers."""
    replies = []
    widget.send = lambda content, buffers=(): replies.append((content, buffers))
    widget._handle_custom_msg(message, [])
    return replies


def patch(pane, *events, figure_id=None):
    content = json.dumps({"events": events})
    return tell(pane, type="patch", view="v", id=figure_id or pane.figure.id, patch=content)


def changed(model, **values):
    return [
        {"kind": "ModelChanged", "model": {"id": model.id}, "attr": name, "new": value}
        for name, value in values.items()
    ]


def fire(pane, name, **values):
    entries = [["model", {"id": pane.figure.id}], *values.items()]
    event = {"type": "event", "name": name, "values": {"type": "map", "entries": entries}}
    return patch(pane, {"kind": "MessageSent", "msg_type": "bokeh_event", "msg_data": event})


def lasso(pane, xs, ys):
    geometry = {"type": "map", "entries": [["type", "poly"], ["x", xs], ["y", ys]]}
    return fire(pane, "selectiongeometry", geometry=geometry, final=True)


def layer(pane, position):
    """Return the columns that one layer of a plot holds."""
    return pane.figure.renderers[position].data_source.data


def downloaded(button):
    ((_, (content,)),) = tell(button, view="v")
    return pd.read_csv(io.BytesIO(content)) if button.name.endswith(".csv") else content
