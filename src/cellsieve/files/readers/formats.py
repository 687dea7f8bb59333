"""Telling what a path holds, and sending it to the right reader."""

import re
from dataclasses import replace

from ...compute import Location
from ...errors import InputError, listing
from ...store import finish_interrupted_commit, is_unfinished
from ..combining import combine
from ..contents import Contents
from ..droplets import drop_empty_droplets, drop_shallow
from ..paths import reading
from ..values import with_missing_annotations
from ..workbooks import WORKBOOK
from . import cellranger
from .anndata_files import read_anndata
from .count_tables import read_count_table
from .feature_types import with_feature_types
from .imaging import COSMX_FILE, finish_cosmx, finish_xenium
from .loom import is_loom, read_loom
from .matrix_market import MATRIX_FILE, read_mtx
from .options import ReadOptions
from .stored import ZARR_ROOTS, Container, zipped_root
from .visium import add_positions, keep_tissue

# Where pipelines put the cells, below the folder that a user is likely to name. The best first.
_INSIDE = (
    *("outs", "count", "filtered_feature_bc_matrix.h5", "filtered_feature_bc_matrix"),
    *("sample_filtered_feature_bc_matrix.h5", "sample_filtered_feature_bc_matrix"),
    *("filtered_gene_bc_matrices_h5.h5", "filtered_gene_bc_matrices", "filtered"),
    *("Solo.out", "Gene", "GeneFull", "GeneFull_Ex50pAS", "counts_filtered", "DGE_filtered"),
    *("raw_feature_bc_matrix.h5", "raw_feature_bc_matrix", "raw", "counts_unfiltered"),
    *("DGE_unfiltered", "cell_feature_matrix.h5", "cell_feature_matrix"),
)
_PER_SAMPLE = "per_sample_outs"
_R_FILE = re.compile(r"\.(rds|rda|rdata|robj)(\.(gz|bz2|xz))?$", re.IGNORECASE)
_OTHER_FORMATS = {
    r"\.(qs2?|h5seurat)(\.gz)?": "is an R object in a form that needs R. Save it with saveRDS",
    r"\.(tar(\.\w+)?|tgz|7z|rar)": "is an archive. Unpack it and pass what is inside",
    r"\.(h5|h5ad|h5mu|loom|xlsx?)\.(gz|bz2|xz)": (
        "is compressed as a whole. Unpack it (gunzip) and pass the result"
    ),
}
_HDF5, _ZIP = b"\x89HDF", b"PK\x03\x04"
# MuData writes its name into a block before the HDF5 signature.
_USER_BLOCK = 512


def read_any(path: str, options: ReadOptions) -> Contents:
    """Read the annotations of whatever is at `path`, and check them against its matrices."""
    if Location(path).is_web:
        raise InputError(f"{path} is on the web. Download it and pass the file.")
    with reading(path):
        read = _read_folder if Location(path).fs.isdir(path) else _read_file
        return read(path, options)


def is_zarr_folder(path: str) -> bool:
    """Say whether `path` is a zarr store that is not zipped."""
    location = Location(path)
    return any((location / name).exists() for name in ZARR_ROOTS)


def _read_folder(path: str, options: ReadOptions) -> Contents:
    names = Location(path).children()
    if any(name in names for name in ZARR_ROOTS):
        finish_interrupted_commit(Location.of(path))
        return _checked(read_anndata(Container(path, "zarr"), options.assay), path, options)
    if names and is_unfinished(Location(path)):
        raise InputError(f"{path} is a conversion that has not finished. Wait, or convert again.")
    if _PER_SAMPLE in names or path.endswith(_PER_SAMPLE):
        return _read_samples(f"{path}/{_PER_SAMPLE}" if _PER_SAMPLE in names else path, options)
    matrices = [name for name in names if MATRIX_FILE.fullmatch(name) or COSMX_FILE.fullmatch(name)]
    # A matrix and its unpacked copy are one sample, and so are STARsolo's ways of counting it.
    matrices = [name for name in matrices if f"{name}.gz" not in matrices]
    matrices = [name for name in matrices if not name.startswith("UniqueAndMult")] or matrices
    if len(matrices) > 1:
        pattern = "*exprMat_file*" if COSMX_FILE.fullmatch(matrices[0]) else "*.mtx*"
        raise InputError(
            f"{path} holds {len(matrices)} matrices: {listing(matrices, 3)}. "
            f"Pass one of them, or all as separate inputs ({path}/{pattern})."
        )
    found = matrices or [name for name in _INSIDE if name in names]
    if not found and re.search(r"gene_bc_matrices(_mex)?$", path) and names:
        found = [cellranger.choose_genome(path, names, options.genome)]
        options = replace(options, genome=None)
    if not found:
        raise InputError(
            f"{path} is neither a zarr store nor a Cell Ranger folder: it holds "
            f"{listing(names, 5) if names else 'nothing'}. "
            f"If each of those is a sample, pass them as separate inputs ({path}/*)."
        )
    return read_any(f"{path}/{found[0]}", options)


