"""What the user calls an object in the notebook."""

import keyword

from IPython.core.getipython import get_ipython

from cellsieve.reporting import Variable


def variable_holding(value: object) -> Variable | None:
    """Find what the user calls an object in the notebook."""
    shell = get_ipython()
    for name, held in dict(shell.user_ns if shell else {}).items():
        is_name = name.isidentifier() and not keyword.iskeyword(name) and not name.startswith("_")
        if held is value and is_name:
            return Variable(name)
    return None
