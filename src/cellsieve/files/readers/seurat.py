"""Seurat objects of versions 3 to 5."""

import re
from dataclasses import dataclass

import pandas as pd
from scipy import sparse

from ...compute import notify
from ...errors import InputError, listing, not_found
from ..contents import Contents, unique_genes
from ..extracts import Extract, load
from ..gene_matching import match_genes
from .feature_types import TYPES
from .options import ReadOptions
from .r_assays import add_further_assay, are_genes
from .r_files import RValue, cell_rows

_GENE_ASSAYS = ("RNA", "Spatial", "originalexp", "Xenium", "Vizgen", "Nanostring")


@dataclass(frozen=True)
class _Layer:
    """A matrix of features by cells, with their names."""

    value: RValue
    features: list[str]
    cells: list[str]


def read_seurat(path: str, seurat: RValue, options: ReadOptions) -> Contents:
    """Read one assay's counts and normalised values, the cells' annotations and the reductions."""
    assays, meta = seurat["assays"].entries(), seurat["meta.data"]
    name = options.assay or next(
        (name for name in _GENE_ASSAYS if name in assays), seurat["active.assay"].texts()[0]
    )
    if name not in assays:
        raise not_found("assay", name, assays)
    obs = meta.table(meta.row_names() or seurat["active.ident"]["names"].texts(), path)
    _add_identities(obs, seurat)
    layers = _layers(assays[name])
    kinds = [kind for kind in ("counts", "data") if _of_kind(layers, kind)]
    if not kinds:
        raise InputError(
            f"The assay {name!r} of {path} has neither counts nor data, but {listing(layers)}. "
            f"Choose another with assay= (--assay): {listing(assays)}."
        )
    if kinds[0] != "counts":
        notify(f"{path}: the assay {name!r} has no counts, so X is its normalised data.")
    matrix, genes, cells = _joined(path, _of_kind(layers, kinds[0]), obs.index, options.join)
    if len(cells) < len(obs):
        notify(f"{path}: left out {len(obs) - len(cells):,} cells that {name!r} has no values for.")
    contents = Contents(obs.loc[cells], unique_genes(_gene_table(path, assays[name], genes)))
    contents.add(("X",), matrix)
    used = {layer for kind in kinds for layer in _of_kind(layers, kind)}
    for kind, parts in _other_types(layers, used).items():
        used |= set(parts) if _add_layers(contents, path, kind, parts, genes) else set()
    left_out = [f"{name}/{layer}" for layer in layers if layer not in used]
    if kinds[1:]:
        data, its_genes, its_cells = _joined(path, _of_kind(layers, "data"), cells, "outer")
        if not (its_cells.equals(cells) and genes.isin(its_genes).all()):
            left_out.append(f"{name}/data")
        elif (data[:, its_genes.get_indexer(genes)] != matrix).nnz:
            contents.add(("layers", "data"), data[:, its_genes.get_indexer(genes)])
    for other in [each for each in assays if each != name]:
        parts = _of_kind(_layers(assays[other]), "counts")
        if not (
            _belongs(assays, other, genes) and _add_layers(contents, path, other, parts, genes)
        ):
            left_out.append(other)
    for key, reduction in seurat["reductions"].entries().items():
        embedding = reduction["cell.embeddings"]
        rows = pd.Index(embedding.dimnames(0) or []).get_indexer(cells)
        if (rows >= 0).all():
            contents.add(("obsm", f"X_{key.removeprefix('X_')}"), embedding.matrix()[rows])
        else:
            left_out.append(key)
    for slot in ("graphs", "images"):
        left_out += found.entries() if (found := seurat.get(slot)) else []
    if left_out:
        notify(f"{path}: read the assay {name!r}, and left out {listing(left_out)}.")
    return contents


def _add_identities(obs: pd.DataFrame, seurat: RValue) -> None:
    """Keep `Idents`, where cell types often are, unless a column says the same."""
    active = seurat["active.ident"]
    idents = pd.Series(active.column(), index=active["names"].texts()).reindex(obs.index)
    texts = idents.astype(object)
    if "ident" not in obs and not any(texts.equals(c.astype(object)) for _, c in obs.items()):
        obs["ident"] = idents


def _layers(assay: RValue) -> dict[str, _Layer]:
    if "layers" not in assay.attributes:
        slots = {name: assay.get(name) for name in ("counts", "data", "scale.data")}
        return {
            name: _Layer(value, features, cells)
            for name, value in slots.items()
            if value and (features := value.dimnames(0)) and (cells := value.dimnames(1))
        }

    # Seurat 5 keeps the names apart, in tables that say which layer has which.
    def members(table: RValue, layer: str) -> list[str]:
        has = table.matrix()[:, (table.dimnames(1) or []).index(layer)]
        return [name for name, held in zip(table.dimnames(0) or [], has, strict=True) if held]

    return {
        name: _Layer(value, members(assay["features"], name), members(assay["cells"], name))
        for name, value in assay["layers"].entries().items()
    }


