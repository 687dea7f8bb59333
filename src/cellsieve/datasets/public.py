"""A public case-control study, downloaded once."""

import os
from pathlib import Path

import pandas as pd
import pooch
from anndata import AnnData

from ..errors import ResourceError
from ..files import read

# The first address and the checksum are those in LIANA+'s dataset registry.
KANG_URLS = (
    "https://exampledata.scverse.org/liana/kang.h5ad",
    "https://ndownloader.figshare.com/files/34464122",
)
KANG_SHA256 = "e6a5adac64dcdeb36eaba27db49b63e0c64bb0ed4a64c6705971506b41c39830"
_COLUMNS = {"label": "condition", "replicate": "donor"}


def kang_2018(*, cache: str | os.PathLike[str] | None = None) -> AnnData:
    """Download blood cells of eight lupus patients, with and without interferon beta (38 MB).

    The study is Kang et al. (2018), Nature Biotechnology 36:89, GEO GSE96583, in the copy that
    scverse hosts. The file is checked against its SHA-256 at every call, and fetched again only
    if it is missing or damaged.

    Parameters
    ----------
    cache
        The folder to keep the file in. By default `CELLSIEVE_CACHE`, or else your system's cache
        folder.

    Returns
    -------
    AnnData
        24,673 cells × 15,706 genes of counts, with `obs["condition"]` (ctrl, stim), `obs["donor"]`
        (each in both arms) and `obs["cell_type"]`.
    """
    folder = cache or os.environ.get("CELLSIEVE_CACHE") or pooch.os_cache("cellsieve")
    adata = read(_fetch(KANG_URLS, KANG_SHA256, Path(folder).expanduser() / "kang_2018.h5ad"))
    adata.obs.columns = pd.Index([_COLUMNS.get(name, name) for name in adata.obs.columns])
    return adata


def _fetch(urls: tuple[str, ...], sha256: str, file: Path) -> Path:
    failures = []
    for url in urls:
        try:
            pooch.retrieve(url, f"sha256:{sha256}", file.name, file.parent)
        except OSError as error:
            failures.append(f"{url} ({error.strerror or type(error).__name__})")
        except ValueError:
            failures.append(f"{url} (the checksum differs, so the download was discarded)")
        else:
            return file
    raise ResourceError(
        f"Could not download {' or '.join(failures)}. Try again later, or save the file yourself "
        f"as {file}. cellsieve.datasets.planted_pbmc needs no network."
    )
