"""Naming each input after its path."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from ..errors import InputError, listing
from ..names import fold

_ENDINGS = re.compile(
    r"(\.(gz|bz2|xz|zip|zarr|h5ad|h5mu|h5|hdf5|loom|mtx|csv|tsv|txt|tab|xlsx?|rds|rda|rdata))+$",
    re.IGNORECASE,
)
# What pipelines call their output, whatever the sample.
_GENERIC = re.compile(
    r"(^|[_.-])((sample_)?(filtered|raw)_(feature|gene)_bc_matri(x|ces)(_h5|_mex)?|matrix)$"
    r"|(^|[_.-])(cell_feature_matrix|exprMat_file)$"
    r"|^(outs|count|filtered|raw|Gene|GeneFull\w*|Solo\.out|counts_(un)?filtered|cells_x_genes)$"
    r"|^(DGE_(un)?filtered|count_matrix|UniqueAndMult-\w+)$"
)


def sample_names(paths: Sequence[str]) -> list[str]:
    """Name each path by its last part that is no pipeline's and that tells it from the others."""
    parts = [_telling_parts(path) for path in paths]
    longest = max(map(len, parts))
    levels = [[each[min(level, len(each) - 1)] for each in parts] for level in range(longest)]
    levels = [names for names in levels if len(set(names)) > 1] or levels[:1]
    for depth in range(1, len(levels) + 1):
        names = ["_".join(reversed(each)) for each in zip(*levels[:depth], strict=True)]
        if len(set(map(fold, names))) == len(names):
            return names
    same = [path for path, name in zip(paths, names, strict=True) if names.count(name) > 1] or paths
    raise InputError(
        f"{listing(same, 4)} look like one sample given twice. Pass each sample once, or name "
        "them: {name: path} in Python, NAME=PATH on the command line."
    )


def without_endings(name: str) -> str:
    """Take the endings of formats and of compression off a file's name."""
    return _ENDINGS.sub("", name)


def _telling_parts(path: str) -> list[str]:
    # Links are not followed: a link's name is often the sample's.
    parts = path.split("/") if "://" in path else Path(os.path.abspath(path)).parts  # noqa: PTH100
    stems = [without_endings(parts[-1]), *reversed(parts[:-1])]
    return [name for stem in stems if (name := _GENERIC.sub("", stem))] or ["sample"]
