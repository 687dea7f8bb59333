"""`remove`."""

from ..store import Cells, Data, open_cells, remove_result
from .pca import PcaResult


def remove(data: Data, key: str) -> None:
    """Remove a result: its record in ``uns``, and the fields that its run wrote.

    Nothing else is touched, so results that were built on it stay, as do components that you have
    put in the place of `pca`'s. In a store, a crash leaves either the whole result or, once
    cellsieve opens the store again, none of it. The work that a stopped run kept under this key
    goes too.

    Parameters
    ----------
    data
        An `AnnData`, or the path of an AnnData zarr store.
    key
        The run's ``key_added``.

    Examples
    --------
    >>> cs.sift(adata, cs.kernels.Mapping("phase"), key_added="trial")
    >>> cs.remove(adata, "trial")
    >>> "trial" in adata.layers
    False
    """
    remove_run(open_cells(data), key)


def remove_run(cells: Cells, key: str) -> list[str]:
    """Remove a result, and return the fields that went."""
    components = PcaResult.all(cells).get(key) if isinstance(key, str) else None
    return remove_result(cells, key, keep=components.replaced_fields if components else [])
