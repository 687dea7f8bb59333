"""Telling what a path holds, and sending it to the right reader."""

import re

from ..compute import Location
from ..errors import InputError, listing
from ..store import finish_interrupted_commit
from . import cellranger
from .anndata_files import read_anndata
from .contents import Contents
from .count_tables import read_count_table
from .destination import is_unfinished
from .paths import reading
from .stored import ZARR_ROOTS, Container, zipped_root
from .workbooks import WORKBOOK

# Where Cell Ranger and STARsolo put the cells, below the folder that a user is likely to name.
_INSIDE = (
    *("outs", "count", "filtered_feature_bc_matrix.h5", "filtered_feature_bc_matrix"),
    *("sample_filtered_feature_bc_matrix.h5", "sample_filtered_feature_bc_matrix"),
    *("filtered_gene_bc_matrices_h5.h5", "filtered_gene_bc_matrices", "filtered"),
)
_FROM_R = "is an R object. Export it from R as .h5ad (anndataR, zellkonverter) and pass that"
_OTHER_FORMATS = {
    r"\.(rds|rda|rdata|robj|qs|h5seurat)(\.gz)?": _FROM_R,
    r"\.loom(\.gz)?": "is a loom file. Save it as .h5ad with anndata.io.read_loom and pass that",
    r"\.(tar(\.\w+)?|tgz|7z|rar)": "is an archive. Unpack it and pass what is inside",
    r"\.(h5|h5ad)\.(gz|bz2|xz)": "is compressed as a whole. Unpack it (gunzip) and pass the result",
}
_HDF5, _ZIP = b"\x89HDF", b"PK\x03\x04"


def read_any(path: str, *, genome: str | None, rows: str | None) -> Contents:
    """Read the annotations of whatever is at `path`, and check them against its matrices."""
    if Location(path).is_web:
        raise InputError(f"{path} is on the web. Download it and pass the file.")
    with reading(path):
        read = _read_folder if Location(path).fs.isdir(path) else _read_file
        contents = read(path, genome, rows)
        contents.check_shapes(path)
    return contents


def _read_folder(path: str, genome: str | None, rows: str | None) -> Contents:
    names = Location(path).children()
    if any(name in names for name in ZARR_ROOTS):
        finish_interrupted_commit(Location.of(path))
        return read_anndata(Container(path, "zarr"))
    if names and is_unfinished(Location(path)):
        raise InputError(f"{path} is a conversion that has not finished. Wait, or convert again.")
    matrices = [name for name in names if cellranger.MATRIX_FILE.fullmatch(name)]
    # A matrix and its unpacked copy are one sample.
    matrices = [name for name in matrices if f"{name}.gz" not in matrices]
    if len(matrices) > 1:
        raise InputError(
            f"{path} holds {len(matrices)} matrices: {listing(matrices, 3)}. "
            f"Pass one of them, or all as separate inputs ({path}/*.mtx*)."
        )
    found = matrices or [name for name in _INSIDE if name in names]
    if not found and re.search(r"gene_bc_matrices(_mex)?$", path) and names:
        found, genome = [cellranger.choose_genome(path, names, genome)], None
    if not found:
        raise InputError(
            f"{path} is neither a zarr store nor a Cell Ranger folder: it holds "
            f"{listing(names, 5) if names else 'nothing'}. "
            f"If each of those is a sample, pass them as separate inputs ({path}/*)."
        )
    return read_any(f"{path}/{found[0]}", genome=genome, rows=rows)


def _read_file(path: str, genome: str | None, rows: str | None) -> Contents:
    with Location(path).fs.open(path) as stream:
        start = stream.read(4)
    if not start:
        raise InputError(f"{path} is empty. Copy or export it again.")
    for ending, advice in _OTHER_FORMATS.items():
        if re.search(f"{ending}$", path, re.IGNORECASE):
            raise InputError(f"{path} {advice}.")
    if WORKBOOK.search(path):
        return read_count_table(path, rows)
    if start == _HDF5:
        container = Container(path, "hdf5")
        with container.open() as root:
            is_cellranger = cellranger.genomes(root)
        return cellranger.read_h5(container, genome) if is_cellranger else read_anndata(container)
    if start == _ZIP:
        if not Location(path).is_local or zipped_root(path) is None:
            raise InputError(
                f"{path} is a zip file, but not a zarr store on this machine. "
                "Unpack it and pass what is inside."
            )
        return read_anndata(Container(path, "zip"))
    if re.search(r"\.(h5|h5ad|hdf5|zip)$", path, re.IGNORECASE):
        raise InputError(
            f"{path} is not what its name says: it may be an error page or a placeholder from a "
            "failed download. Copy or download it again."
        )
    if cellranger.MATRIX_FILE.fullmatch(path):
        return cellranger.read_mtx(path)
    return read_count_table(path, rows)
