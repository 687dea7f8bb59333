import pytest

from cellsieve.compute import Monitor


@pytest.fixture
def tiny_blocks(monkeypatch):
    """Make small data span many blocks and chunks."""
    monkeypatch.setattr("cellsieve.compute.executor.LARGEST_BLOCK_BYTES", 2000)
    monkeypatch.setattr("cellsieve.files.writing.CHUNK_BYTES", 600)


@pytest.fixture
def messages():
    told = []
    with Monitor(on_message=told.append):
        yield told
