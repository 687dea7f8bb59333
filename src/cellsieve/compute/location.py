"""A file or folder on a disk or in an object store."""

import glob
import json
import os
import re
import secrets
import shutil
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import fsspec
import zarr

from ..errors import StoreError
from .retrying import patiently, retry

_REQUESTS_AT_ONCE = 16
# What Finder and Explorer leave in folders. On exFAT and shares, macOS adds `._name` to each name.
_SIDE_FILE = re.compile(r"\._.*|\.DS_Store|Thumbs\.db|desktop\.ini", re.DOTALL)


def short_id(digest: str | None = None) -> str:
    """Name a temporary file, at random or by a digest. Windows allows 260 characters a path."""
    return (digest or secrets.token_hex(6))[:12]


@dataclass(frozen=True)
class Location:
    """An absolute path with forward slashes, or a URL, which means the same on every worker."""

    url: str

    @classmethod
    def of(cls, path: "str | os.PathLike[str] | Location") -> "Location":
        """Read a path or URL as a user gives it."""
        text = str(path).removeprefix("file://")
        if "://" in text:
            return cls(text.rstrip("/"))
        return cls(Path(text).expanduser().resolve().as_posix())

    def __str__(self) -> str:
        return self.url

    def __truediv__(self, name: str) -> "Location":
        return Location(f"{self.url.rstrip('/')}/{name}")

    @property
    def parent(self) -> "Location":
        return Location(self.url.rpartition("/")[0] or "/")

    @property
    def is_local(self) -> bool:
        return "://" not in self.url

    @property
    def is_zip(self) -> bool:
        return self.is_local and self.url.lower().endswith(".zip") and Path(self.url).is_file()

    @property
    def is_web(self) -> bool:
        return self.url.startswith(("http://", "https://"))

    @property
    def fs(self) -> Any:
        """The fsspec file system."""
        if self.is_local:
            return fsspec.filesystem("file")
        try:
            return fsspec.core.url_to_fs(self.url, **self._options)[0]
        except (ImportError, ValueError) as error:
            raise StoreError(f"Cannot open {self}: {error}") from error

    @property
    def _options(self) -> dict[str, Any]:
        # Another process may change a listing at any time.
        options: dict[str, Any] = {"use_listings_cache": False}
        return options | {"client_kwargs": {"middlewares": (retry,)}} if self.is_web else options

    def request_pool(self) -> ThreadPoolExecutor:
        """Threads for many small requests, each of which is a wait in an object store."""
        return ThreadPoolExecutor(1 if self.is_local else _REQUESTS_AT_ONCE)

    def is_within(self, folder: "Location") -> bool:
        """Say whether this is `folder` or lies below it, however a disk lets either be spelled."""
        if f"{self}/".startswith(f"{folder}/"):
            return True
        if not (self.is_local and folder.is_local):
            return False
        path = Path(self.url)
        return any(each.exists() and each.samefile(folder.url) for each in (path, *path.parents))

    def exists(self) -> bool:
        return bool(self.fs.exists(self.url))

    def is_file(self) -> bool:
        return bool(self.fs.isfile(self.url))

    def children(self) -> list[str]:
        """List the names in this folder, less the system's side files; none if it is not there."""
        try:
            paths = self.fs.ls(self.url, detail=False)
        except (FileNotFoundError, NotADirectoryError):
            return []
        # The S3 console makes a folder as an empty object, which is listed inside itself.
        itself = self.fs._strip_protocol(self.url).rstrip("/")
        inside = {path.rstrip("/") for path in paths} - {itself}
        names = sorted(path.rpartition("/")[2] for path in inside)
        return [name for name in names if not _SIDE_FILE.fullmatch(name) or self._is_folder(name)]

    def _is_folder(self, name: str) -> bool:
        return bool(self.fs.isdir((self / name).url))

    def files(self) -> list[str]:
        """List every file below this folder, by its path from here."""
        prefix = self.fs._strip_protocol(self.url) + "/"
        return [path.removeprefix(prefix) for path in self.fs.find(self.url)]

    def read(self, start: int | None = None, stop: int | None = None) -> bytes:
        content: bytes = patiently(self.fs.cat_file, self.url, start=start, end=stop)
        return content

    def write(self, content: bytes | memoryview) -> None:
        """Write a file so that a reader sees the old one or the new one, never a part."""
        if not self.is_local:
            self.fs.pipe_file(self.url, bytes(content))
            return
        path = Path(self.url)
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_name(f".{short_id()}.partial")
        try:
            partial.write_bytes(content)
            patiently(partial.replace, path)
        finally:
            partial.unlink(missing_ok=True)

    def read_json(self) -> Any:
        return json.loads(self.read())

    def write_json(self, document: Any) -> None:
        self.write(json.dumps(document, indent=2).encode())

    def remove(self) -> None:
        """Delete this file or folder, if it is there."""
        if not self.is_local:
            paths = self.fs.find(self.url)
            # fsspec's `rm` deletes in batches, but reads brackets and stars in a name as a pattern,
            # and passes over what it may not delete.
            if len(plain := [path for path in paths if not glob.has_magic(path)]) > 1:
                self.fs.rm(plain)
                paths = self.fs.find(self.url)
            with self.request_pool() as pool:
                list(pool.map(self.fs.rm_file, paths))
        elif Path(self.url).is_dir() and not Path(self.url).is_symlink():
            # A cancelled task on a cluster may still be adding files.
            shutil.rmtree(self.url, ignore_errors=True)
        else:
            patiently(Path(self.url).unlink, missing_ok=True)

    def remove_folder_marker(self) -> None:
        """Delete the empty object by which the S3 console shows this folder, if there is one."""
        if not self.is_local:
            marker = self.fs._strip_protocol(self.url) + "/"
            if marker in self.fs.ls(self.url, detail=False):
                self.fs.rm_file(marker)

    def remove_if_empty(self) -> None:
        if self.is_local:
            with suppress(OSError):
                Path(self.url).rmdir()

    def free_bytes(self) -> int | None:
        """The free space of the disk that holds this place; None in an object store."""
        if not self.is_local:
            return None
        path = Path(self.url)
        return shutil.disk_usage(next(p for p in (path, *path.parents) if p.exists())).free

    def zarr_store(self, *, read_only: bool) -> Any:
        if self.is_zip:
            return zarr.storage.ZipStore(self.url, mode="r")
        if self.is_local:
            return zarr.storage.LocalStore(self.url, read_only=read_only)
        return zarr.storage.FsspecStore.from_url(self.url, self._options, read_only)

    def open_group(
        self,
        mode: Literal["r", "r+", "a"] = "r",
        zarr_format: Literal[2, 3] | None = None,
        *,
        through: Callable[[Any], Any] = lambda store: store,
    ) -> zarr.Group:
        """Open the zarr group here as it really is: consolidated metadata may be stale.

        `through` wraps the zarr store.
        """
        return zarr.open_group(
            through(self.zarr_store(read_only=mode == "r")),
            mode=mode,
            zarr_format=zarr_format,
            # A web server has no listings, so there the summary is all that can be had.
            use_consolidated=None if self.is_web else False,
        )
