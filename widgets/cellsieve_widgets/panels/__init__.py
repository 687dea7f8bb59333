"""The panels that run the methods."""

from .hidden import HiddenPanel
from .sift import SiftPanel

__all__ = ["HiddenPanel", "SiftPanel"]
