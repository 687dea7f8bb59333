"""Marks on given matplotlib axes, for `cs.plot` and for the views' PNG files."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