def _read_samples(path: str, options: ReadOptions) -> Contents:
    """Read a run of `cellranger multi`, whose pooled matrix does not say whose each cell is."""
    folder = Location(path)
    names = sorted(name for name in folder.children() if folder.fs.isdir(f"{path}/{name}"))
    if not names:
        raise InputError(f"{path} holds no samples. Copy the run again.")
    samples = {name: read_any(f"{path}/{name}", options) for name in names}
    return combine(samples, "sample", options.join)


def _read_file(path: str, options: ReadOptions) -> Contents:
    with Location(path).fs.open(path) as stream:
        start = stream.read(_USER_BLOCK + len(_HDF5))
    if not start:
        raise InputError(f"{path} is empty. Copy or export it again.")
    for ending, advice in _OTHER_FORMATS.items():
        if re.search(f"{ending}$", path, re.IGNORECASE):
            raise InputError(f"{path} {advice}.")
    if _R_FILE.search(path):
        # rdata brings xarray, which takes a second to import.
        from .r_objects import read_r_object

        contents = read_r_object(path, options)
    elif WORKBOOK.search(path):
        contents = read_count_table(path, options.rows)
        finish_cosmx(contents, path)
    elif start.startswith(_HDF5) or start[_USER_BLOCK:] == _HDF5:
        container = Container(path, "hdf5")
        with container.open() as root:
            is_cellranger, has_loom = cellranger.genomes(root), is_loom(root)
        if is_cellranger:
            return _cells_of(cellranger.read_h5(container, options.genome), path, options)
        if not has_loom:
            return _checked(read_anndata(container, options.assay), path, options)
        contents = read_loom(container)
    elif start.startswith(_ZIP):
        if not Location(path).is_local or zipped_root(path) is None:
            raise InputError(
                f"{path} is a zip file, but not a zarr store on this machine. "
                "Unpack it and pass what is inside."
            )
        return _checked(read_anndata(Container(path, "zip"), options.assay), path, options)
    elif re.search(r"\.(h5|h5ad|h5mu|hdf5|loom|zip)$", path, re.IGNORECASE):
        raise InputError(
            f"{path} is not what its name says: it may be an error page or a placeholder from a "
            "failed download. Copy or download it again."
        )
    elif MATRIX_FILE.fullmatch(path):
        return _cells_of(read_mtx(path, options.genome), path, options)
    else:
        contents = read_count_table(path, options.rows)
        finish_cosmx(contents, path)
    contents.var = with_feature_types(contents.var, path)
    return _checked(contents, path, options)


def _cells_of(contents: Contents, path: str, options: ReadOptions) -> Contents:
    """Finish a pipeline's matrix, which may list every droplet or spot."""
    contents.var = with_feature_types(contents.var, path)
    if finish_xenium(contents, path):  # It lists only cells, however few their counts.
        return _checked(contents, path, options)
    add_positions(contents, path)
    _checked(contents, path, options)
    if options.min_counts is None:
        has_spots = ("obsm", "spatial") in contents.matrices
        (keep_tissue if has_spots else drop_empty_droplets)(contents, path)
    return contents


def _checked(contents: Contents, path: str, options: ReadOptions) -> Contents:
    contents.check_shapes(path)
    contents.obs = with_missing_annotations(contents.obs, path)
    if options.min_counts:
        drop_shallow(contents, path, options.min_counts)
    return contents
