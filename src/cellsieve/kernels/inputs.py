"""What a kernel may read."""


class Inputs:
    """What a kernel may read."""
