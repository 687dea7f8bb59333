import asyncio
import threading

import pytest

from cellsieve.compute import Progress, Threads, check_cancelled, notify
from cellsieve.errors import Cancelled, InputError
from cellsieve_widgets.jobs import JobBar, describe_progress


def until_cancelled():
    while True:
        check_cancelled()
        threading.Event().wait(0.005)


def fail_with(error):
    def work():
        raise error

    return work


def test_work_runs_on_another_thread_and_its_result_comes_back_on_the_loop():
    async def kernel():
        bar, outcome = JobBar(), asyncio.get_running_loop().create_future()
        bar.run(
            threading.get_ident,
            lambda worker: outcome.set_result((worker, threading.get_ident())),
            title="Working",
        )
        assert bar.running
        return await outcome, bar

    (worker, receiver), bar = asyncio.run(kernel())
    assert worker != receiver == threading.get_ident()
    assert not bar.running


def test_progress_and_notes_are_shown():
    def work():
        notify("Cut <b> into bins.")
        return sum(Threads(1).map(abs, range(4), label="Counting"))

    bar, shown, results = JobBar(), [], []
    bar.status.observe(lambda change: shown.append(change.new), "value")
    bar.run(work, results.append, title="Starting")
    bar.wait()
    assert results == [6]
    assert "Starting…" in shown[0]
    assert any("Counting: 25%, about" in words for words in shown)
    assert "Cut &lt;b&gt; into bins." in bar.notes.value


def test_time_left_follows_the_pace():
    assert describe_progress(Progress("Sums", 0, 4, 0.0)) == "Sums: 0%"
    assert describe_progress(Progress("Sums", 1, 4, 10.0)) == "Sums: 25%, about 30 s left"


def test_cancel_stops_the_work_and_delivers_nothing():
    bar, results = JobBar(), []
    bar.run(until_cancelled, results.append, title="Working")
    bar.cancel_button.click()
    assert not bar.running
    bar.wait()
    assert isinstance(bar.error, Cancelled)
    assert "Cancelled" in bar.message.value
    assert not results


def test_work_that_ends_despite_cancel_is_not_called_cancelled():
    bar, results, pressed = JobBar(), [], threading.Event()
    bar.run(pressed.wait, results.append, title="Saving")
    bar.cancel()
    pressed.set()
    bar.wait()
    assert (results, bar.error, bar.message.value) == ([True], None, "")


def test_a_new_job_supersedes_the_one_before():
    bar, results = JobBar(), []
    bar.run(until_cancelled, results.append, title="First")
    bar.run(lambda: "second", results.append, title="Second")
    bar.wait()
    assert (results, bar.error) == (["second"], None)


def test_wait_covers_a_job_started_by_the_first_and_keeps_its_notes():
    bar, results = JobBar(), []
    bar.run(
        lambda: notify("a note"),
        lambda _: bar.run(lambda: 2, results.append, title="Second"),
        title="First",
    )
    bar.wait()
    assert results == [2]
    assert "a note" in bar.notes.value


@pytest.mark.parametrize(
    ("error", "has_traceback"), [(InputError("No <img> here."), False), (KeyError("<img>"), True)]
)
def test_errors_are_shown_as_text(error, has_traceback):
    bar = JobBar()
    bar.run(fail_with(error), print, title="Working")
    bar.wait()
    assert bar.error is error
    assert "&lt;img&gt;" in bar.message.value
    assert "<img" not in bar.message.value
    assert ("Traceback" in bar.message.value) == has_traceback


def test_an_error_in_on_done_is_shown_too():
    bar = JobBar()
    bar.run(lambda: 0, lambda zero: 1 / zero, title="Working")
    bar.wait()
    assert "ZeroDivisionError" in bar.message.value
