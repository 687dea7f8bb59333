"""Run cellsieve on a Dask cluster."""

from .connecting import connect
from .executor import DaskExecutor

__all__ = ["DaskExecutor", "connect"]
