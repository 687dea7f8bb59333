"""The annotations that an `out=` store copies from the data, and how a rerun renews them."""

import hashlib
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..errors import InputError
from ..matrix import dense
from . import nodes
from .cells import Cells
from .chunks import STAMP
from .elements import storable
from .zarr_cells import ZarrCells

#: On each copy: the digest that it had, by which we know that the user has not changed it.
COPY = "cellsieve-copy"

# Wider entries, such as an earlier filtered matrix, are data and stay where they are.
_WIDEST_EMBEDDING = 256
# What scanpy's tools and plots take from obsm unasked, with or without the "X_".
_SCANPY_BASES = ("pca", "umap", "tsne", "diffmap", "phate", "trimap")


def unfiltered_name(key: str) -> str:
    """Return the name that the data's `obsm[key]` has in a store made by `sift(out=)`."""
    basis = key.removeprefix("X_")
    is_taken_up = basis in _SCANPY_BASES or basis.startswith("draw_graph_")
    return f"{key}_unfiltered" if is_taken_up and not key.endswith("_unfiltered") else key


@dataclass(frozen=True)
class Copies:
    """The data's annotations as an `out=` store should hold them."""

    obs: pd.DataFrame
    var: pd.DataFrame
    obsm: dict[str, Any]
    #: The embeddings that go by another name there, under the data's names.
    renamed: dict[str, Any]

    @classmethod
    def of(
        cls,
        cells: Cells,
        *,
        genes: NDArray[np.bool_] | None,
        layer: str | None,
        without: Collection[str],
        is_filtered: bool,
        fold_case: bool,
    ) -> "Copies":
        """Read them, less the fields `without`."""
        columns = [name for name in cells.keys("obs") if f"obs/{name}" not in without]
        obs = {name: cells.stored_obs(name).values for name in columns}
        columns = [name for name in cells.var_keys(layer) if f"var/{name}" not in without]
        var = pd.DataFrame(
            {name: cells.var(name, layer).values for name in columns}, cells.genes(layer).names
        )
        keys = [key for key in cells.keys("obsm") if _is_narrow(cells, key)]
        obsm, renamed = {}, {}
        for key in keys:
            name = unfiltered_name(key) if is_filtered else key
            # After a second filter, the first one's unfiltered embedding keeps its name.
            while name != key and (name in keys or name in obsm):
                name += "_unfiltered"
            if not {f"obsm/{key}", f"obsm/{name}"} & set(without):
                obsm[name] = cells.obsm(key)
                if name != key:
                    renamed[key] = obsm[name]
        tables = pd.DataFrame(obs, cells.obs_names), var if genes is None else var[genes], obsm
        obs_table, var, obsm = (storable(table, fold_case) for table in tables)
        return cls(obs_table, var, obsm, renamed)

    def fields(self) -> dict[str, Any]:
        """Return each copy by its path."""
        tables = {"obs": self.obs, "var": self.var}
        columns = {
            f"{s}/{name}": table[name].values for s, table in tables.items() for name in table
        }
        return columns | {f"obsm/{name}": value for name, value in self.obsm.items()}


@dataclass
class Renewal:
    """What a commit changes beside the result, so that the copies match the data again."""

    retract: list[str] = field(default_factory=list)
    publish: dict[str, Any] = field(default_factory=dict)


