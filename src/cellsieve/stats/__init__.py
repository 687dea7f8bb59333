"""Statistics of arrays: sums by group, rank tests, logistic regression and intervals."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
