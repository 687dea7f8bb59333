"""Stores on a web server and in a bucket, as those really answer."""

from collections import Counter
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import numpy as np
import pandas as pd
import pytest
from s3fs import S3FileSystem

import cellsieve as cs
from cellsieve.compute import Location, retrying
from cellsieve.store import metadata, open_cells
from tests.store.samples import make_adata, read_store, shift, write_store

ORIGINAL = make_adata()
ORIGINAL.obs["number"] = pd.array(range(120), "Int64")


class Handler(SimpleHTTPRequestHandler):
    def do_GET(self):
        self.server.asked[self.path] += 1
        if status := self.server.fault(self.path):
            self.send_error(status)
        else:
            super().do_GET()

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setattr(retrying, "_PAUSES_SECONDS", (0, 0, 0))
    metadata.consolidate(Location.of(write_store(ORIGINAL, tmp_path / "a.zarr")))
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path)) as server:
        server.asked, server.fault = Counter(), lambda path: None
        server.url = f"http://127.0.0.1:{server.server_port}/a.zarr"
        server.hiding = lambda path: None if Path(f"{tmp_path}{path}").is_file() else 403
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("kind", ["plain", "busy", "hiding"])
def test_a_store_on_a_web_server_is_read_in_place(server, tmp_path, kind):
    if kind != "plain":
        busy = lambda path: 503 if server.asked[path] < 3 else None  # noqa: E731
        server.fault = busy if kind == "busy" else server.hiding
    with pytest.raises(cs.StoreError, match=r"read-only.*out="):
        shift(server.url, 1)
    shift(server.url, 1, out=tmp_path / "out.zarr")
    found = read_store(tmp_path / "out.zarr")
    np.testing.assert_array_equal(found.X, ORIGINAL.X.toarray() + 1)
    assert list(found.obs["number"]) == list(range(120))


@pytest.mark.parametrize("status", [401, 403, 503])
@pytest.mark.parametrize("part", ["X/data/c", "obs/phase/codes/c"])
def test_a_refused_chunk_is_never_zeros(server, tmp_path, part, status):
    server.fault = lambda path: status if part in path else server.hiding(path)
    with pytest.raises(cs.StoreError, match=f"^Cannot read [^\n]*{status}[^\n]*$"):
        shift(server.url, 1, out=tmp_path / "out.zarr")
    assert not (tmp_path / "out.zarr/X").exists()


@pytest.mark.parametrize(("status", "message"), [(403, "logging in"), (503, "answers 503")])
def test_a_server_that_gives_nothing_is_named(server, status, message):
    server.fault = lambda path: status
    with pytest.raises(cs.StoreError, match=message):
        open_cells(server.url)


def test_without_a_summary_the_server_must_list_folders(server, tmp_path):
    metadata.drop_consolidated(Location.of(tmp_path / "a.zarr"))
    assert open_cells(server.url).keys("layers") == ["counts"]
    server.fault = server.hiding
    with pytest.raises(cs.StoreError, match="consolidate_metadata"):
        open_cells(server.url)


def test_s3_deletes_go_in_batches_and_names_are_no_patterns(bucket, monkeypatch):
    root, calls, call = Location(bucket), Counter(), S3FileSystem._call_s3
    names = [*(f"gone/{i}" for i in range(30)), "gone2/a", "[ab]/1", "[ab]/2", "a/1"]
    for name in names:
        (root / name).write(b"x")

    async def counted(self, method, *args, **kwargs):
        calls[method] += 1
        return await call(self, method, *args, **kwargs)

    monkeypatch.setattr(S3FileSystem, "_call_s3", counted)
    (root / "gone").remove()
    assert (calls["delete_objects"], calls["delete_object"]) == (1, 0)
    (root / "[ab]").remove()
    assert sorted(root.files()) == ["a/1", "gone2/a"]


@pytest.mark.slow
def test_a_folder_made_in_the_s3_console_can_be_out(bucket):
    fs = Location(bucket).fs
    fs.call_s3("put_object", Bucket=bucket.removeprefix("s3://"), Key="out.zarr/", Body=b"")
    shift(ORIGINAL, 1, out=f"{bucket}/out.zarr")
    assert "" not in Location(f"{bucket}/out.zarr").files()
    np.testing.assert_array_equal(read_store(f"{bucket}/out.zarr").X, ORIGINAL.X.toarray() + 1)
