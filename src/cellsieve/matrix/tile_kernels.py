"""The compiled loops of `tiles`, apart so that numba is imported only when they are needed."""

from typing import Any

import numpy as np

from ..compute import compiled
from . import vectors as v
from .tiles import ROW_BITS
from .tiles import TILE_LANES as LANES

_GENES, _WORDS = 3, 4
_SLICES_AHEAD, _FLOATS_A_LINE = 4, 16


def slice_tiles(indptr: Any, genes: Any, data: Any, size: int, n_genes: int) -> Any:
    """Turn CSR rows into tiles of `size` rows.

    Returns tiles × slices × (three genes, the step that the slice ends before), and the steps.
    A gene with fewer entries than its slice has steps is filled up with zeros.
    """
    slices, next_words, n_steps = _plan_slices(indptr, genes, size, n_genes)
    # NumPy asks for huge pages, and numba does not. The last step is only read ahead.
    words = np.zeros((n_steps + 1) * _WORDS, np.uint32)
    _fill_steps(indptr, genes, data, size, next_words, words)
    return slices, words


@compiled
def _plan_slices(indptr: Any, genes: Any, size: int, n_genes: int) -> Any:
    """Return the slices, each gene's first word in each tile, and the number of steps."""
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
    return slices, next_words, n_steps


@compiled
def _fill_steps(indptr: Any, genes: Any, data: Any, size: int, next_words: Any, words: Any) -> None:
    values = words.view(np.float32)
    for row in range(len(indptr) - 1):
        nexts, inside = next_words[row // size], np.uint32(row % size)
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            gene = np.uint32(genes[entry])
            word = nexts[gene]
            nexts[gene] = word + _WORDS
            values[word] = data[entry]
            words[np.uint32(word | _GENES)] |= inside << (word & _GENES) * ROW_BITS


@compiled
def _fullest_first(counts: Any) -> Any:
    """Return the genes by falling count. This counting sort is much quicker than `argsort`."""
    fewer = counts.max() - counts
    ranks, order = np.cumsum(np.bincount(fewer + 1)), np.empty_like(counts)
    for gene, key in enumerate(fewer):
        order[ranks[key]] = gene
        ranks[key] += 1
    return order


@compiled
def tiles_times(tiles: Any, size: int, narrow: Any, result: Any) -> None:
    """Add the product to `result`. It and `narrow` are strips × rows × lanes."""
    for strip in range(len(result)):
        for tile in range(len(tiles[0])):
            _add_to_rows(tiles, tile, result[strip, tile * size :], narrow[strip])


@compiled
def tiles_transposed_times(tiles: Any, size: int, narrow: Any, result: Any) -> None:
    """Add the product to `result`. It and `narrow` are strips × rows × lanes."""
    for strip in range(len(result)):
        for tile in range(len(tiles[0])):
            add_to_genes(tiles, tile, narrow[strip, tile * size :], result[strip])


@compiled
def add_to_genes(tiles: Any, tile: int, of_rows: Any, of_genes: Any) -> None:
    """Add each value times its row's strip to its gene's strip."""
    v.keep_apart()
    slices, words = tiles
    values, start = words.view(np.float32), _first_step(slices, tile)
    coming = words[start * _WORDS + _GENES]
    for number in range(slices.shape[1] - _SLICES_AHEAD):
        stop = np.int64(slices[tile, number, _GENES])
        if stop == start:
            break
        _prefetch(slices, tile, number, of_genes)
        first = second = third = v.zeros(of_genes, LANES)
        for step in range(start, stop):
            three = v.repeated(v.load(values, step * _WORDS, _WORDS), LANES)
            # Read a step early, so that the loads of strips need not wait for their addresses.
            rows, coming = coming, words[(step + 1) * _WORDS + _GENES]
            first += v.spread(three, 0) * v.load(of_rows, _strip(rows, 0), LANES)
            second += v.spread(three, 1) * v.load(of_rows, _strip(rows, 1), LANES)
            third += v.spread(three, 2) * v.load(of_rows, _strip(rows, 2), LANES)
        v.add(of_genes, slices[tile, number, 0] * LANES, first)
        v.add(of_genes, slices[tile, number, 1] * LANES, second)
        v.add(of_genes, slices[tile, number, 2] * LANES, third)
        start = stop


@compiled
def _add_to_rows(tiles: Any, tile: int, of_rows: Any, of_genes: Any) -> None:
    """Add each value times its gene's strip to its row's strip."""
    v.keep_apart()
    slices, words = tiles
    values, start = words.view(np.float32), _first_step(slices, tile)
    for number in range(slices.shape[1] - _SLICES_AHEAD):
        stop = np.int64(slices[tile, number, _GENES])
        if stop == start:
            break
        _prefetch(slices, tile, number, of_genes)
        first = v.load(of_genes, slices[tile, number, 0] * LANES, LANES)
        second = v.load(of_genes, slices[tile, number, 1] * LANES, LANES)
        third = v.load(of_genes, slices[tile, number, 2] * LANES, LANES)
        for word in range(start * _WORDS, stop * _WORDS, _WORDS):
            rows = words[np.uint64(word + _GENES)]
            v.add(of_rows, _strip(rows, 0), first * values[np.uint64(word)])
            v.add(of_rows, _strip(rows, 1), second * values[np.uint64(word + 1)])
            v.add(of_rows, _strip(rows, 2), third * values[np.uint64(word + 2)])
        start = stop


@compiled
def _first_step(slices: Any, tile: int) -> Any:
    return np.int64(slices[tile - 1, -_SLICES_AHEAD - 1, _GENES] if tile else 0)


@compiled(inline="always")
def _prefetch(slices: Any, tile: int, number: int, of_genes: Any) -> None:
    """Ask for the strips of a later slice, whose genes the processor cannot foresee."""
    for place in range(_GENES):
        first = slices[tile, number + _SLICES_AHEAD, place] * LANES
        for lane in range(0, LANES, _FLOATS_A_LINE):
            v.prefetch(of_genes, first + lane)


@compiled
def _strip(rows: int, place: int) -> int:
    """Return where the strip of one of a step's rows begins."""
    return (rows >> place * ROW_BITS) % (1 << ROW_BITS) * LANES
