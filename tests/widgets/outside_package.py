"""Kernels of another lab. `tests.widgets.installing` installs this file as `lab_kernels`."""

import time
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pandas as pd

from cellsieve.kernels import States


@dataclass(frozen=True)
class Quantiles:
    """Subtract the mean of the cells in the same quantile of a column."""

    on: str
    n_parts: int = field(default=4, metadata={"help": "How many quantiles there are."})
    cut: Literal["rank", "value"] = "rank"

    def weights(self, inputs):
        cut = pd.qcut if self.cut == "rank" else pd.cut
        return States(np.eye(self.n_parts)[cut(inputs.obs(self.on), self.n_parts, labels=False)])


@dataclass(frozen=True)
class Slow:
    """Take ten minutes, so that there is something to cancel."""

    def weights(self, inputs):
        list(inputs.context.executor.map(time.sleep, [0.05] * 12_000, label="Taking its time"))
        return States(np.ones((inputs.n_cells, 1)))
