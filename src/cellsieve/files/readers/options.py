"""The user's choices on how inputs are read."""

from dataclasses import dataclass

from ...errors import check_choice, check_whole


@dataclass(frozen=True)
class ReadOptions:
    """See `convert` for each."""

    join: str | None = None
    genome: str | None = None
    rows: str | None = None
    assay: str | None = None
    min_counts: int | None = None

    def __post_init__(self) -> None:
        check_choice("join", self.join, [None, "inner", "outer"])
        check_choice("rows", self.rows, [None, "genes", "cells"])
        if self.min_counts is not None:
            check_whole("min_counts", self.min_counts, 0)
