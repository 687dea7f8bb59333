"""The forms' word for each argument, and the methods' messages put in those words."""

import re

from cellsieve.labeling import CHOICES

LABELS = {
    "condition": "Condition",
    "control": "Controls",
    "sample_key": "Sample",
    "groupby": "Cell type",
    "covariates": "Allow for",
    "interaction": "Interaction with",
    "states": "States of another study",
    "key": "Run that holds them",
    "pair_key": "Paired by",
    "strata_key": "Compare within",
    "mask_obs": "Cells",
    "mask_var": "Genes to use",
    "layer": "Expression",
    "normalize": "Normalise",
    "use_rep": "Embedding",
    "obsm": "Embedding",
    "reduce": "Summarise genes by",
    "n_pcs": "Components",
    "classifier": "Classifier",
    "binarize": "From scores to labels",
    "call": "Call cells affected",
    "fit": "Fit",
    "known_case": "Known cases",
    "rng": "Random seed",
    "device": "Compute on",
    "key_added": "Save as",
    "kept": "Biology that should stay",
    "keep": "Protect it while filtering",
    "lazy": "Save no dense copy",
    "source": "Cells to filter",
    "target": "Reference cells",
    "pseudocount": "No negative values",
    "precision": "Precision",
    "kernel": "How cells are compared",
    "on": "Signal to remove",
    "genes": "Marker genes",
    "k": "Neighbours",
    "batch_key": "Batch",
    "within": "Only among neighbours",
    "length_scale": "Length scale",
    "ignore_self": "Ignore self",
    "metric": "Metric",
    "bins": "Bins",
}
#: For an argument, the forms' words for those of its values that are not names from the data.
VALUES: dict[str, dict[object, str]] = {
    **{name: dict(choices.items()) for name, choices in CHOICES.items()},
    "control": {None: "None: test a trend"},
    "sample_key": {None: "None: cells are the replicates"},
    "groupby": {None: "None: all cells are one type"},
    "covariates": {"auto": "Batch, sex, age and the like", None: "Nothing"},
    "normalize": {"auto": "If the values are counts", True: "Always", False: "Never"},
    "device": {"auto": "As cellsieve chooses", "cpu": "The CPU", "gpu": "The GPU"},
    "precision": {"auto": "Approximate on large data", "full": "Always exact"},
}

_QUOTED = r"""(?<!\w)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
_NAME = "|".join(sorted(LABELS, key=len, reverse=True))
# The others are ordinary words too, and name an argument only before "=" or where a message starts.
_CODE_WORD = "|".join(name for name in LABELS if "_" in name or name in ("groupby", "k"))
_PART = re.compile(
    rf"""
    (?P<unoffered>(?:,\ or\ pass|(?:^|\ )Pass)\ out=(?:{_QUOTED}|[^.])*(?P<stop>\.?))
    | \bk=(?P<size>[\d,]+\ neighbours)
    | (?P<flag>\ \(--[^)]*\) | \ \(process\ \d+\ on\ [^)]*\) | \ The\ lock\ of\ a\ run\ [^.]*\.)
    | (?<![\w.])obs\[(?P<column>{_QUOTED})\]
    | (?P<lead>\b(?:[Pp]ass|Use|or|because|and)\ )?\b(?P<name>{_NAME})=
        (?P<value>{_QUOTED}|\[[^]]*\]|-?\w+(?:\.\w+)*(?:[-+]\d+)?)?
    | (?P<advice>\b[Pp]ass)(?=\ (?:an?|another|one|only|at\ most)\b)
    | (?P<word>(?<![\w/.“-])(?:{_CODE_WORD})(?![\w/-])
        | ^(?:{_NAME})(?=\ (?:must|needs|names|takes)\b))
    | {_QUOTED} | “[^”]*”
    """,
    re.VERBOSE,
)


def label_of(argument: str) -> str:
    """Give an argument's label; that of an outside kernel's option is made from its name."""
    return LABELS.get(argument, argument.replace("_", " ").capitalize())


def options_of(argument: str) -> list[tuple[str, object]]:
    """List an argument's fixed choices, for a dropdown."""
    return [(words, value) for value, words in VALUES[argument].items()]


def in_form_words(message: object) -> str:
    """Reword a message that names Python's arguments. Quoted names from the data are left alone."""
    return _PART.sub(_reword, str(message)).strip()


def _reword(part: re.Match[str]) -> str:
    if part["unoffered"]:  # The forms have no `out=`.
        return part["stop"] if part[0].startswith(",") else ""
    if part["flag"]:  # Nor have they flags, processes or locks.
        return ""
    if part["size"]:
        return part["size"]
    if part["column"]:
        return f"{'The' if part.start() == 0 else 'the'} column {part['column']}"
    if part["advice"]:
        return _verb("choose", part[0])
    if part["word"]:
        return "name under " * (part[0] == "key_added") + f"“{LABELS[part[0]]}”"
    return _setting(part["lead"] or "", part["name"], part["value"]) if part["name"] else part[0]


def _setting(lead: str, name: str, value: str | None) -> str:
    """Word `name=value` as advice, a clause or a phrase, by the word that leads up to it."""
    label, is_advice = f"“{LABELS[name]}”", lead.lower() in ("pass ", "use ")
    if value is None or (value == "True" and name not in VALUES):
        return f"{_verb('use', lead)} {label}" if is_advice else lead + label
    choices = {str(each): words for each, words in VALUES.get(name, {}).items()}
    if words := choices.get(value.strip("'\"")):
        value = f"“{words}”"
    if is_advice or lead == "or ":
        return f"{_verb('set', lead) if is_advice else 'or set'} {label} to {value}"
    return f"{lead}{label} is {value}" if lead else f"{label} set to {value}"


def _verb(word: str, in_place_of: str) -> str:
    return word.capitalize() if in_place_of[0].isupper() else word
