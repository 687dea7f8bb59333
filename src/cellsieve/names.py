"""Names as a person compares them."""


def fold(text: object) -> str:
    """Reduce a name to what a person would compare: no letter case, no stray spaces."""
    return " ".join(str(text).split()).casefold()
