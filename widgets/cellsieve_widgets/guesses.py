"""Recognise the columns of a study's design, where their names or levels give them away."""

import re

from .catalog import Catalog, Column

# Each list has the most telling first. A donor comes before a sample: it is the true replicate.
_CONDITION = (
    *("condition", "disease", "diagnosis", "treatment", "stim", "stimulation", "perturbation"),
    *("genotype", "status", "group", "arm"),
)
_SAMPLE = (
    *("donor", "patient", "subject", "individual", "participant", "mouse", "animal"),
    *("sample", "orig ident", "replicate"),
)
_CELL_TYPE = (
    *("cell type", "celltype", "cell types", "annotation", "annotations", "cluster", "clusters"),
    *("leiden", "louvain"),
)
# Words that may follow "donor" in a column that names donors, unlike "donor_age".
_IDENTIFIERS = ("", "id", "name", "number", "no", "label", "uuid")
_CONTROL = re.compile(
    r"(healthy |normal |negative )?(control|ctrl|ctl)s?|healthy|normal|hc|untreated|unstim(ulated)?"
    r"|uninfected|unperturbed|wt|wild ?type|vehicle|dmso|pbs|saline|mock|sham|baseline"
    r"|non ?targeting|ntc"
)


def _words(name: str) -> str:
    """Write "cellType", "Cell.Type" and "cell_type" alike."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return " ".join(re.findall(r"[^\W_]+", spaced.casefold()))


def _candidates(catalog: Catalog) -> list[Column]:
    return [column for column in catalog.labels if not catalog.is_result(column.name)]


def _named(columns: list[Column], hints: tuple[str, ...]) -> Column | None:
    """Return the column with the best hint in its name; of those, the shortest name."""
    for hint in hints:
        if found := [each for each in columns if f" {hint} " in f" {_words(each.name)} "]:
            return min(found, key=lambda column: len(column.name))
    return None


def control_levels(column: Column) -> list[str]:
    """Return the levels that are named as controls. Their order says nothing."""
    return [level for level in column.counts if _CONTROL.fullmatch(_words(level))]


def condition_column(catalog: Catalog) -> str | None:
    """Return the column that holds cases and controls."""
    columns = [column for column in _candidates(catalog) if len(column.counts) > 1]
    with_controls = [c for c in columns if 0 < len(control_levels(c)) < len(c.counts)]
    found = _named(with_controls, _CONDITION) or _named(columns, _CONDITION)
    if found is None and len(with_controls) == 1:
        found = with_controls[0]
    return found.name if found else None


def sample_column(catalog: Catalog) -> str | None:
    """Return the column that holds the biological replicates."""
    by_words = {_words(c.name): c.name for c in _candidates(catalog) if len(c.counts) > 1}
    names = (f"{hint}{gap}{end}" for hint in _SAMPLE for end in _IDENTIFIERS for gap in ("", " "))
    return next((by_words[name] for name in names if name in by_words), None)


def cell_type_column(catalog: Catalog) -> str | None:
    """Return the column that holds the cell types."""
    found = _named(_candidates(catalog), _CELL_TYPE)
    return found.name if found else None
