"""The record of a run in `uns`, which is also the mark that its result is complete."""

import dataclasses
import os
from collections.abc import Iterable, Mapping
from typing import Any

import joblib
import numpy as np
import pandas as pd

from .. import __version__
from ..errors import StoreError
from .names import storable_names

FORMAT_VERSION = 3
VERSION_FIELD = "cellsieve_version"


def make_record(
    method: str,
    key: str,
    params: Mapping[str, Any],
    fields: Iterable[str],
    details: Mapping[str, Any],
    earlier: Mapping[str, int],
) -> dict[str, Any]:
    """Assemble `uns[key]`. `earlier` has the `run_number` of the data's results, by key."""
    # A count and no clock, so that the same calls give the same records.
    last = max((int(each) for name, each in earlier.items() if name != key), default=0)
    return {
        # A record that is written again with other labels keeps the versions of its fit.
        "format_version": FORMAT_VERSION,
        VERSION_FIELD: __version__,
        **details,
        "method": method,
        "key": key,
        "params": plain(params),
        "fields": np.array(sorted(fields), dtype=object),
        "run_number": last + 1,
    }


def run_number(record: Mapping[str, Any]) -> int:
    """Give a result's place in the order of writing; 0 if it is older than that count."""
    return int(record.get("run_number", 0))


def is_record(entry: object) -> bool:
    return isinstance(entry, Mapping) and VERSION_FIELD in entry


def check_readable(key: str, record: Mapping[str, Any]) -> None:
    """Refuse a result in a format that is newer than this program."""
    if int(record["format_version"]) > FORMAT_VERSION:
        raise StoreError(
            f"The result {key!r} was written by cellsieve {record[VERSION_FIELD]}, in a newer "
            f"format than {__version__} reads. Upgrade cellsieve."
        )


def plain(value: Any) -> Any:
    """Turn an argument into what `uns` can hold, in h5ad and zarr alike.

    A dataclass becomes a dict with its class name under "class". Lists of names are kept. Masks
    and matrices become a line with their shape and digest, and other objects their `repr`.
    """
    if isinstance(value, np.generic):
        return plain(value.item())
    if isinstance(value, str):
        # HDF5 holds no NUL, and neither format the stray bytes of a file name.
        return value.replace("\0", "\\0").encode(errors="backslashreplace").decode()
    if isinstance(value, int) and not -(2**63) <= value < 2**63:
        return str(value)
    if value is None or isinstance(value, bool | int | float):
        return value
    if isinstance(value, os.PathLike):
        return plain(os.fspath(value))
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        return {"class": type(value).__name__, **plain(fields)}
    if isinstance(value, Mapping):
        return {
            name: plain(item)
            for name, item in zip(
                storable_names(value, fold_case=False), value.values(), strict=True
            )
        }
    if isinstance(value, set | frozenset):
        value = sorted(value, key=str)
    if isinstance(value, pd.Series | pd.Index):
        value = value.to_numpy()
    if isinstance(value, np.ndarray) and value.ndim == 1 and value.dtype.kind in "OUT":
        value = value.tolist()
    if isinstance(value, list | tuple):
        items = [plain(item) for item in value]
        alike = len({type(item) for item in items}) <= 1
        if alike and all(isinstance(item, bool | int | float) for item in items):
            return items
        return [str(item) for item in items]
    if hasattr(value, "shape"):
        return f"<array of shape {tuple(value.shape)}, digest {joblib.hash(value)}>"
    return repr(value)
