"""Which runs made the matrix that another run read, and whether it is still that matrix."""

from ..errors import InputError, listing
from ..store import Cells, MatrixRef, run_number
from .base import Result
from .fingerprint import Change
from .pca import PcaResult
from .sift import SiftResult


def maker_of(cells: Cells, matrix: MatrixRef) -> Result | None:
    """Return the filter or the PCA whose output a matrix is."""
    return SiftResult.behind(cells, matrix) or PcaResult.behind(cells, matrix)


def makers_of(run: Result) -> tuple[list[Result], Result | None]:
    """Give the runs that made a run's input, first to last.

    The chain ends at a maker that has been replaced since it was read, which is returned apart.
    """
    chain = [run]
    while maker := maker_of(run.holder, chain[0].input):
        # A filter's own store holds its output under its input's name.
        if maker.key in [each.key for each in chain]:
            break
        if _is_replaced(maker, chain[0]):
            return chain[:-1], maker
        chain.insert(0, maker)
    return chain[:-1], None


def replacement_note(cells: Cells, key: str) -> str:
    """Say which runs of `hidden` would go out of date if the run `key` were replaced."""
    readers = [
        name
        for name, record in cells.results("hidden").items()
        if key in [each.key for each in makers_of(Result(cells, name, record))[0]]
    ]
    if not readers:
        return ""
    return f"HiDDEN read {key!r}, so replacing it will put {listing(readers)} out of date."


def _is_replaced(maker: Result, reader: Result) -> bool:
    is_later = run_number(maker.record) > run_number(reader.record)
    # The order of writing spares a read, but saving a threshold moves a run to its end.
    if reader.fingerprint is None or not (is_later or "own_summary" in reader.record):
        return is_later
    try:
        return reader.input_change(reader.holder)[0] is not Change.NONE
    except InputError:  # A lazy result whose own input has changed cannot be read.
        return is_later
