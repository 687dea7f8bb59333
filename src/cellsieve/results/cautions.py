"""Reasons to doubt a comparison: stored as data, and worded here for every interface."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import pandas as pd

from ..errors import count, listing

#: The adjusted p-value up to which an effect counts as shown.
ALPHA = 0.05
#: The name under which `confounded_with` lists RNA of other cell types.
AMBIENT = "ambient RNA"
FEW_REPLICATES = "With so few replicates, only a strong effect can be shown."

# Each kind's tag for a table, and its sentence. The gravest come first.
_KINDS = {
    "inseparable": (
        "confounded",
        "The condition cannot be told from {subject}, so any difference may be an effect of that "
        "instead.",
    ),
    "forced": ("forced", "The labels are forced, and may be noise."),
    "follows": ("confounded", "The arms also differ in {subject}, which may explain a difference."),
    "ambient": ("ambient RNA", "Part of the difference is RNA of other cell types."),
    "other_type": (
        "another type",
        "The cells that stand out look like the cell type {subject}, and may be mislabelled.",
    ),
    "low_counts": (
        "poor quality",
        "The cells that stand out hold {detail} times the counts, as dying or damaged cells "
        "would too.",
    ),
    "high_counts": (
        "doublets",
        "The cells that stand out hold {detail} times the counts, as doublets would too.",
    ),
    "wide_interval": ("share unclear", "The interval is too wide to say how many are affected."),
    "controls_above": (
        "labels unclear",
        "Many controls are above the threshold too, so a label says little about one cell.",
    ),
    "few_replicates": ("little power", FEW_REPLICATES),
}
_WIDE_INTERVAL, _MANY_CONTROLS = 0.5, 0.25
_MAX_NAMES, _MAX_LINES = 4, 8


class Caution(NamedTuple):
    """One reason for doubt. The kind `note` is a remark on the test, whose `detail` is its text."""

    kind: str
    #: The column or the cell type that it is about.
    subject: str = ""
    #: The level that every case has, or a ratio.
    detail: str = ""


def confounding(confounded: Mapping[str, bool]) -> list[Caution]:
    """Take what follows the condition, and for each whether it cannot be told from it."""
    return [
        Caution("ambient") if name == AMBIENT else Caution(("follows", "inseparable")[same], name)
        for name, same in ((name, bool(same)) for name, same in confounded.items())
    ]


def is_forced(row: Mapping[Any, Any]) -> bool:
    """Whether a row of the summary has labels although its test shows no effect."""
    return bool(row["n_affected"] and not row["p_adjusted"] <= ALPHA)


def cautions_of(row: Mapping[Any, Any], stored: Iterable[Caution]) -> list[Caution]:
    """Add to a row's stored cautions those that its figures show, which a threshold can change."""
    is_found = bool(row["n_affected"]) and not is_forced(row)
    shown = {
        "forced": is_forced(row),
        "wide_interval": is_found and row["fraction_high"] - row["fraction_low"] > _WIDE_INTERVAL,
        "controls_above": is_found and row.get("control_fraction", 0) >= _MANY_CONTROLS,
    }
    return [*stored, *(Caution(kind) for kind, holds in shown.items() if holds)]


def caution_tags(cautions: Iterable[Caution]) -> list[str]:
    """Name the doubts in a word or two each. A finding without any may be shown as plain."""
    kinds = {each.kind for each in cautions}
    return list(dict.fromkeys(tag for kind, (tag, _) in _KINDS.items() if kind in kinds))


def caution_sentences(cautions: Iterable[Caution]) -> dict[str, str]:
    """Word the doubts, in one sentence for each kind."""
    cautions, sentences = list(cautions), {}
    for kind, (_, sentence) in _KINDS.items():
        if own := [each for each in cautions if each.kind == kind]:
            subject, detail = listing((each.subject for each in own), _MAX_NAMES), own[0].detail
            if kind == "inseparable" and detail and len(own) == 1:
                subject += f" (every case has {detail!r})"
            sentences[kind] = sentence.format(subject=subject, detail=detail)
    return sentences


def with_cautions(finding: str, cautions: list[Caution], *, has_labels: bool) -> str:
    """Write a verdict. Where the labels may be all confounding, that comes first."""
    sentences = caution_sentences(cautions)
    lead = sentences.pop("inseparable", "") if has_labels else ""
    notes = [each.detail for each in cautions if each.kind == "note"]
    return " ".join(filter(None, [lead, finding, *sentences.values(), *notes]))


def caution_lines(by_name: Mapping[str, list[Caution]]) -> list[str]:
    """Word a run's doubts once each, after the names of the comparisons that they are about."""
    names: dict[tuple[int, str], list[str]] = {}
    for name, cautions in by_name.items():
        for kind, sentence in caution_sentences(cautions).items():
            names.setdefault((list(_KINDS).index(kind), sentence), []).append(name)
    lines = []
    for (_, sentence), own in sorted(names.items(), key=lambda item: item[0][0]):
        where = "; ".join(own) if len(own) <= 2 else count(len(own), "comparison")
        lines.append(sentence if len(by_name) == 1 else f"{where}: {sentence}")
    if len(lines) > _MAX_LINES:
        rest = len(lines) - _MAX_LINES + 1
        lines[_MAX_LINES - 1 :] = [f"The verdicts give {rest:,} more cautions."]
    return lines


def caution_table(cautions: Mapping[tuple[str, str], list[Caution]]) -> pd.DataFrame:
    """Lay out the cautions of each group and level as a record holds them."""
    rows = [(*key, *each) for key, own in cautions.items() for each in own]
    return pd.DataFrame(rows, columns=["group", "level", *Caution._fields], dtype=object)


def stored_cautions(record: Mapping[str, Any]) -> dict[tuple[str, str], list[Caution]]:
    """Read what `caution_table` wrote, or what an earlier format version said in its summary."""
    found: dict[tuple[str, str], list[Caution]] = {}
    if "cautions" in record:
        for row in pd.DataFrame(record["cautions"]).to_dict("records"):
            caution = Caution(*(row[name] for name in Caution._fields))
            found.setdefault((row["group"], row["level"]), []).append(caution)
        return found
    for row in pd.DataFrame(record.get("own_summary", record["summary"])).to_dict("records"):
        verdict, names = row["verdict"], (row.get("confounded_with") or "").split(", ")
        alike = verdict.partition("The condition cannot be told from ")[2].partition(". ")[0]
        own = confounding({name: repr(name) in alike for name in names if name})
        ratios = re.findall(r"hold ([\d.]+) times the counts", verdict)
        own += [Caution("high_counts", detail=ratio) for ratio in ratios]
        own += [Caution("few_replicates")] * (FEW_REPLICATES in verdict)
        found[row["group"], row["level"]] = own
    return found
