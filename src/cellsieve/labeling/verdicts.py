"""A row of the summary, in words."""

import math
from collections.abc import Mapping
from typing import Any

ALPHA = 0.05

_SHAPES = {
    "two states": "They form a state apart from the unaffected cells.",
    "continuum": "The effect is graded, so the scores say more than the labels.",
    "one state": "The cells have all moved alike.",
}


def verdict(row: Mapping[str, Any], *, note: str, n_tests: int) -> str:
    """Say what a fitted comparison found. `note` is what limits its design, if anything."""
    is_shown = row["p_adjusted"] <= ALPHA
    evidence = _evidence(row, n_tests)
    if not row["called"]:
        if math.isnan(row["p_value"]):
            sentences = ["This design cannot be tested, so cells have scores but none is called."]
        else:
            sentences = [f"No effect was shown ({evidence}), so no cell is called affected."]
    elif not is_shown:
        doubt = "could be tested" if math.isnan(row["p_value"]) else f"was shown ({evidence})"
        sentences = [
            f"{percent(row['fraction'])} of the case cells are labelled affected because "
            f'call="always", but no effect {doubt}.'
        ]
    elif not row["n_affected"]:
        sentences = [f"The arms differ ({evidence}), but no cell stands out from the controls."]
    else:
        sentences = [
            f"{'At least' if row['is_lower_bound'] else 'About'} {percent(row['fraction'])} of "
            f"the case cells are affected (95% interval {interval(row)}; {evidence}).",
            _SHAPES.get(row["shape"], ""),
            "Their scores overlap the controls', so the true share may be higher."
            if row["is_lower_bound"]
            else "",
        ]
    return " ".join(filter(None, [*sentences, note]))


def not_fitted(skip_reason: str) -> str:
    """Say why a comparison has no result."""
    return f"Not fitted: {skip_reason}."


def relabeled(row: Mapping[str, Any], n_tests: int) -> str:
    """Say that the labels come from the user's own threshold."""
    if math.isnan(row["p_value"]):
        support = "This design cannot be tested."
    else:
        found = "An effect" if row["p_adjusted"] <= ALPHA else "No effect"
        support = f"{found} was shown ({_evidence(row, n_tests)})."
    return (
        f"{percent(row['fraction'])} of the case cells score above the threshold that you chose, "
        f"{row['threshold']:.3g}. {support}"
    )


def percent(share: float) -> str:
    """Write a share so that a small one does not read as 0%, nor a large one as 100%."""
    return f"{share:.1%}" if 0 < min(share, 1 - share) < 0.02 else f"{share:.0%}"


def interval(row: Mapping[str, Any]) -> str:
    """Write the fraction's interval, with a decimal where it is narrow."""
    low, high = row["fraction_low"], row["fraction_high"]
    if 0 < high - low < 0.03:
        return f"{low:.1%} to {high:.1%}"
    return f"{percent(low)} to {percent(high)}"


def _evidence(row: Mapping[str, Any], n_tests: int) -> str:
    plain = f"p = {row['p_value']:.2g}"
    if n_tests <= 1:
        return plain
    if row["p_value"] <= ALPHA < row["p_adjusted"]:
        return f"{plain}, but {row['p_adjusted']:.2g} once adjusted for {n_tests:,} comparisons"
    return f"adjusted p = {row['p_adjusted']:.2g}"
