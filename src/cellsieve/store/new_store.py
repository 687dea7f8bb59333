"""The store that `out=` names: the cells' annotations, ready to take a result."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..compute import Location
from ..errors import InputError
from . import nodes
from .cells import Cells
from .commit import unfinished_keys
from .lock import WORK_FOLDER
from .zarr_cells import ZarrCells

# On the root of a store made for a result. A store that the user rewrites loses it.
_MADE_BY_US = "cellsieve-out"
# Wider entries, such as an earlier filtered matrix, are data and stay where they are.
_WIDEST_EMBEDDING = 256


def check_destination(out: Location, cells: Cells) -> None:
    """Refuse, before anything is written, an `out` that holds something of the user's."""
    if cells.location is not None and f"{out}/".startswith(f"{cells.location}/"):
        raise InputError("out= must be outside the data. Leave it out to write into the data.")
    if out.is_web or out.url.lower().endswith((".zip", ".h5ad", ".h5")):
        raise InputError(f"out= must be a zarr folder such as 'result.zarr', not {out}.")
    if out.exists() and not _is_unfinished(out) and _MADE_BY_US not in nodes.read_attributes(out):
        raise _taken(out)


@contextmanager
def new_store(
    out: Location,
    cells: Cells,
    key: str,
    fields: list[str],
    genes: NDArray[np.bool_] | None,
    layer: str | None,
) -> Iterator[None]:
    """Create the store, or keep the one that an earlier run made. The caller holds its lock."""
    columns = {name: cells.var(name, layer).values for name in cells.var_keys(layer)}
    var = pd.DataFrame(columns, index=cells.genes(layer).names)
    var = var if genes is None else var[genes]
    if not _is_unfinished(out):
        earlier = ZarrCells(out)
        same_cells = earlier.obs_names.tolist() == cells.obs_names.tolist()
        if same_cells and earlier.var_names.tolist() == var.index.tolist():
            yield
            return
        if not same_cells or not _holds_only(earlier, key, cells):
            raise _taken(out)

    # The data may hold a result under this key already, which the new one stands in for.
    record = cells.own_record(key)
    replaced = {*fields, *(record["fields"] if record else ())}
    obs = pd.DataFrame(
        {name: cells.stored_obs(name).values for name in cells.keys("obs")}, index=cells.obs_names
    )
    embeddings = [name for name in cells.keys("obsm") if f"obsm/{name}" not in replaced]
    try:
        _create(
            out,
            obs=obs[[name for name in obs if f"obs/{name}" not in replaced]],
            var=var[[name for name in var if f"var/{name}" not in replaced]],
            obsm={name: cells.obsm(name) for name in embeddings if _is_narrow(cells, name)},
            uns={},
        )
        yield
    except BaseException:
        if not unfinished_keys(out) and not nodes.is_node(out / "uns" / key):
            _clear(out)
            (out / WORK_FOLDER / "creating").remove()
        raise


def _create(out: Location, **slots: Any) -> None:
    """Build out of sight and write the root last, so that a part is never taken for a store."""
    _clear(out)
    staging_dir = out / WORK_FOLDER / "new"
    group = staging_dir.open_group("a", 3)
    for slot, value in slots.items():
        nodes.write_element(group, slot, value)
        nodes.publish(staging_dir / slot, out / slot)
    group.attrs.update({"encoding-type": "anndata", "encoding-version": "0.1.0", _MADE_BY_US: True})
    (out / "zarr.json").write((staging_dir / "zarr.json").read())
    staging_dir.remove()
    (out / WORK_FOLDER / "creating").remove()


def _clear(out: Location) -> None:
    (out / WORK_FOLDER / "new").remove()
    (out / WORK_FOLDER / "creating").write(b"")
    for name in sorted(out.children(), key=lambda name: name != "zarr.json"):
        if name != WORK_FOLDER:
            (out / name).remove()


def _is_unfinished(out: Location) -> bool:
    if out.fs.isfile(out.url):
        return False
    return set(out.children()) <= {WORK_FOLDER} or (out / WORK_FOLDER / "creating").exists()


def _taken(out: Location) -> InputError:
    return InputError(
        f"{out} already exists and holds other data. Give out= a new path, or remove it yourself."
    )


def _is_narrow(cells: Cells, name: str) -> bool:
    try:
        return cells.matrix(obsm=name).shape[1] <= _WIDEST_EMBEDDING
    except InputError:  # Not a matrix of numbers, so an annotation.
        return True


def _holds_only(earlier: ZarrCells, key: str, cells: Cells) -> bool:
    """Say whether nothing would be lost but the result under `key` and copies from `cells`."""
    record = earlier.own_record(key)
    own = {f"uns/{key}", *(record["fields"] if record else ())}
    for slot in ("obs", "var", "obsm", "obsp", "layers", "uns"):
        copied = cells.keys(slot) if slot in ("obs", "var", "obsm") else []
        if any(name not in copied and f"{slot}/{name}" not in own for name in earlier.keys(slot)):
            return False
    return "X" in own or not earlier.has_x
