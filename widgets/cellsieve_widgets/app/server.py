"""Serve the workbench with Voilà, to this computer only and behind a token."""

import logging
import os
import secrets
import shutil
import threading
import webbrowser
from collections.abc import Callable
from html import escape
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from jupyter_client.kernelspec import KernelSpecManager
from jupyter_core.paths import jupyter_data_dir
from traitlets.config import Config
from voila.app import Voila

_EXTENSIONS = [
    "@jupyter-widgets/jupyterlab-manager",
    "@voila-dashboards/widgets-manager8",
    "anywidget",
]


class _OwnPython(KernelSpecManager):
    """Start this interpreter, whichever environment the user's "python3" kernel belongs to."""

    def __init__(self, **options: Any) -> None:
        super().__init__(kernel_dirs=[], **options)


class _Server(Voila):  # type: ignore[misc]
    on_ready: Callable[[str], None]

    def setup_template_dirs(self) -> None:
        super().setup_template_dirs()
        self.template_paths.insert(0, str(Path(__file__).with_name("template")))

    def launch_browser(self) -> None:
        # Voilà calls this once it listens. Its own version leaves the token out of the address.
        self.on_ready(f"{self.connection_url}?token={self.token}")


def serve(
    store: str,
    *,
    scheduler: str | None,
    port: int,
    open_browser: bool,
    announce: Callable[[str], None],
) -> None:
    """Serve a store until interrupted.

    Parameters
    ----------
    store
        The absolute path or URL of an AnnData zarr store.
    scheduler
        The address of a Dask scheduler, or None for threads.
    port
        The port to try first.
    open_browser
        Whether to open the page in the user's browser.
    announce
        Gets the page's address, token included, once the server listens.
    """
    os.environ.update(CELLSIEVE_APP_DATA=store, CELLSIEVE_APP_SCHEDULER=scheduler or "")
    os.environ["CELLSIEVE_APP_FOLDER"] = str(Path.cwd())
    # Voilà keeps a signing key there, and fails on a computer where Jupyter has never run.
    Path(jupyter_data_dir()).mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix="cellsieve-app-") as folder:
        notebook = shutil.copy(Path(__file__).with_name("cellsieve.ipynb"), folder)

        def on_ready(address: str) -> None:
            announce(address)
            if open_browser:
                _open_privately(address, Path(folder, "open.html"))

        server = _Server(
            ip="127.0.0.1",
            port=port,
            token=secrets.token_hex(24),
            notebook_path=str(notebook),
            log_level=logging.ERROR,
            # A voila.json in the working folder is meant for other work.
            config_file_paths=[folder],
            # No proxy stands between, so the connection needs no keeping alive.
            tornado_settings={"ws_ping_interval": 0},
            config=Config(
                MappingKernelManager={"transport_encryption": "auto"},
                # By default, widgets that take over 4 s to arrive leave the page blank.
                VoilaExecutor={"iopub_timeout": 300, "startup_timeout": 300},
                VoilaConfiguration={
                    "allow_template_override": "NO",
                    "extension_allowlist": _EXTENSIONS,
                    "file_allowlist": [],
                    "kernel_spec_manager_class": _OwnPython,
                    "prelaunch_hook": _set_xsrf_cookie,
                    "show_tracebacks": True,
                },
            ),
        )
        server.on_ready = on_ready
        server.initialize([])
        server.start()


def _set_xsrf_cookie(request: Any, **_page: Any) -> None:
    """Without this cookie, a page that closes is not allowed to stop its kernel."""
    _ = request.xsrf_token


def _open_privately(address: str, redirect: Path) -> None:
    """Go through a file, since other users of a computer can read a browser's command line."""
    redirect.write_text(f'<meta http-equiv="refresh" content="0;url={escape(address)}">')
    threading.Thread(target=webbrowser.open, args=[redirect.as_uri()], daemon=True).start()
