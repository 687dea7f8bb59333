"""Bring a part of the page into sight."""

from pathlib import Path

from .scripted import Scripted
from .style import plain_layout


class Reveal(Scripted):
    """An unseen marker at the top of its box. The stylesheet says how much it covers."""

    _esm = Path(__file__).with_name("reveal.js").read_text(encoding="utf-8")

    def __init__(self) -> None:
        super().__init__(layout=plain_layout())

    def scroll(self) -> None:
        """Scroll the page to it, unless it is in sight."""
        self.send({})
