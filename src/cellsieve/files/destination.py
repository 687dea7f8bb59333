"""To be deleted once its three importers take these names from `store`."""

from ..store import check_free, is_unfinished, scratch_folder
from ..store import create as creating

__all__ = ["check_free", "creating", "is_unfinished", "scratch_folder"]
