"""Which system's rules hold. Tests simulate the others here."""

import sys

_PLATFORM = sys.platform


def is_windows() -> bool:
    return _PLATFORM == "win32"


def is_linux() -> bool:
    return _PLATFORM == "linux"
