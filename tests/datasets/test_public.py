import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest

import cellsieve as cs
from cellsieve.datasets import public
from tests.files.helpers import assert_same, small


@pytest.fixture
def site(tmp_path, monkeypatch):
    """A local server in place of the study's two addresses."""
    small(label="ctrl", replicate="patient_1").write_h5ad(tmp_path / "study.h5ad")
    content = (tmp_path / "study.h5ad").read_bytes()
    site = SimpleNamespace(files={"/main": content, "/mirror": content}, asked=[])

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            site.asked.append(self.path)
            self.send_response(200 if self.path in site.files else 404)
            self.end_headers()
            self.wfile.write(site.files.get(self.path, b""))

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        urls = tuple(f"http://127.0.0.1:{server.server_port}{path}" for path in site.files)
        monkeypatch.setattr(public, "KANG_URLS", urls)
        monkeypatch.setattr(public, "KANG_SHA256", hashlib.sha256(content).hexdigest())
        monkeypatch.setenv("CELLSIEVE_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield site
        server.shutdown()


def test_downloads_once_and_again_if_damaged(site, tmp_path):
    for _ in range(2):
        adata = cs.datasets.kang_2018()
    assert site.asked == ["/main"]
    assert list(adata.obs.columns) == ["condition", "donor"]
    (tmp_path / "cache/kang_2018.h5ad").write_bytes(b"damaged")
    assert_same(cs.datasets.kang_2018().X, small().X)
    assert site.asked == ["/main", "/main"]


def test_the_mirror_stands_in(site, tmp_path):
    site.files["/main"] = b"an error page"
    assert cs.datasets.kang_2018(cache=tmp_path / "elsewhere").n_obs == 6
    assert (tmp_path / "elsewhere/kang_2018.h5ad").exists()


def test_a_wrong_download_is_never_kept(site, tmp_path):
    site.files = {"/main": site.files["/main"][:-1]}
    with pytest.raises(
        cs.ResourceError, match=r"checksum differs.*HTTPError.*save the file yourself"
    ):
        cs.datasets.kang_2018()
    assert not list((tmp_path / "cache").iterdir())
