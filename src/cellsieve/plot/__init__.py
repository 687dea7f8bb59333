"""Static matplotlib figures. Each function takes `ax=` and returns its axes."""

import lazy_loader

# The notebook views import `prepare` without loading matplotlib.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
