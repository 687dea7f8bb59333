"""Runs in processes of their own, which die or hang at a chosen point."""

import itertools
import multiprocessing
import os
import signal
import sys
import time
from pathlib import Path

import cellsieve as cs
from cellsieve.results.removing import remove
from tests.store.samples import make_adata, shift

# Forked from a server that has imported everything once, each victim starts in milliseconds.
_CONTEXT = multiprocessing.get_context("spawn" if os.name == "nt" else "forkserver")
_CONTEXT.set_forkserver_preload([__name__, "cellsieve.filtering", "s3fs"])

SMALL_BLOCKS = {"n_workers": 1, "block_bytes": 1200}
REFUSED = 3
# On Windows any signal but Ctrl-C ends a process at once, with its number as the exit code.
KILL = getattr(signal, "SIGKILL", signal.SIGTERM)
KILLED = KILL if os.name == "nt" else -KILL


def start(function, *args):
    process = _CONTEXT.Process(target=_with_environment, args=(dict(os.environ), function, args))
    process.start()
    return process


def run(function, *args):
    process = start(function, *args)
    process.join(300)
    return process.exitcode


def _with_environment(environment, function, args):
    os.environ.update(environment)
    # A shell's background job inherits an ignored Ctrl-C.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    function(*args)


def _changes_what_readers_see(*paths):
    named = [str(path) for path in paths if ".partial" not in str(path)]
    return any(".cellsieve" not in path or path.endswith("commit.json") for path in named)


def die_at_change(store, step, out=None, signal_number=KILL):
    """Run `shift(store, 2)`, and die just before the `step`-th change that a reader could see."""
    _die_at_change(step, signal_number)
    try:
        shift(store, 2, out=out)
    except KeyboardInterrupt:
        sys.exit(130)


def die_removing(store, step):
    _die_at_change(step, KILL)
    remove(store, "shift")


def _die_at_change(step, signal_number):
    changes = itertools.count()

    def before(event, args):
        if event == "os.rename" or (event == "os.remove" and str(args[0]).startswith("/")):
            paths = args[: 2 if event == "os.rename" else 1]
            if _changes_what_readers_see(*paths) and next(changes) == step:
                os.kill(os.getpid(), signal_number)

    sys.addaudithook(before)


def die_at_request(store, deadly_method, path):
    """Run `shift(store, 2)` on S3, and die just before this request for an object below `path`."""
    from s3fs import S3FileSystem

    call = S3FileSystem._call_s3

    async def on_request(self, method, *args, **kwargs):
        if method == deadly_method:
            first = kwargs["Delete"]["Objects"][0] if "Delete" in kwargs else kwargs
            if first["Key"].partition("/")[2].startswith(path):
                os.kill(os.getpid(), KILL)
        return await call(self, method, *args, **kwargs)

    S3FileSystem._call_s3 = on_request
    shift(store, 2)


def blocks_done(store):
    return sorted(Path(store).glob(".cellsieve/runs/*/sinks/*/*/done/[0-9]*"))


def sift_phase(store, on_third_block=None, **options):
    """Filter in a dozen blocks, calling `on_third_block` once when some are written."""
    pending = [on_third_block] if on_third_block else []

    def watch(progress):
        if pending and progress.done >= 3 and blocks_done(store):
            pending.pop()()

    messages = []
    with cs.Monitor(watch, messages.append):
        executor = options.pop("executor", None) or cs.Threads(**SMALL_BLOCKS)
        cs.sift(store, cs.kernels.Mapping("phase"), executor=executor, **options)
    assert not pending, "the run ended before it could be disturbed"
    return messages


def die_in_mid_run(store, signal_number):
    try:
        sift_phase(store, lambda: os.kill(os.getpid(), signal_number))
    except KeyboardInterrupt:
        sys.exit(130)


def hang_in_mid_run(store, flag):
    def hang():
        Path(flag).touch()
        while Path(flag).exists():
            time.sleep(0.02)

    sift_phase(store, hang)


def shift_unless_busy(store, key):
    try:
        shift(store, 1, key=key)
    except cs.StoreError as error:
        sys.exit(REFUSED if "Another cellsieve run" in str(error) else 1)


def export_unless_full(path):
    try:
        cs.export(make_adata(600, 200), path, overwrite=True)
    except cs.StoreError as error:
        sys.exit(REFUSED if "disk is full" in str(error) else 1)


def die_exporting(path):
    with cs.Monitor(lambda _: os.kill(os.getpid(), KILL)):
        cs.export(make_adata(), path)
