"""The panel that runs SiFT."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import cellsieve as cs
from cellsieve.compute import describe_bytes, machine_memory
from cellsieve.errors import InputError

from ..forms.biology import Biology
from ..forms.fields import Field, Flag
from ..forms.form import Form
from ..forms.genes import Genes
from ..forms.kernels import KernelChoice
from ..wording import LABELS
from . import shared_fields
from .base import MethodPanel
from .sift_runs import SiftRuns
from .signal import KnownSignal

#: From this size of the dense result on, the form chooses a lazy one.
MAX_DENSE_BYTES = 2 * 10**9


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

    title = "SiFT"
    purpose = "A strong signal, such as the cell cycle, hides weaker ones. SiFT takes it out."

    def _make_form(self) -> Form:
        catalog = self.catalog
        self.biology = Biology(catalog)
        self._lazy = Flag(LABELS["lazy"], "Values are computed when read. Chosen for large data.")
        rare: dict[str, Field] = {
            "lazy": self._lazy,
            "source": shared_fields.cohort("source", "The others get no values.", catalog),
            "mask_var": Genes(
                LABELS["mask_var"],
                "Fewer genes take less memory.",
                self._known_genes,
                nothing="All genes",
            ),
            "layer": self._layer,
            "normalize": shared_fields.normalize(),
            "obsm": shared_fields.embedding(
                "obsm", "Filter coordinates in place of the genes.", catalog
            ),
            "pseudocount": Flag(
                LABELS["pseudocount"], "Shift the result up, for tools that need that."
            ),
            "precision": shared_fields.one_of(
                "precision", "Large data is much faster with a close approximation."
            ),
            "rng": shared_fields.seed(),
            "device": shared_fields.device(),
        }
        self._shaping = {name: rare[name] for name in ("layer", "obsm", "mask_var")}
        self._dense_bytes, self._is_large = 0, False
        for field in self._shaping.values():
            field.observe(self._weigh_result, "edits")
        catalog.observe(self._weigh_result, "revision")
        self._weigh_result()
        help = "Subtract only these, such as healthy controls."
        target = shared_fields.cohort("target", help, catalog)
        kernel = KernelChoice(catalog, self._known_genes)
        self.known = KnownSignal(self.state, catalog, kernel, target, self._layer)
        # Made last, so that the form hears of an edit after the result has been weighed.
        usual = {"target": target, "kernel": kernel, "keep": self.biology}
        form = Form(usual, rare, "More options", [self.known])
        self.known.observe(form.edited, "edits")
        return form

    def _make_runs(self) -> SiftRuns:
        return SiftRuns(self.state, self.catalog, self.form.write, self.biology.kept)

    def _arguments(self) -> dict[str, Any]:
        self.known.check()
        return super()._arguments()

    def _method(self, arguments: dict[str, Any]) -> Callable[..., object]:
        return cs.sift

    def _weigh_result(self, _change: object = None) -> None:
        """Choose lazy as the result becomes large, and not again, so that the user can undo it."""
        cells = self.state.cells
        with suppress(InputError):  # The line under Run says what is missing.
            layer, obsm, genes = (field.read() for field in self._shaping.values())
            if genes is None:
                width = cells.matrix(layer=layer, obsm=obsm).shape[1]
            else:
                width = (
                    self._known_genes().sets.get(genes, 0) if isinstance(genes, str) else len(genes)
                )
            self._dense_bytes = 4 * cells.n_obs * width
        # An AnnData holds its result in memory, beside the counts.
        room = MAX_DENSE_BYTES if cells.location else min(MAX_DENSE_BYTES, machine_memory() // 8)
        if self._is_large != (self._dense_bytes > room):
            self._is_large = not self._is_large
            self._lazy.write(self._is_large)

    def _about_saving(self) -> str:
        size = describe_bytes(self._dense_bytes)
        cost = (
            f"No dense copy is saved, which spares {size}"
            if self._lazy.read()
            else f"It takes {size}"
        )
        return f"{cost}. {super()._about_saving()}"
