"""`.mtx` files with their genes and cells beside them: Cell Ranger, GEO, STARsolo, kb, Parse."""

import posixpath
import re
from collections import Counter

import numpy as np
from scipy import sparse
from scipy.io import mmread

from ...compute import Location
from ...errors import InputError, count, listing
from ..contents import Contents
from ..extracts import Extract
from ..paths import open_bytes, reading
from .cellranger import assemble
from .name_files import read_barcodes, read_features

MATRIX_FILE = re.compile(r".*\.mtx(\.(gz|bz2|xz))?", re.IGNORECASE)
_TEXT_ENDING = re.compile(r"\.(tsv|csv|txt|tab)(\.(gz|bz2|xz))?$", re.IGNORECASE)
# Words in a file's name that say what it lists, the most telling first.
_ROLES = {
    "barcodes": (
        "barcodes",
        "barcode",
        "cellnames",
        "cells",
        "cell",
        "cellinfo",
        "obs",
        "metadata",
    ),
    "features": ("features", "feature", "genes", "gene", "genenames", "geneinfo", "var"),
    "positions": ("positions",),
}
_NEUTRAL = re.compile(r"all|names?|ids?|list|info|meta|data|symbols?|annotations?|tissue|gse\d+")
# kb and Parse put the cells on the lines, which only a square matrix leaves in doubt.
_CELLS_DOWN = re.compile(r"cells_x_genes|all_genes")


def read_mtx(path: str, genome: str | None) -> Contents:
    """Read a matrix, and name its rows and columns."""
    with reading(path), open_bytes(path) as stream:
        if not stream.readline(200).lower().startswith(b"%%matrixmarket"):
            raise InputError(f"{path} does not start with %%MatrixMarket. Export it again.")
        sizes = next((line for line in stream if line.strip() and line[:1] != b"%"), b"").split()
        n_rows, n_columns = map(int, sizes[:2])
    barcode_files, feature_files = (_required(path, role) for role in ("barcodes", "features"))
    obs, features = read_barcodes(barcode_files), read_features(feature_files)
    shape = (len(obs), len(features))
    if shape not in ((n_columns, n_rows), (n_rows, n_columns)):
        raise InputError(
            f"{path} is {n_rows:,} × {n_columns:,}, but {feature_files[0]} lists "
            f"{count(shape[1], 'feature')} and {barcode_files[0]} {count(shape[0], 'barcode')}. "
            "The three files must come from one run and be whole."
        )
    with reading(path), open_bytes(path) as stream:
        matrix = mmread(stream, spmatrix=False)
    cells_down = shape != (n_columns, n_rows) or (
        n_rows == n_columns and _CELLS_DOWN.search(posixpath.basename(feature_files[0]))
    )
    rows = sparse.csr_array(matrix if cells_down else matrix.T, dtype=np.float32)
    return assemble(path, Extract.of(rows), obs, features, genome)


def files_beside(path: str, role: str) -> list[str]:
    """Return the files of this role whose names fit the matrix's best, and no other sample's."""
    folder, matrix = posixpath.split(path)
    own, names = _words(matrix), Location(folder or ".").children()
    fits = {}
    for name in sorted(names):
        if not _TEXT_ENDING.search(name) or f"{name}.gz" in names:
            continue
        words = _words(_TEXT_ENDING.sub("", name))
        added = list((Counter(words) - Counter(own)).elements())
        roles = [word for word in added if _role(word)] or [w for w in words if _role(w)][-1:]
        # "gene_metadata" lists genes.
        roles = [word for word in roles if word != "metadata"] or roles
        is_own = all(_role(word) or _NEUTRAL.fullmatch(word) for word in added)
        if is_own and set(map(_role, roles)) == {role}:
            n_shared = sum(word in own and not _role(word) for word in words)
            # Of "1_2_barcodes" and "2_1_barcodes", the one that starts as the matrix does.
            n_in_place = sum(a == b and not _role(a) for a, b in zip(own, words, strict=False))
            rank = min(map(_ROLES[role].index, roles))
            fits[name] = (n_shared, n_in_place, -rank)
    found = sorted((name for name in fits if fits[name] == max(fits.values())), key=len)
    return [posixpath.join(folder, name) for name in found]


def _required(path: str, role: str) -> list[str]:
    if found := files_beside(path, role):
        return found
    folder = posixpath.dirname(path) or "."
    prefix = re.sub(r"(matrix)?\.mtx.*", "", posixpath.basename(path), flags=re.IGNORECASE)
    wanted = f"{prefix}{role}.tsv" + (f" or {prefix}genes.tsv" if role == "features" else "")
    others = [name for name in Location(folder).children() if _TEXT_ENDING.search(name)]
    raise InputError(
        f"{folder} has a matrix but no {wanted} (or .gz). Put it beside the matrix"
        + (f", or give that name to one of {listing(others, 5)}." if others else ".")
    )


def _words(name: str) -> list[str]:
    # "GSM1barcodes" has no separator.
    spaced = re.sub(r"(matrix|barcodes|features|genes)\b", r" \1", name.lower())
    return re.findall(r"[^\W_]+", spaced)


def _role(word: str) -> str | None:
    return next((role for role, words in _ROLES.items() if word in words), None)
