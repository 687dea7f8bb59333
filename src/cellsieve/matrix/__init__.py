"""Matrices read by rows: sources, normalising, checking, passes and scratch copies."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