def _of_kind(layers: dict[str, _Layer], kind: str) -> dict[str, _Layer]:
    """Return the layer of this name, or else the parts into which it is split, as `counts.1`."""
    if kind in layers:
        return {kind: layers[kind]}
    parts = {name: layer for name, layer in layers.items() if name.startswith(f"{kind}.")}
    # Read10X's list of feature types becomes layers too.
    genes = {name: layer for name, layer in parts.items() if re.search("Gene.Expression", name)}
    return genes or parts


def _joined(
    path: str, layers: dict[str, _Layer], order: pd.Index, join: str | None
) -> tuple[sparse.csr_array, pd.Index, pd.Index]:
    """Stack layers that each hold some cells, and return the matrix, its features and its cells."""
    tables = {name: pd.DataFrame(index=pd.Index(layer.features)) for name, layer in layers.items()}
    cells = pd.Index([cell for layer in layers.values() for cell in layer.cells])
    if not cells.is_unique:
        raise InputError(
            f"The layers {listing(layers)} of {path} hold the same cells. In R, keep the one "
            "with the counts, name it 'counts', and save the object again."
        )
    var, takes = match_genes(tables, join, "genes in their Seurat layers")
    pieces = [
        Extract.of(cell_rows(path, name, layer.value)).select(columns=take)
        for (name, layer), take in zip(layers.items(), takes, strict=True)
    ]
    matrix, present = sparse.csr_array(load(pieces)), order[order.isin(cells)]
    return (
        matrix if present.equals(cells) else matrix[cells.get_indexer(present)],
        var.index,
        present,
    )


def _gene_table(path: str, assay: RValue, genes: pd.Index) -> pd.DataFrame:
    meta = assay.get("meta.features") or assay.get("meta.data")
    names = assay["features"].dimnames(0) if "features" in assay.attributes else None
    names = names or (meta.row_names() if meta else None)
    if not (meta and names and pd.Index(names).is_unique):
        return pd.DataFrame(index=genes)
    table = meta.table(names, path).reindex(genes)
    if (variable := assay.get("var.features")) and variable.texts():
        table["highly_variable"] = genes.isin(variable.texts())
    elif "var.features" in table:  # Seurat 5 has a column, with NA for the other genes.
        table["highly_variable"] = table["var.features"].notna()
    elif len(flags := table.filter(regex=r"^vf_.*_variable$").columns) == 1:
        table["highly_variable"] = table[flags[0]].isin([True])
    return table


def _other_types(layers: dict[str, _Layer], used: set[str]) -> dict[str, dict[str, _Layer]]:
    """Gather layers such as `counts.Antibody Capture.1` by their type of feature."""
    types: dict[str, dict[str, _Layer]] = {}
    for name, layer in layers.items():
        found = TYPES.search(name.replace(".", " "))
        if found and name.startswith("counts.") and name not in used:
            types.setdefault(found[0], {})[name] = layer
    return types


def _features(assay: RValue) -> pd.Index:
    layers = _of_kind(_layers(assay), "counts").values()
    return pd.Index([feature for layer in layers for feature in layer.features]).unique()


def _belongs(assays: dict[str, RValue], name: str, in_x: pd.Index) -> bool:
    """Peaks and SCT do not go with `X`, nor do any counts of genes if `X` is antibodies."""
    if assays[name].classes[0] not in ("Assay", "Assay5") or name in (*_GENE_ASSAYS, "SCT"):
        return False
    known = [_features(assays[each]) for each in _GENE_ASSAYS if each in assays]
    return all(are_genes(in_x, g) or not are_genes(_features(assays[name]), g) for g in known[:1])


def _add_layers(
    contents: Contents, path: str, name: str, layers: dict[str, _Layer], genes: pd.Index
) -> bool:
    """Keep further counts, if they are in the file and there for all cells."""
    if not layers or any(layer.value.matrix() is None for layer in layers.values()):
        return False
    if len({tuple(layer.features) for layer in layers.values()}) > 1:
        return False
    matrix, features, cells = _joined(path, layers, contents.obs.index, None)
    if len(cells) < len(contents.obs):
        return False
    return add_further_assay(contents, path, name, matrix, pd.DataFrame(index=features), genes)
