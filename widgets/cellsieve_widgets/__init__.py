"""The notebook workbench, and its panels and views, each of which also works alone."""

import lazy_loader

# Names load on first use, from __init__.pyi, so that `cellsieve app` starts its server at once.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
