"""What the benchmarks share: the reference data, and time and memory measurement."""

import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

import pandas as pd
import psutil

SHARED = Path(__file__).resolve().parents[2] / "shared" / "data"


def reference_data():
    """Return the folder of real data beside the checkout."""
    if not SHARED.is_dir():
        raise SystemExit("This benchmark needs the reference data in ../shared/data.")
    return SHARED


def shared_module(name):
    """Import a script of `../shared/cases` or `../shared/sketches`."""
    for folder in "cases", "sketches":
        if (path := str(reference_data().parent / folder)) not in sys.path:
            sys.path.append(path)
    return import_module(name)


@dataclass
class Cost:
    seconds: float = 0.0
    peak_bytes: int = 0
    peak_child_bytes: int = 0

    def __str__(self):
        return f"{self.seconds:.1f} s, {self.peak_bytes / 1e9:.2f} GB"


@contextmanager
def measure():
    """Time a block, and sample the resident memory of this process and of its largest child."""
    cost, done, process = Cost(), threading.Event(), psutil.Process()
    children = process.children(recursive=True)

    def sample():
        while True:
            cost.peak_bytes = max(cost.peak_bytes, process.memory_info().rss)
            for child in children:
                with suppress(psutil.NoSuchProcess):
                    cost.peak_child_bytes = max(cost.peak_child_bytes, child.memory_info().rss)
            if done.wait(0.02):
                return

    sampler = threading.Thread(target=sample)
    sampler.start()
    started = time.perf_counter()
    try:
        yield cost
    finally:
        cost.seconds = time.perf_counter() - started
        done.set()
        sampler.join()


def run_peer(python, name, inputs):
    """Give the table that a function of `peers.py` makes of each AnnData, in another Python."""
    with tempfile.TemporaryDirectory() as folder:
        paths = []
        for adata in inputs:
            paths.append(Path(folder, f"{len(paths)}.h5ad"))
            adata.write_h5ad(paths[-1])
        script = Path(__file__).with_name("peers.py")
        subprocess.run([python, script, name, folder], check=True, stdout=subprocess.DEVNULL)
        return [pd.read_csv(path.with_suffix(".csv"), index_col=0) for path in paths]
