"""Begin a run: decide where its result goes, and check that it may go there."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..compute import Location
from ..errors import StoreError
from ..matrix import Context
from . import commit
from .cells import Cells
from .copies import Renewal
from .lock import StoreBusy, StoreLock
from .memory_cells import MemoryCells
from .memory_run import MemoryRun, check_writable
from .out_store import check_destination, out_store
from .ownership import check_key, replaceable_fields
from .run import Request, Run
from .visibility import workers_seeing
from .zarr_cells import ZarrCells
from .zarr_run import ZarrRun

_PASS_OUT = "Pass out= (--out) with the path of a new store to write the result there."


@contextmanager
def start_run(
    cells: Cells,
    *,
    method: str,
    key: str,
    params: Mapping[str, Any],
    fields: Iterable[str],
    context: Context,
    out: str | os.PathLike[str] | None = None,
    out_genes: NDArray[np.bool_] | None = None,
    out_layer: str | None = None,
) -> Iterator[Run]:
    """Hold the data for one run, which changes nothing until it commits.

    `fields` are the paths that the run will write, such as "layers/sift", so that a clash is
    refused before the work. With `out`, the result goes to a new store that has the cells' `obs`,
    the `var` of `out_layer` (the rows `out_genes`) and embeddings; there the field "X" can be
    written too.
    """
    check_key(key)
    fields = list(fields)
    request = Request(cells, method, key, params, context)
    if out is None and isinstance(cells, MemoryCells):
        check_writable(cells.adata)
        replaced = replaceable_fields(cells, method, key, fields)
        with context.executor.keeping_workers(), cells.reads.guarding(replaced, params):
            yield MemoryRun(request, cells)
        return

    store = cells.location if out is None else Location.of(out)
    assert store is not None
    with ExitStack() as stack:
        stack.enter_context(context.executor.keeping_workers())
        stack.enter_context(workers_seeing(cells.location, context.executor))
        if out is not None:
            check_destination(store, cells)
        lock = lock_store(store, stack, _PASS_OUT)
        stack.enter_context(workers_seeing(lock.file, context.executor))
        commit.carry_out_journal(store)
        renewal = Renewal()
        if out is not None:
            made = out_store(store, lock, request, fields, out_genes, out_layer)
            renewal = stack.enter_context(made)
        destination = ZarrCells(store)
        replaced = replaceable_fields(destination, method, key, fields)
        run = ZarrRun(request, destination, lock, renewal)
        with run.tidying(), cells.reads.guarding(replaced if out is None else [], params):
            yield run


def lock_store(store: Location, stack: ExitStack, hint: str) -> StoreLock:
    """Hold a store until `stack` closes. `hint` is the way out if it cannot be written to."""
    if store.is_zip or store.is_web:
        raise StoreError(f"{store} is {'zipped' if store.is_zip else 'read-only'}. {hint}")
    # Runs last: an `out` that got no further than its lock leaves no folder behind.
    stack.callback(store.remove_if_empty)
    try:
        return stack.enter_context(StoreLock(store))
    except StoreBusy:
        raise
    except OSError as error:
        raise StoreError(f"Cannot write to {store}: {error.strerror or error}. {hint}") from error
