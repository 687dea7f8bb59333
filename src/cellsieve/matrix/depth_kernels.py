"""The compiled loops of `depth`, apart so that numba is imported only when they are needed."""

import math
from typing import Any

import numpy as np

from ..compute import compiled

_LOG_BASES = (1.0, math.log(2), math.log(10))
_MAX_SMALLEST_COUNT = 8
# Past this count, a binomial draw is a normal one.
_MAX_EXACT = 64
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


@compiled
def recover_counts(data: Any, indptr: Any, total: Any, unit: Any, log_base: Any) -> None:
    """Find, for each CSR row of logs, the unit of which its values are whole multiples."""
    for row in range(len(total)):
        values = data[indptr[row] : indptr[row + 1]]
        smallest = np.inf
        for value in values:
            if 0 < value < smallest:
                smallest = value
        for trial in range(_MAX_SMALLEST_COUNT * len(_LOG_BASES) if smallest < np.inf else 0):
            base = _LOG_BASES[trial % len(_LOG_BASES)]
            step = math.expm1(smallest * base) / (1 + trial // len(_LOG_BASES))
            counts = 0.0
            for value in values:
                count = math.expm1(value * base) / step
                if not abs(count - np.rint(count)) <= 0.01 + 1e-3 * count:
                    break
                counts += np.rint(count)
            else:
                total[row], unit[row], log_base[row] = counts, step, base
                break


@compiled
def _uniform(state: Any) -> float:
    """SplitMix64's output function."""
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float((state ^ (state >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53


@compiled(error_model="numpy")
def thin_entries(
    entries: Any, rows: Any, cells: Any, genes: Any, units: Any, keep: Any, one: float
) -> None:
    """Thin these CSR rows of `one` + count·unit binomially, in place, to the second unit."""
    data, indices, indptr = entries
    for row in rows:
        share, scale, after = keep[row], 1 / units[0, row], units[1, row]
        start = np.uint64(_uniform(np.uint64(cells[row])) * 2.0**53)
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            exact = (data[entry] - one) * scale
            # Corrected counts are fractions, whose last part is one more, weaker trial.
            count = int(exact + 0.02)
            part = exact - count if exact - count > 0.02 else 0.0
            kept = count + part
            if share < 1:
                gene = np.uint64(genes[np.uint32(indices[entry])])
                kept = _binomial(count, part, share, (start + (gene << np.uint64(8))) * _GOLDEN)
            data[entry] = one + kept * after


@compiled(inline="always")
def _binomial(count: int, part: float, share: float, state: Any) -> float:
    kept = 1.0 if part > 0 and _uniform(state) < share * part else 0.0
    if count > _MAX_EXACT:
        radius = math.sqrt(-2 * math.log(1 - _uniform(state + _GOLDEN)))
        normal = radius * math.cos(2 * math.pi * _uniform(state + _GOLDEN + _GOLDEN))
        return kept + max(round(count * share + normal * (count * share * (1 - share)) ** 0.5), 0)
    for _ in range(count):
        state += _GOLDEN
        kept += _uniform(state) < share
    return kept


@compiled
def draw_detected(data: Any, means: Any, cells: Any, genes: Any) -> None:
    """Replace each entry that is not 0 by a zero-truncated Poisson draw, in place."""
    for entry in range(len(data)):
        if data[entry] == 0 or not means[entry] > 0:
            continue
        # Not the stream of `thin_entries`, which meets these counts next.
        start = np.uint64(_uniform(np.uint64(cells[entry]) + _GOLDEN) * 2.0**53)
        left = _uniform((start + (np.uint64(genes[entry]) << np.uint64(8))) * _GOLDEN)
        count, chance = 1, means[entry] / math.expm1(means[entry])
        while left > chance and count < _MAX_EXACT:
            left -= chance
            count += 1
            chance *= means[entry] / count
        data[entry] = count
