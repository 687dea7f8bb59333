"""What threads and a cluster both promise."""

import threading
import time
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from threadpoolctl import threadpool_info, threadpool_limits

import cellsieve as cs
from cellsieve.compute import check_cancelled, require_memory, resolve_executor, row_blocks


@pytest.fixture(params=["threads", "cluster"])
def executor(request):
    return cs.Threads(2) if request.param == "threads" else request.getfixturevalue("cluster")


@given(st.lists(st.integers(1, 500), max_size=60), st.integers(1, 2000))
def test_blocks_cover_the_rows_once_and_keep_to_the_budget(sizes, budget):
    blocks = row_blocks(len(sizes), np.array(sizes, int), cs.Threads(1, block_bytes=budget))
    assert [row for block in blocks for row in range(block.start, block.stop)] == [
        *range(len(sizes))
    ]
    assert all(sum(sizes[block.rows][:-1]) < budget for block in blocks)


def test_results_come_in_order_with_progress(executor):
    table = np.arange(100_000.0)  # Large enough to be shared, not sent with each block.
    reports = []
    with cs.Monitor(reports.append):
        assert list(executor.map(partial(np.take, table), range(20), label="x")) == [*range(20)]
    assert [(report.done, report.total) for report in reports] == [(i, 20) for i in range(21)]
    assert reports[-1].seconds_left == 0


def test_a_large_item_raises_no_warning(executor):
    assert list(executor.map(len, [bytes(15_000_000)], label="x")) == [15_000_000]


def test_items_are_made_only_a_little_ahead(executor):
    made = []
    items = (made.append(i) or i for i in range(1000))
    results = executor.map(abs, items, label="x", total=1000)
    next(results)
    results.close()
    assert len(made) <= 10


def test_a_blocks_error_reaches_the_caller_as_it_is(executor):
    with pytest.raises(cs.InputError, match="n_workers must be at least 1"):
        list(executor.map(cs.Threads, [1, 0, 1], label="x"))


def test_cancelling_stops_the_pass_and_leaves_the_executor_usable(executor):
    seen = []
    with cs.Monitor(lambda report: report.done == 2 and monitor.cancel()) as monitor:  # noqa: SIM117
        with pytest.raises(cs.Cancelled):
            seen.extend(executor.map(time.sleep, [0.01] * 10_000, label="x"))
    assert len(seen) == 2
    assert list(executor.map(abs, [-1], label="x")) == [1]


def test_cancelling_reaches_into_a_running_block():
    def endless(_):
        monitor.cancel()
        while True:
            check_cancelled()

    with cs.Monitor() as monitor, pytest.raises(cs.Cancelled):
        list(cs.Threads(2).map(endless, range(4), label="x"))
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("cellsieve_")]


def test_only_long_work_shows_a_bar(capsys):
    list(cs.Threads(1).map(abs, [], label="Quick"))
    list(cs.Threads(1).map(time.sleep, [1.1, 1.1], label="Slow"))
    shown = capsys.readouterr().err
    assert "Slow" in shown
    assert "Quick" not in shown


def test_a_pass_inside_a_task_shows_no_bar(executor):
    def would_show_a_bar(_):
        from cellsieve.compute.monitor import current_monitor

        return current_monitor().on_progress is None

    assert list(executor.map(would_show_a_bar, [0], label="x")) == [False]


def test_overlapping_passes_give_blas_its_threads_back():
    def blas_threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    with threadpool_limits(2, user_api="blas"):
        before = blas_threads()
        passes = [cs.Threads(2).map(abs, range(4), label="x") for _ in range(2)]
        for each in passes:
            next(each)
        assert blas_threads() == {1}
        for each in passes:
            each.close()
        assert blas_threads() == before


def test_refusals_name_the_way_out():
    with pytest.raises(cs.InputError, match=r"cellsieve_scale\.connect"):
        resolve_executor("tcp://127.0.0.1:8786")
    with pytest.raises(cs.ResourceError, match=r"This needs 1,000\.0 TB of memory.*Do less"):
        require_memory(1e15, "This", "Do less.")
