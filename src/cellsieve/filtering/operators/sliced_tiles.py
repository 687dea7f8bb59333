"""Tiles of sparse values in sliced ELLPACK form, and their product with a strip of weights.

The product waits on loads, not on arithmetic, so the form is the one that needs the fewest. A
slice is three genes with about as many entries, whose sums all stay in registers. Each of its
steps is four words: a value for each gene, and their three targets packed into one.
"""

from typing import Any

import numpy as np
from numba import njit

from ...matrix import vectors as v

#: The sources in a strip. Three genes' sums take twelve of the sixteen usual registers.
LANES = 32
_GENES, _WORDS, _TARGET_BITS = 3, 4, 10
MAX_TARGETS = 1 << _TARGET_BITS
_SLICES_AHEAD, _FLOATS_A_LINE = 4, 16


@njit(cache=True, nogil=True)
def slice_tiles(indptr: Any, genes: Any, data: Any, size: int, n_genes: int) -> Any:
    """Turn CSR rows into tiles of `size` rows.

    Returns tiles × slices × (three genes, the step that the slice ends before), and the steps.
    A gene with fewer entries than its slice has steps is filled up with zeros.
    """
    n_tiles, n_slices = -(-(len(indptr) - 1) // size), -(-n_genes // _GENES)
    slices = np.zeros((n_tiles, n_slices + _SLICES_AHEAD, _WORDS), np.uint32)
    next_words = np.empty((n_tiles, n_genes), np.uint32)
    n_steps = 0
    for tile in range(n_tiles):
        bounds = indptr[tile * size : (tile + 1) * size + 1]
        counts = np.zeros(n_genes, np.int32)
        for gene in genes[bounds[0] : bounds[-1]]:
            counts[np.uint32(gene)] += 1
        for rank, gene in enumerate(_fullest_first(counts)):
            number, place = divmod(rank, _GENES)
            if place == 0:
                first, n_steps = n_steps, n_steps + counts[gene]
                slices[tile, number, _GENES] = n_steps
            slices[tile, number, place] = gene
            next_words[tile, gene] = first * _WORDS + place
    words = np.zeros((n_steps + 1) * _WORDS, np.uint32)
    values = words.view(np.float32)
    for row in range(len(indptr) - 1):
        nexts, target = next_words[row // size], np.uint32(row % size)
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            gene = np.uint32(genes[entry])
            word = nexts[gene]
            nexts[gene] = word + _WORDS
            values[word] = data[entry]
            words[np.uint32(word | _GENES)] |= target << (word & _GENES) * _TARGET_BITS
    return slices, words


@njit(cache=True, nogil=True)
def _fullest_first(counts: Any) -> Any:
    """Return the genes by falling count. This counting sort is much quicker than `argsort`."""
    fewer = counts.max() - counts
    ranks, order = np.cumsum(np.bincount(fewer + 1)), np.empty_like(counts)
    for gene, key in enumerate(fewer):
        order[ranks[key]] = gene
        ranks[key] += 1
    return order


@njit(cache=True, nogil=True)
def add_tile(tiles: Any, tile: int, weights: Any, sums: Any) -> None:
    """Add a tile's values, times its `weights` (targets × lanes), to `sums` (genes × lanes)."""
    v.keep_apart()
    slices, words = tiles
    n_slices, values = slices.shape[1] - _SLICES_AHEAD, words.view(np.float32)
    start = slices[tile - 1, n_slices - 1, _GENES] if tile else np.uint32(0)
    coming = words[start * _WORDS + _GENES]
    for number in range(n_slices):
        stop = slices[tile, number, _GENES]
        if stop == start:
            break
        # Genes come in no order that the processor could foresee.
        for place in range(_GENES):
            for lane in range(0, LANES, _FLOATS_A_LINE):
                v.prefetch(sums, slices[tile, number + _SLICES_AHEAD, place] * LANES + lane)
        first = second = third = v.zeros(sums, LANES)
        for step in range(np.int64(start), np.int64(stop)):
            three = v.repeated(v.load(values, step * _WORDS, _WORDS), LANES)
            # Read a step early, so that the loads of weights need not wait for their addresses.
            targets, coming = coming, words[(step + 1) * _WORDS + _GENES]
            first += v.spread(three, 0) * v.load(weights, _row(targets, 0), LANES)
            second += v.spread(three, 1) * v.load(weights, _row(targets, 1), LANES)
            third += v.spread(three, 2) * v.load(weights, _row(targets, 2), LANES)
        v.add(sums, slices[tile, number, 0] * LANES, first)
        v.add(sums, slices[tile, number, 1] * LANES, second)
        v.add(sums, slices[tile, number, 2] * LANES, third)
        start = stop


@njit(cache=True, nogil=True)
def _row(targets: int, place: int) -> int:
    """Return where the weights of one of a step's targets begin."""
    return (targets >> place * _TARGET_BITS & MAX_TARGETS - 1) * LANES
