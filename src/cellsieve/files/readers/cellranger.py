"""Cell Ranger's `.h5` files, and its way of listing genes beside other features."""

import re
from collections.abc import Collection

import h5py
import numpy as np
import pandas as pd

from ...compute import notify
from ...errors import InputError, count, listing, not_found
from ...names import fold
from ..contents import Contents, refuse_repeats, unique_genes
from ..extracts import Extract
from .feature_types import GENES
from .stored import Container, hdf5_values, sparse_extract

_FEATURE_FIELDS = {"id": "gene_ids", "genes": "gene_ids", "feature_type": "feature_types"}


def genomes(root: h5py.File) -> list[str]:
    """Return the groups of a file that hold Cell Ranger counts."""
    groups = {name: group for name, group in root.items() if isinstance(group, h5py.Group)}
    return [name for name, group in groups.items() if "barcodes" in group and "indptr" in group]


def choose_genome(path: str, present: Collection[str], genome: str | None) -> str:
    """Return the genome to read from a file that keeps each in a matrix of its own."""
    if genome is None and len(present) > 1:
        raise InputError(
            f"{path} holds {len(present)} genomes: {listing(present)}. "
            "Choose one with genome= (--genome)."
        )
    if genome is not None and genome not in present:
        raise not_found("genome", genome, present)
    return genome or next(iter(present))


def read_h5(container: Container, genome: str | None) -> Contents:
    """Read a `.h5` file of any Cell Ranger version."""
    with container.open() as root:
        present = genomes(root)
        by_genome = present != ["matrix"]
        key = choose_genome(container.path, present, genome) if by_genome else "matrix"
        group = root[key]
        n_features, n_cells = map(int, group["shape"][...])
        rest = hdf5_values(group, skip=("data", "indices", "indptr", "shape"))
        fields = rest if by_genome else rest["features"]
        features = {
            _FEATURE_FIELDS.get(name, name): fields.pop(name)
            for name in list(fields)
            if name not in ("barcodes", "_all_tag_keys") and np.shape(fields[name]) == (n_features,)
        }
        barcodes = rest.pop("barcodes")
        notes = rest | hdf5_values(root, skip=present) | hdf5_values(root.attrs)
        table = pd.DataFrame(features).rename(columns={"gene_names": "name"})
        matrix = sparse_extract(container, group, (n_cells, n_features), dtype=np.float32)
        obs = pd.DataFrame(index=pd.Index(barcodes))
        contents = assemble(container.path, matrix, obs, table, None if by_genome else genome)
    contents.others["uns", "cellranger"] = notes
    return contents


def assemble(
    path: str, matrix: Extract, obs: pd.DataFrame, features: pd.DataFrame, genome: str | None
) -> Contents:
    """Put genes in `X`, and each other kind of feature (antibodies, guides, peaks) in `obsm`."""
    if matrix.shape != (len(obs), len(features)):
        raise ValueError("the matrix does not match its barcodes and features")
    contents = Contents(obs, pd.DataFrame())
    refuse_repeats(contents.obs.index, path, "barcode")
    features = features.set_index("name").rename_axis(None)
    kinds = features.get("feature_types", pd.Series("", index=features.index)).map(fold).to_numpy()
    # Without genes there is nothing to set apart, and other tools use the column for other things.
    if fold(GENES) not in kinds:
        kinds = np.full(len(kinds), fold(GENES))
    kinds = np.where(kinds == "", fold(GENES), kinds)
    for kind in dict.fromkeys(kinds):
        chosen = kinds == kind
        if kind == fold(GENES) and genome is not None and "genome" in features:
            choose_genome(path, features["genome"][chosen].unique().tolist(), genome)
            chosen &= (features["genome"] == genome).to_numpy()
        part = matrix.select(columns=np.flatnonzero(chosen))
        if kind == fold(GENES):
            contents.add(("X",), part)
            contents.var = unique_genes(features[chosen])
        else:
            add_assay(contents, path, kind, part, features[chosen])
    return contents


def add_assay(
    contents: Contents, path: str, kind: str, matrix: Extract, features: pd.DataFrame
) -> None:
    """Keep antibodies, guides or the like beside the genes, where they enter no cell's total."""
    key = re.sub(r"\W+", "_", fold(kind)) or "other"
    notify(f"{path}: {count(len(features), 'feature')} went to obsm[{key!r}], not X.")
    contents.add(("obsm", key), matrix)
    contents.others["uns", f"{key}_features"] = features
