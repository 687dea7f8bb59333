"""zarr's metadata documents, written so that every supported zarr can open the store.

Newer releases spell the type of a record array in a way that older ones cannot read, and one such
array keeps the whole store from opening. Both read the older spelling.
"""

import base64
from typing import Any

import zarr
from zarr.dtype import parse_dtype

from ..compute import Location
from .zarr_cells import quiet_zarr


def older_spelling(document: dict[str, Any]) -> dict[str, Any]:
    """Respell a format 3 document if it is a record array's. anndata fills those with zeros."""
    data_type = document.get("data_type")
    if not isinstance(data_type, dict) or data_type["name"] != "struct":
        return document
    pairs = [[each["name"], each["data_type"]] for each in data_type["configuration"]["fields"]]
    n_bytes = parse_dtype(data_type, zarr_format=3).to_native_dtype().itemsize
    return document | {
        "data_type": {"name": "structured", "configuration": {"fields": pairs}},
        "fill_value": base64.b64encode(bytes(n_bytes)).decode(),
    }


def is_consolidated(store: Location) -> bool:
    if (document := store / "zarr.json").exists():
        return document.read_json().get("consolidated_metadata") is not None
    return (store / ".zmetadata").exists()


def drop_consolidated(store: Location) -> None:
    """Make readers look at the store itself, not at a summary that is about to be wrong."""
    if (document := store / "zarr.json").exists():
        metadata = document.read_json()
        if metadata.pop("consolidated_metadata", None) is not None:
            document.write_json(metadata)
    else:
        (store / ".zmetadata").remove()


def consolidate(store: Location) -> None:
    """Copy each node's document into the root's, as it stands: zarr would respell the user's."""
    if not (root := store / "zarr.json").exists():
        with quiet_zarr():
            zarr.consolidate_metadata(store.zarr_store(read_only=False))
        return

    def read(path: str) -> tuple[Any, list[str]]:
        try:
            document = (store / path / "zarr.json").read_json()
        except (FileNotFoundError, NotADirectoryError):
            return None, []
        if document["node_type"] != "group":
            return document, []
        inside = [f"{path}/{name}" for name in (store / path).children()]
        return _with_summary(document, {}), inside

    documents: dict[str, Any] = {}
    level = store.children()
    with store.request_pool() as pool:
        while level:
            found = dict(zip(level, pool.map(read, level), strict=True))
            documents |= {path: document for path, (document, _) in found.items() if document}
            level = [path for _, inside in found.values() for path in inside]
    root.write_json(_with_summary(root.read_json(), documents))


def _with_summary(group: dict[str, Any], documents: dict[str, Any]) -> dict[str, Any]:
    summary = {"kind": "inline", "must_understand": False, "metadata": documents}
    return group | {"consolidated_metadata": summary}
