"""Run cellsieve on a Dask cluster."""
