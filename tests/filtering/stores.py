import warnings


def write_store(adata, folder):
    path = folder / "cells.zarr"
    with warnings.catch_warnings():
        # anndata announces changes to its own defaults, and zarr that its summary is no standard.
        warnings.simplefilter("ignore", UserWarning)
        adata.write_zarr(path)
    return path
