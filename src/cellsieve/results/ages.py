"""Ages as studies write them: `90+`, `60-69`, `18 months`, `81-year-old stage`."""

import re

import numpy as np

_NUMBER = r"(\d+(?:\.\d+)?)"
_AGE = re.compile(
    rf"[<>≤≥=~\s]*{_NUMBER}(?:\s*(?:-|–|to)\s*{_NUMBER})?(?:st|nd|rd|th)?[\s_+-]*([a-z]?)(\D*)"
)
_YEARS = {"m": 1 / 12, "w": 7 / 365.25, "d": 1 / 365.25}
_DECADES = "first second third fourth fifth sixth seventh eighth ninth tenth"
_PREGNANCY = 38 * _YEARS["w"]


def in_years(text: str) -> float:
    """Read an age, or give NaN. A cap counts as its bound, and a range as its middle."""
    text = text.casefold()
    ordinal, _, rest = text.partition(" ")
    if rest.startswith("decade") and ordinal in (decades := _DECADES.split()):
        return 10 * decades.index(ordinal) + 5
    if (found := _AGE.fullmatch(text)) is None:
        return np.nan
    low, high, unit, rest = found.groups()
    years = (float(low) + float(high or low)) / 2 * _YEARS.get(unit, 1)
    return years - _PREGNANCY * ("fertili" in rest)
