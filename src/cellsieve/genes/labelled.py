"""Expression and the labels of a `hidden` run, which may be kept in another store."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any
from zlib import crc32

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..compute import Executor, notify
from ..errors import InputError
from ..labeling import stored_design
from ..labeling.filtered import doubt_about
from ..labeling.loading import Reading
from ..store import Cells, Data, Expression, Normalize, Scratch, load_expression, open_cells
from .moments import EffectScale


@dataclass(frozen=True)
class Labelled:
    """The cells with their expression, and `holder`: the same cells with the run under `key`."""

    cells: Cells
    holder: Cells
    key: str
    record: dict[str, Any]

    @classmethod
    def open(cls, data: Data, key: str, labels: Data | None) -> "Labelled":
        cells = open_cells(data)
        holder = cells if labels is None else open_cells(labels)
        if holder is cells and key not in cells.keys("uns") and not cells.results("hidden"):
            raise InputError(
                "The data holds no result of hidden. Run hidden first or, if it wrote to another "
                "store with out=, name that store with labels= (--labels)."
            )
        record = holder.result(key, "hidden")
        if not cells.has_x and not cells.keys("layers"):
            raise InputError(
                "The data has no X and no layer, so it has no genes to look at. If it is the store "
                "that hidden wrote with out=, pass the original data, and this store as labels= "
                "(--labels)."
            )
        if holder is not cells and not np.array_equal(cells.obs_names, holder.obs_names):
            raise InputError(
                f"The labels are for other cells than the data's ({holder.n_obs:,} and "
                f"{cells.n_obs:,} cells; the names or their order differ). Pass the data that "
                "hidden ran on."
            )
        return cls(cells, holder, key, record)

    @cached_property
    def design(self) -> pd.DataFrame:
        return stored_design(self.holder, self.key)

    @cached_property
    def affected(self) -> NDArray[np.bool_]:
        return np.asarray(self.holder.obs(f"{self.key}_label").isin(["affected"]))

    @property
    def has_samples(self) -> bool:
        return self.record["params"].get("sample_key") is not None

    def layer(self, asked: str | None) -> str | None:
        """Settle the matrix: the run's own unless another is named; None is `X`."""
        if asked is None:
            layer: str | None = self.record["params"].get("layer")
            return layer
        return None if asked == "X" and asked not in self.cells.keys("layers") else asked

    def unfiltered(self, layer: str | None, rows: NDArray[np.bool_]) -> Reading | None:
        """If a filter that knew the design made this matrix, give its input, and say why."""
        reading = Reading(layer, None, "auto", None)
        if (doubt := doubt_about(self.cells, reading, self.design, rows, self.has_samples)) is None:
            return None
        problem = f"{doubt.reason}, so it can by itself make genes differ between the arms"
        if doubt.unfiltered is None:
            raise InputError(
                f"{problem}, and the data lacks the unfiltered values. Pass the data that was "
                "filtered, and the store with the labels as labels= (--labels)."
            )
        notify(f"{problem}. The unfiltered values are tested too, and the larger p counts.")
        return doubt.unfiltered

    def expression(
        self,
        layer: str | None,
        normalize: Normalize,
        rows: NDArray[np.bool_],
        executor: Executor,
        scratch: Scratch,
    ) -> tuple[Expression, EffectScale]:
        """Load the `rows` of a settled matrix. The run's own is normalised as in the run."""
        params = self.record["params"]
        if normalize == "auto" and layer == params.get("layer") and not params.get("use_rep"):
            normalize = "auto" if params["normalize"] == "auto" else bool(params["normalize"])
        expression = load_expression(
            self.cells,
            executor,
            scratch,
            layer=layer,
            normalize=normalize,
            rows=rows,
            leave_out="mask_obs= of hidden",
        )
        return expression, EffectScale.of(self.cells, expression, layer)


def labels_checksum(cells: Cells, key: str) -> int:
    """Sum up a run's scores and labels, to tell later whether they have changed."""
    scores = np.nan_to_num(cells.obs(f"{key}_score").to_numpy(dtype=np.float32), nan=-1)
    affected = np.asarray(cells.obs(f"{key}_label").isin(["affected"]))
    return crc32(affected.tobytes(), crc32(scores.tobytes()))
