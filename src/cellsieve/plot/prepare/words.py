"""Numbers and names as they are written on a figure."""


def shorten(name: str, most: int = 22) -> str:
    """Cut the middle out of a long name, since names often differ only at their ends."""
    if len(name) <= most:
        return name
    return f"{name[: most // 2]}…{name[-(most // 2 - 1) :]}"


def brief(number: float) -> str:
    """Write a number to three figures, with no exponent for a large one."""
    return (f"{number:,.0f}" if abs(number) >= 100 else f"{number:.3g}").replace("-", "−")
