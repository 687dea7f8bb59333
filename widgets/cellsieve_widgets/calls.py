"""Between a form's values, the call that runs, and the names in the notebook."""

import keyword
from typing import Any

from IPython.core.getipython import get_ipython

from cellsieve.reporting import Cohort, Variable
from cellsieve.store import Cells


def with_masks(arguments: dict[str, Any], cells: Cells) -> dict[str, Any]:
    """Turn each chosen set of cells into the mask that the methods take."""
    return {
        name: value.mask(cells) if isinstance(value, Cohort) else value
        for name, value in arguments.items()
    }


def variable_holding(value: object) -> Variable | None:
    """Find what the user calls an object in the notebook."""
    shell = get_ipython()
    for name, held in dict(shell.user_ns if shell else {}).items():
        is_name = name.isidentifier() and not keyword.iskeyword(name) and not name.startswith("_")
        if held is value and is_name:
            return Variable(name)
    return None