def plan_renewal(store: ZarrCells, copies: Copies, key: str) -> Renewal:
    """Replace only copies that are as we wrote them, and that no other result stands beside."""
    if store.obs_names.tolist() != copies.obs.index.tolist():
        raise _cannot_renew(store, "its cells are not the data's")
    results = store.results()
    others = [name for name in results if name != key]
    of_results = {str(each) for record in results.values() for each in record["fields"]}
    if "X" in results.get(key, {}).get("fields", ()) and _has_users_x(store):
        raise _cannot_renew(store, "its X has been replaced since the last run")
    wanted = {path: value for path, value in copies.fields().items() if path not in of_results}
    misnamed = {f"obsm/{name}": value for name, value in copies.renamed.items()}
    has_new_genes = store.var_names.tolist() != copies.var.index.tolist()
    plan, held = Renewal(), set()
    for slot in ("obs", "var", "obsm"):
        for name in store.keys(slot):
            if (path := f"{slot}/{name}") in of_results:
                continue
            held.add(path)
            read = {"obs": store.stored_obs, "var": store.var, "obsm": store.obsm}[slot]
            now, source = digest(read(name)), wanted.get(path, misnamed.get(path))
            is_current = source is not None and now == digest(source)
            is_ours = is_current or now == nodes.read_attributes(store.location / path).get(COPY)
            if slot == "var" and has_new_genes:
                if not is_ours:
                    raise _cannot_renew(store, f"var[{name!r}] there is for other genes")
            elif path not in wanted:
                if is_ours and (path in misnamed or not others):
                    plan.retract.append(path)
            elif is_current or (slot == "obsm" and not is_ours):  # Such as the user's new UMAP.
                continue
            elif not is_ours:
                raise _cannot_renew(store, f"{slot}[{name!r}] there differs from the data's")
            elif others and slot != "obsm":
                why = f"{slot}[{name!r}] has changed since its result {others[0]!r} was made"
                raise _cannot_renew(store, why)
            else:
                plan.retract.append(path)
                plan.publish[path] = wanted[path]
    plan.publish |= {path: value for path, value in wanted.items() if path not in held}
    if has_new_genes:
        _check_nothing_by_gene(store, key, others)
        plan.retract.append("var")
        kept = {path: value for path, value in plan.publish.items() if not path.startswith("var/")}
        plan.publish = {"var": copies.var, **kept}
    return plan


def digest(value: Any) -> str:
    """Digest a column or an embedding, the same in memory as after a round trip through a store."""
    if isinstance(value, pd.DataFrame):
        content = repr([(str(name), digest(column)) for name, column in value.items()]).encode()
    elif not hasattr(value, "shape"):  # An awkward array.
        content = repr(value.to_list()).encode()
    elif len(value.shape) > 1:
        array = np.asarray(dense(value))
        if array.dtype.kind in "biuf":
            return hashlib.sha1(np.ascontiguousarray(array).data).hexdigest()
        return digest(array.ravel())
    elif (column := pd.Series(value)).dtype.kind in "biuf":
        content = pd.util.hash_pandas_object(column, index=False).to_numpy().tobytes()
    else:
        codes, levels = column.factorize()
        content = codes.astype(np.int64).tobytes() + repr(list(map(str, levels))).encode()
    return hashlib.sha1(content).hexdigest()


def _has_users_x(store: ZarrCells) -> bool:
    return store.has_x and STAMP not in nodes.read_attributes(store.location / "X")


def _check_nothing_by_gene(store: ZarrCells, key: str, others: list[str]) -> None:
    record = store.own_record(key)
    own = set() if record is None else set(record["fields"])
    held = ["X"] * store.has_x + ["raw"] * (store.raw_var is not None)
    for slot in ("layers", "varm", "varp"):
        names = (store.location / slot).children()
        held += [f"{slot}/{name}" for name in names if nodes.is_node(store.location / slot / name)]
    if blocking := [*(f"the result {name!r}" for name in others), *sorted(set(held) - own)]:
        raise _cannot_renew(store, f"{blocking[0]} there is for other genes")


def _cannot_renew(store: ZarrCells, why: str) -> InputError:
    return InputError(
        f"{store.location} already exists and holds other data: {why}. Give out= a new path, or "
        "remove it yourself."
    )


def _is_narrow(cells: Cells, name: str) -> bool:
    try:
        return cells.matrix(obsm=name).shape[1] <= _WIDEST_EMBEDDING
    except InputError:  # Not a matrix of numbers, so an annotation.
        return True
