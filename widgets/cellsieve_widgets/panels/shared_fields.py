"""Fields that both methods have."""

from ..catalog import Catalog
from ..forms.fields import Choice, Entry, Field, Options


def layer(catalog: Catalog) -> Field:
    """Choose the expression values."""

    def options() -> Options:
        main: Options = [("The main matrix (X)", None)]
        layers = [(key, key) for key in catalog.cells.layers()]
        return [*main, *layers] if catalog.cells.has_x else [*layers, *main]

    return Choice(
        "Expression", "The matrix to read: X, raw, a layer of counts, or a filtered one.", options
    )


def embedding(label: str, help: str, catalog: Catalog) -> Field:
    """Choose an ``obsm`` entry to work on in place of the genes."""
    return Choice(
        label,
        help,
        lambda: [("None: use the genes", None), *((k, k) for k in catalog.cells.embeddings())],
    )


def cohort(label: str, help: str, catalog: Catalog) -> Field:
    """Choose a set of cells."""
    return Choice(label, help, lambda: [("All cells", None), *catalog.cohort_options()])


def normalize() -> Field:
    """Choose whether counts are normalised."""
    return Choice(
        "Normalise",
        "Scale each cell to 10,000 counts and take logs, for this run only.",
        [("If the values are counts", "auto"), ("Always", True), ("Never", False)],
    )


def seed() -> Field:
    """Choose the random seed."""
    return Entry("Random seed", "The same seed gives the same result.", int, 0)


def device() -> Field:
    """Choose the processor."""
    return Choice(
        "Compute on",
        "A graphics card is faster on large data.",
        [("As cellsieve chooses", "auto"), ("The CPU", "cpu"), ("The GPU", "gpu")],
    )
