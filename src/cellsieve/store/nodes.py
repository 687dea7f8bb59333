"""Make a zarr array or group appear in a store, or vanish from it, in one step.

On a disk that is a rename. An object store has none, but a reader sees a node only once its
metadata document is there: so that is copied last, and deleted first.
"""

import json
import threading
from pathlib import Path
from typing import Any, Literal

import anndata
import zarr

from ..compute import Location, patiently, short_id
from .metadata import older_spelling
from .zarr_cells import quiet_zarr

_DEFINING_DOCUMENTS = ("zarr.json", ".zarray", ".zgroup")
_METADATA = (*_DEFINING_DOCUMENTS, ".zattrs")
_LARGE_CHUNK_BYTES = 2**16
# The settings of anndata and zarr belong to the whole process.
_SETTINGS_LOCK = threading.Lock()


def write_element(group: zarr.Group, name: str, value: Any) -> None:
    """Write a value in anndata's encoding, the same way under every anndata version.

    Chunks of zeros are written too, so that a reader can tell when one is lost.
    """
    settings = {"auto_shard_zarr_v3": False, "allow_write_nullable_strings": True}
    with (
        _SETTINGS_LOCK,
        anndata.settings.override(**settings),
        zarr.config.set({"array.write_empty_chunks": True}),
        quiet_zarr(),
    ):
        anndata.io.write_elem(group, name, value)


def stage_element(node: Location, value: Any, zarr_format: Literal[2, 3]) -> None:
    """Write a value where no reader looks yet.

    It is encoded in memory, since zarr makes dozens of requests for each entry of a record. Large
    chunks leave as they come, or a table of ten million cells would be held twice.
    """

    def write(path: str, buffer: Any) -> None:
        content = buffer.to_bytes()
        if path.endswith("/zarr.json"):
            content = json.dumps(older_spelling(json.loads(content))).encode()
        (node / path.removeprefix("node/")).write(content)

    with node.request_pool() as pool:
        writes = []

        class Files(dict[str, Any]):
            def __setitem__(self, path: str, buffer: Any) -> None:
                if len(buffer) < _LARGE_CHUNK_BYTES or path.endswith(_METADATA):
                    super().__setitem__(path, buffer)
                else:
                    writes.append(pool.submit(write, path, buffer))

        files = Files()
        write_element(zarr.create_group(files, zarr_format=zarr_format), "node", value)
        writes += [
            pool.submit(write, *each) for each in files.items() if each[0].startswith("node/")
        ]
        for each in writes:
            each.result()


def is_node(node: Location) -> bool:
    return any((node / name).exists() for name in _DEFINING_DOCUMENTS)


def chunk_files(node: Location) -> list[Location]:
    """List the files that hold values, in and below a node."""
    return [node / name for name in node.files() if name.rpartition("/")[2] not in _METADATA]


def read_attributes(node: Location) -> dict[str, Any]:
    if (node / "zarr.json").exists():
        return dict((node / "zarr.json").read_json().get("attributes", {}))
    return dict((node / ".zattrs").read_json()) if (node / ".zattrs").exists() else {}


def update_attributes(node: Location, changes: dict[str, Any]) -> None:
    attributes = read_attributes(node) | changes
    if (document := node / "zarr.json").exists():
        document.write_json(document.read_json() | {"attributes": attributes})
    else:
        (node / ".zattrs").write_json(attributes)


def publish(staged: Location, node: Location) -> None:
    """Put a staged node in its place, where no node is."""
    node.remove()
    if node.is_local:
        for leftover in Path(staged.url).rglob("*.partial"):  # From workers killed in mid-write.
            leftover.unlink(missing_ok=True)
        patiently(Path(staged.url).rename, node.url)
        return
    files = staged.files()
    last = [name for name in files if name in _DEFINING_DOCUMENTS]
    for names in ([name for name in files if name not in last], last):
        _copy_objects(staged, node, names)


def _copy_objects(source: Location, destination: Location, names: list[str]) -> None:
    fs = source.fs
    with destination.request_pool() as pool:
        list(
            pool.map(lambda name: fs.cp_file((source / name).url, (destination / name).url), names)
        )


def retract(node: Location, trash: Location) -> None:
    """Take a node out of the store, if it is there. The caller empties `trash`."""
    if not node.is_local:
        for name in _DEFINING_DOCUMENTS:
            (node / name).remove()
        node.remove()
    elif node.exists():
        Path(trash.url).mkdir(parents=True, exist_ok=True)
        patiently(Path(node.url).rename, (trash / short_id()).url)
