"""SiFT: remove a known signal, `X − K·X`."""

from .driver import sift
from .sample import KernelSample, kernel_sample

__all__ = ["KernelSample", "kernel_sample", "sift"]
