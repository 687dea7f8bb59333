"""What the figures and the notebook views show, as arrays and tables. Nothing here draws."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
