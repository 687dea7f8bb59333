"""Cell Ranger's `.h5` files and matrix folders, and others written in their layout."""

import posixpath
import re
from collections.abc import Collection
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

import h5py
import numpy as np
import pandas as pd
from scipy import sparse
from scipy.io import mmread

from ..compute import Location, notify
from ..errors import InputError, count, listing, not_found
from ..names import fold
from .contents import Contents, refuse_repeats, unique_genes
from .matrices import Loaded, Matrix, columns, describe
from .paths import open_bytes, reading
from .stored import Container, StoredSparse
from .text import find_separator, read_text, split_rows

MATRIX_FILE = re.compile(r"(.*?)(matrix)?\.mtx(\.gz)?", re.IGNORECASE)
_HEADING = re.compile(r"((cell|gene|feature|ensembl)[ _.]?)*(id|name|barcode)?s?|x", re.IGNORECASE)
_GENES = "gene expression"
_COUNTS = np.dtype(np.float32)
_FEATURE_FIELDS = {"id": "gene_ids", "genes": "gene_ids", "feature_type": "feature_types"}
_TEXT_FIELDS = ("gene_ids", "name", "feature_types", "chromosome", "start", "end")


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
        rest = _values(group, skip=("data", "indices", "indptr", "shape"))
        fields = rest if by_genome else rest["features"]
        features = {
            _FEATURE_FIELDS.get(name, name): fields.pop(name)
            for name in list(fields)
            if name not in ("barcodes", "_all_tag_keys") and np.shape(fields[name]) == (n_features,)
        }
        barcodes = rest.pop("barcodes")
        layout = replace(
            describe((n_cells, n_features), group["data"], is_sparse=True), dtype=_COUNTS
        )
        notes = rest | _values(root, skip=present) | _values(root.attrs, skip=())
        table = pd.DataFrame(features).rename(columns={"gene_names": "name"})
        matrix = StoredSparse(container, key, layout)
        contents = _assemble(container.path, matrix, barcodes, table, None if by_genome else genome)
    contents.others["uns", "cellranger"] = notes
    return contents


def _values(group: Any, skip: Collection[str]) -> dict[str, Any]:
    """Read what else a group holds, with bytes as text."""
    values: dict[str, Any] = {}
    for name in (name for name in group if name not in skip):
        if isinstance(element := group[name], h5py.Group):
            values[name] = _values(element, skip=())
        elif not isinstance(element, h5py.Empty):
            array = np.asarray(element)
            if array.dtype.kind in "SOU":
                texts = [x.decode() if isinstance(x, bytes) else str(x) for x in array.flat]
                array = np.array(texts, dtype=object).reshape(array.shape)
            values[name] = array[()]
    return values


def read_mtx(path: str) -> Contents:
    """Read a `matrix.mtx` with the barcodes and features beside it."""
    folder, name = posixpath.dirname(path) or ".", posixpath.basename(path)
    prefix = MATRIX_FILE.sub(r"\1", name, count=1)
    with reading(path), open_bytes(path) as stream:
        if not stream.readline(200).lower().startswith(b"%%matrixmarket"):
            raise InputError(f"{path} does not start with %%MatrixMarket. Export it again.")
        sizes = next((line for line in stream if line.strip() and line[:1] != b"%"), b"").split()
        n_rows, n_columns, n_values = map(int, [*sizes, b"0"][:3])
        first = np.array([line.split()[-1] for line in islice(stream, 1000) if line.strip()], float)
    barcode_file = _beside(folder, prefix, "barcodes")
    feature_file = _beside(folder, prefix, "features|genes")
    barcodes = [fields[0] for fields in _lines(barcode_file)]
    features = pd.DataFrame(_lines(feature_file)).fillna("")
    features = features.loc[:, (features != "").any()]
    extra = (f"column_{number + 1}" for number in range(len(_TEXT_FIELDS), features.shape[1]))
    fields = [*_TEXT_FIELDS, *extra][: features.shape[1]]
    features.columns = fields if len(fields) > 1 else ["name"]
    shape = (len(barcodes), len(features))
    if shape not in ((n_columns, n_rows), (n_rows, n_columns)):
        raise InputError(
            f"{path} is {n_rows:,} × {n_columns:,}, but {feature_file} lists "
            f"{count(shape[1], 'feature')} and {barcode_file} {count(shape[0], 'barcode')}. "
            "The three files must come from one run and be whole."
        )
    load = partial(_load_mtx, path, transpose=shape == (n_columns, n_rows))
    layout = describe(shape, first.astype(_COUNTS), is_sparse=True)
    matrix = Loaded(replace(layout, n_values=n_values), load)
    return _assemble(path, matrix, barcodes, features, None)


def _beside(folder: str, prefix: str, kinds: str) -> str:
    pattern = rf"{re.escape(prefix)}[._-]?({kinds})\.(tsv|csv|txt)(\.gz)?"
    for name in Location(folder).children():
        if re.fullmatch(pattern, name, re.IGNORECASE):
            return f"{folder}/{name}"
    wanted = " or ".join(f"{prefix}{kind}.tsv" for kind in kinds.split("|"))
    raise InputError(f"{folder} has a matrix but no {wanted} (or .gz). Put it beside the matrix.")


def _lines(path: str) -> list[list[str]]:
    lines = read_text(path).splitlines()
    with reading(path):
        rows = [row.fields for row in split_rows(lines, find_separator(lines[:200]) or "\t")]
    if rows and _HEADING.fullmatch(rows[0][0]):
        del rows[0]
    if not rows:
        raise InputError(f"{path} is empty. Copy or export it again.")
    return rows


def _load_mtx(path: str, *, transpose: bool) -> sparse.csr_matrix:
    with reading(path), open_bytes(path) as stream:
        matrix = mmread(stream, spmatrix=False)
    return sparse.csr_matrix(matrix.T if transpose else matrix, dtype=_COUNTS)


def _assemble(
    path: str, matrix: Matrix, barcodes: Any, features: pd.DataFrame, genome: str | None
) -> Contents:
    """Put genes in `X`, and each other kind of feature (antibodies, guides, peaks) in `obsm`."""
    if matrix.layout.shape != (len(barcodes), len(features)):
        raise ValueError("the matrix does not match its barcodes and features")
    contents = Contents(pd.DataFrame(index=pd.Index(barcodes)), pd.DataFrame())
    refuse_repeats(contents.obs.index, path, "barcode")
    features = features.set_index("name").rename_axis(None)
    kinds = features.get("feature_types", pd.Series("", index=features.index)).map(fold).to_numpy()
    # Without genes there is nothing to set apart, and other tools use the column for other things.
    if _GENES not in kinds:
        kinds = np.full(len(kinds), _GENES)
    for kind in dict.fromkeys(kinds):
        chosen = kinds == kind
        if kind == _GENES and genome is not None and "genome" in features:
            choose_genome(path, features["genome"][chosen].unique().tolist(), genome)
            chosen &= (features["genome"] == genome).to_numpy()
        part = columns(matrix, np.flatnonzero(chosen))
        if kind == _GENES:
            contents.matrices["X",], contents.var = part, unique_genes(features[chosen])
        else:
            key = re.sub(r"\W+", "_", kind) or "untyped"
            notify(f"{path}: {count(int(chosen.sum()), 'feature')} went to obsm[{key!r}], not X.")
            contents.matrices["obsm", key] = part
            contents.others["uns", f"{key}_features"] = features[chosen]
    return contents
