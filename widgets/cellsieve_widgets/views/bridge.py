"""Live HoloViews plots in a widget, with no network and no notebook extension."""

import json
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib.resources import files
from typing import TYPE_CHECKING, Any

from cellsieve_widgets.scripted import Scripted

if TYPE_CHECKING:
    from bokeh.document import Document

# JupyterLab can deliver a widget's messages on another thread than the one that runs cells.
DRAWING = threading.RLock()


def web_asset(name: str) -> str:
    """Read a script or stylesheet that ships with the views."""
    return files(__package__).joinpath("web", name).read_text(encoding="utf-8")


class BokehPane(Scripted):
    """Keep one Bokeh document in step between the kernel and every view of it.

    Everything travels as messages, never as widget state, so a saved notebook stays small.

    Parameters
    ----------
    height
        The plot's height in pixels; its width follows the box it is in.
    """

    _esm = web_asset("bridge.js")

    def __init__(self, height: int) -> None:
        super().__init__(layout={"height": f"{height}px"})
        self.figure: Any = None
        self.after_patch: Callable[[], None] = lambda: None
        self._plot: Any = None
        self._document: Document | None = None
        self._unsent: list[Any] = []
        self.on_msg(self._receive)

    def show(self, element: Any, setup: Callable[[Any], None] | None = None) -> None:
        """Draw a HoloViews object, letting `setup` adjust its Bokeh figure first."""
        from bokeh.document import Document
        from holoviews.plotting.bokeh import BokehRenderer

        with DRAWING:
            if self._plot is not None:
                self._plot.cleanup()
            self._plot = BokehRenderer.instance(webgl=False).get_plot(element)
            self.figure = self._plot.state
            if setup is not None:
                setup(self.figure)
            self._document = Document()
            self._document.add_root(self.figure)
            self._document.on_change(self._record)
            self._unsent.clear()
            self._send_document(view=None)

    @contextmanager
    def updating(self) -> Iterator[None]:
        """Send the changes that the block makes to the plot as one patch."""
        from bokeh.protocol.messages.patch_doc import patch_doc

        with DRAWING:
            try:
                yield
            finally:
                events, self._unsent = self._unsent, []
                if events:
                    patch = patch_doc.create(events)
                    self._post({"type": "patch"}, patch.content, patch.buffers)

    def _record(self, event: Any) -> None:
        if event.setter is not self:
            self._unsent.append(event)

    def _receive(self, _: object, message: dict[str, Any], __: object) -> None:
        if message["type"] == "library":
            library = files("bokeh").joinpath("server", "static", "js", "bokeh.min.js")
            self.send({"type": "library"}, [library.read_bytes()])
        elif message["type"] == "pull":
            self._send_document(message["view"])
        elif message["type"] == "patch":
            try:
                self._apply(message["id"], json.loads(message["patch"]))
            finally:
                self.send({"type": "applied", "view": message["view"]})

    def _apply(self, figure_id: str, patch: Any) -> None:
        with self.updating():
            # A patch can cross a new figure on its way here.
            if self._document is not None and figure_id == self.figure.id:
                self._document.apply_json_patch(patch, setter=self)
                self.after_patch()

    def _send_document(self, view: str | None) -> None:
        with DRAWING:
            if self._document is not None:
                whole = self._document.to_json()
                # These describe every custom model that any library has defined; we use none.
                whole.content.pop("defs", None)
                self._post({"type": "document", "view": view}, whole.content, whole.buffers)

    def _post(self, header: dict[str, Any], content: Any, buffers: Sequence[Any]) -> None:
        from bokeh.core.json_encoder import serialize_json
        from bokeh.core.serialization import Serialized

        body = {
            "id": self.figure.id,
            "content": serialize_json(Serialized(content, list(buffers))),
            "buffers": [buffer.id for buffer in buffers],
        }
        self.send(header | body, [buffer.to_bytes() for buffer in buffers])
