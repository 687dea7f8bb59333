"""Which column a kernel was built on."""

from collections.abc import Mapping
from typing import Any

from ...results import kernel_names
from ...store import Cells


def kernel_column(cells: Cells, description: Mapping[str, Any]) -> str | None:
    """Name the first `obs` column that a described kernel is built on."""
    return next((name for name in kernel_names(description) if name in cells.keys("obs")), None)
