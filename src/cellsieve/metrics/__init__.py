"""Did the filter work? One verdict, and the usual measures of mixing and recovery."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
