"""Fields that both methods have."""

from ..catalog import Catalog
from ..forms.fields import Choice, Entry, Field, Options
from ..wording import LABELS, options_of


def one_of(argument: str, help: str) -> Choice:
    """Choose among an argument's fixed values."""
    return Choice(LABELS[argument], help, options_of(argument))


def layer(catalog: Catalog) -> Choice:
    """Choose the expression values."""

    def options() -> Options:
        main: Options = [("The main matrix (X)", None)]
        layers = [(key, key) for key in catalog.cells.layers()]
        return [*main, *layers] if catalog.cells.has_x else [*layers, *main]

    help = "The matrix to read: X, raw, a layer of counts, or a filtered one."
    return Choice(LABELS["layer"], help, options)


def embedding(argument: str, help: str, catalog: Catalog) -> Field:
    """Choose an ``obsm`` entry to work on in place of the genes."""
    return Choice(
        LABELS[argument],
        help,
        lambda: [("None: use the genes", None), *((k, k) for k in catalog.cells.embeddings())],
    )


def cohort(argument: str, help: str, catalog: Catalog) -> Choice:
    """Choose a set of cells."""
    return Choice(LABELS[argument], help, lambda: [("All cells", None), *catalog.cohort_options()])


def normalize() -> Field:
    """Choose whether counts are normalised."""
    return one_of("normalize", "Scale each cell to 10,000 counts and take logs, for this run only.")


def seed() -> Field:
    """Choose the random seed."""
    return Entry(LABELS["rng"], "The same seed gives the same result.", int, 0)


def device() -> Field:
    """Choose the processor."""
    return one_of("device", "A graphics card is faster on large data.")
