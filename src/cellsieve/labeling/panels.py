"""Find the genes that a merge of panels has filled with zeros in some samples.

Such genes come as a set that no cell of the same samples has. Genes that a response switches on
differ in two ways: others are then nearly absent too, or they all lie in the same few cells.
"""

from collections.abc import Sequence
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ..errors import count, listing
from ..matrix import Context, Source, detections, stack_rows
from ..results import Caution
from ..stats import Codes, Mask, dense_codes, evenly, group_means

_MIN_CELLS, _MAX_SAMPLES, _N_READ = 20, 500, 2000
# Donors lack a few genes by nature, and an arm lacks the one gene that was knocked out or put in.
_MIN_GENES, _MIN_GENES_OF_ARM = 5, 2
# A gene is missed from this many expected cells on, or from the fewer where its set is known.
_EXPECTED, _EXPECTED_IN_SET = 20, 3
_NEARLY_ABSENT = 0.1
# Genes that reach under this share of the cells that they would by chance mark a state.
_TOGETHER = 0.7


def unmeasured_genes(
    values: Source, n_genes: NDArray[Any], sample: Codes, group: Codes, is_case: Mask, ctx: Context
) -> Mask:
    """Mark the columns that some samples lack. The arrays have one value a cell."""
    found, sample, group = np.zeros(values.shape[1], bool), dense_codes(sample), dense_codes(group)
    arm = np.bincount(sample, is_case) > 0
    sizes = np.bincount(sample)
    largest = np.argsort(-sizes, kind="stable")[:_MAX_SAMPLES]
    largest = largest[sizes[largest] >= _MIN_CELLS]
    if len(largest) < 2:
        return found
    place = np.full(len(sizes), -1)
    place[largest] = np.arange(len(largest))
    sample = place[sample]
    group = np.where(sample < 0, -1, group)
    seen, of_groups = detections(values, [sample, group], ctx)
    # What a sample should show depends on its cell types, and on how deep they are.
    exposure = np.zeros((len(seen), len(of_groups)))
    np.add.at(exposure, (sample[sample >= 0], group[sample >= 0]), n_genes[sample >= 0])
    absent = seen == 0
    missed = (exposure.T @ absent * of_groups / (exposure.T @ ~absent).clip(1)).sum(axis=0)
    patterns, n_alike = np.unique(absent[:, missed >= _EXPECTED].T, axis=0, return_counts=True)
    is_of_arm = patterns[:, arm[largest]].all(axis=1) | patterns[:, ~arm[largest]].all(axis=1)
    some = evenly(np.flatnonzero(sample >= 0), _N_READ)
    has = cache(partial(_detected, values, some))
    for lacking in patterns[n_alike >= np.where(is_of_arm, _MIN_GENES_OF_ARM, _MIN_GENES)]:
        # Of the groups' cells, those in the lacking samples add next to nothing to these genes.
        odds = exposure[lacking].sum(axis=0) / exposure[~lacking].sum(axis=0).clip(1)
        expected, observed = odds * exposure[~lacking].any(axis=0) @ of_groups, seen[lacking].sum(0)
        is_clear = expected >= _EXPECTED
        gone = is_clear & (observed == 0)
        nearly = is_clear & ~gone & (observed <= _NEARLY_ABSENT * expected)
        others = ~lacking[sample[some]]
        if 2 * nearly.sum() < gone.sum() and not _mark_a_state(
            has()[others][:, np.flatnonzero(gone)], group[some][others]
        ):
            found |= (observed == 0) & (expected >= _EXPECTED_IN_SET)
    return found


def left_out_genes(names: Sequence[str]) -> Caution:
    """Name the first of the unmeasured genes, and count them all."""
    return Caution("unmeasured", listing(names, 6), count(len(names), "gene"))


def _detected(values: Source, rows: NDArray[np.intp]) -> sparse.csr_array:
    parts = np.array_split(rows, -(-len(rows) // 200))
    read = [sparse.csr_array(values.take(part) != 0) for part in parts]
    return sparse.csr_array(stack_rows(read), dtype=np.float32)


def _mark_a_state(has: sparse.csr_array, group: Codes) -> bool:
    if not len(group):
        return False
    group = dense_codes(group)
    by_chance = 1 - np.prod(1 - group_means(has, group), axis=1)
    return bool(np.count_nonzero(has.sum(axis=1)) < _TOGETHER * by_chance[group].sum())
