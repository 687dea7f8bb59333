"""Background work with progress, time left, Cancel and errors in plain words."""

import asyncio
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from html import escape
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

import ipywidgets as widgets
import traitlets

from cellsieve.compute import Executor, Monitor, Progress, describe_seconds
from cellsieve.errors import Cancelled, CellsieveError

from .style import lean, link, notice, plain_layout, set_visible, text
from .wording import in_form_words

T = TypeVar("T")

SECONDS_BETWEEN_UPDATES = 0.1


def describe_progress(progress: Progress) -> str:
    """Say how far a pass has come, and how long the rest of it will take."""
    words = f"{progress.label}: {progress.done / max(progress.total, 1):.0%}"
    if seconds := progress.seconds_left:
        words += f", about {describe_seconds(max(seconds, 1))} left"
    return words


def explain(error: BaseException) -> str:
    """Write an error for the panel. Only an unforeseen one comes with its traceback."""
    if isinstance(error, Cancelled):
        return notice("Cancelled.")
    if isinstance(error, CellsieveError):
        return notice(in_form_words(error), "error")
    details = escape("".join(traceback.format_exception(error)))
    return (
        notice(f"This failed unexpectedly. {type(error).__name__}: {error}", "error")
        + f"<details><summary>Details for a bug report</summary><pre>{details}</pre></details>"
    )


class JobBar(widgets.VBox):  # type: ignore[misc]
    """Run one job at a time on a thread, and show how it is going.

    Parameters
    ----------
    executor
        The executor the jobs use. A cluster's dashboard is linked while a job runs.

    Attributes
    ----------
    running
        Whether a job is under way; observable.
    error
        What stopped the last job, or None.
    """

    running = traitlets.Bool(False)

    def __init__(self, executor: Executor | None = None) -> None:
        self.error: BaseException | None = None
        self._monitor: Monitor | None = None
        self._thread: threading.Thread | None = None
        self._events: SimpleQueue[tuple[Monitor, Callable[[], None]]] = SimpleQueue()
        self._dashboard = executor.dashboard_link if executor else None

        self.progress = lean(widgets.FloatProgress, max=1)
        self.status = lean(widgets.HTML)
        self.notes = lean(widgets.HTML)
        self.message = lean(widgets.HTML)
        self.cancel_button = lean(widgets.Button, description="Cancel")
        self.cancel_button.on_click(lambda _: self.cancel())
        bar = lean(widgets.HBox, [self.progress, self.cancel_button])
        self._active = lean(widgets.VBox, [bar, self.status])
        set_visible(self._active, False)
        super().__init__([self._active, self.message, self.notes], layout=plain_layout())
        self.add_class("cs-job")

    def run(self, work: Callable[[], T], on_done: Callable[[T], object], *, title: str) -> None:
        """Start `work`, and give its result to `on_done` on the kernel's own thread.

        A job that is still running is cancelled, and its result is dropped.
        """
        # A job that an `on_done` starts keeps the notes of the one before it.
        if self._monitor is not None or not self.running:
            self.clear()
        if self._monitor is not None:
            self._monitor.cancel()
        try:
            loop = asyncio.get_running_loop()
        except RuntimeError:
            loop = None  # Not in a kernel: `wait` delivers the events.
        earlier, next_update = self._thread, 0.0

        def post(event: Callable[..., None], *arguments: Any) -> None:
            self._events.put((monitor, partial(event, *arguments)))
            if loop is not None:
                with suppress(RuntimeError):  # The kernel is shutting down.
                    loop.call_soon_threadsafe(self._deliver)

        def on_progress(progress: Progress) -> None:
            nonlocal next_update
            if progress.done <= 1 or time.monotonic() > next_update:
                next_update = time.monotonic() + SECONDS_BETWEEN_UPDATES
                share = progress.done / max(progress.total, 1)
                post(self._show_progress, describe_progress(progress), share)

        def target() -> None:
            if earlier is not None:
                earlier.join()
            try:
                with monitor:
                    result = work()
            except BaseException as error:
                post(self._finish, partial(self.show_error, error))
            else:
                post(self._finish, partial(on_done, result))

        monitor = self._monitor = Monitor(on_progress, partial(post, self._show_note))
        self._show_progress(f"{title}…", 0)
        self._set_running(True)
        self._thread = threading.Thread(target=target, name=title, daemon=True)
        self._thread.start()

    def cancel(self) -> None:
        """Stop the job, and free the controls without waiting for its current step to end.

        A job that was already saving its result still delivers it.
        """
        if self._monitor is not None:
            self._monitor.cancel()
            self.message.value = notice("Cancelled. The step under way is winding down.")
            self._set_running(False)

    def wait(self) -> None:
        """Block until the job, and any job that its `on_done` starts, has ended."""
        while self._monitor is not None:
            self._deliver(patience=0.05)

    def show_error(self, error: BaseException) -> None:
        """Show an error in place of the progress bar."""
        self.error = error
        self.message.value = explain(error)

    def clear(self) -> None:
        """Take the last job's error and notes away."""
        self.error = None
        self.message.value = self.notes.value = ""

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """Show what the block raises: in a widget's callback nobody would see it."""
        try:
            yield
        except Exception as error:
            self.show_error(error)

    def _deliver(self, patience: float = 0) -> None:
        with suppress(Empty):
            while True:
                monitor, event = self._events.get(timeout=patience)
                if monitor is self._monitor:
                    event()
                patience = 0

    def _finish(self, outcome: Callable[[], object]) -> None:
        self._monitor = None
        self.message.value = ""
        with self.reporting():
            outcome()
        if self._monitor is None:  # Otherwise the outcome started the next job.
            self._set_running(False)

    def _set_running(self, running: bool) -> None:
        set_visible(self._active, running)
        (self.add_class if running else self.remove_class)("cs-running")  # The app's page reads it.
        self.running = running

    def _show_note(self, note: str) -> None:
        self.notes.value += text(in_form_words(note), "cs-help cs-note")

    def _show_progress(self, words: str, share: float) -> None:
        self.progress.value = share
        dashboard = link("Dask dashboard", self._dashboard) if self._dashboard else ""
        self.status.value = text(words, "cs-help") + dashboard
