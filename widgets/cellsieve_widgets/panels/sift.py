"""The panel that runs SiFT."""

from ..forms.fields import Choice, Field, Flag
from ..forms.form import Form
from ..forms.genes import Genes
from ..forms.kernels import KernelChoice
from . import shared_fields
from .base import MethodPanel
from .sift_runs import SiftRuns


class SiftPanel(MethodPanel):
    """A form that runs `cellsieve.sift` in the background, and says whether the filter worked.

    Every installed kernel is offered, with a form made from its fields.

    Parameters
    ----------
    data
        An AnnData, the path of a zarr store, or a `ViewState` shared with views.
    executor
        Where runs go: `None` for threads, or `cellsieve_scale.connect(...)`.
    """

    runs_class = SiftRuns
    title = "SiFT"
    purpose = "A strong signal, such as the cell cycle, hides weaker ones. SiFT takes it out."

    def _make_form(self) -> Form:
        catalog = self.catalog
        rare: dict[str, Field] = {
            "keep": Choice(
                "Protect",
                "Filter within each of its levels, so that they stay apart.",
                lambda: [("Nothing", None), *catalog.label_options()],
            ),
            "lazy": Flag(
                "Save no dense copy",
                "Compute the filtered values when they are read: for an atlas.",
            ),
            "source": shared_fields.cohort("Cells to filter", "The others get no values.", catalog),
            "target": shared_fields.cohort(
                "Reference cells", "Subtract only these, such as healthy controls.", catalog
            ),
            "mask_var": Genes(
                "Genes to filter", "Fewer genes take less memory.", catalog, nothing="All genes"
            ),
            "layer": shared_fields.layer(catalog),
            "normalize": shared_fields.normalize(),
            "obsm": shared_fields.embedding(
                "Embedding", "Filter coordinates in place of the genes.", catalog
            ),
            "pseudocount": Flag(
                "No negative values", "Shift the result up, for tools that need that."
            ),
            "precision": Choice(
                "Precision",
                "Large data is much faster with a close approximation.",
                [("Approximate on large data", "auto"), ("Always exact", "full")],
            ),
            "rng": shared_fields.seed(),
            "device": shared_fields.device(),
        }
        return Form({"kernel": KernelChoice(catalog)}, rare, "More options")
