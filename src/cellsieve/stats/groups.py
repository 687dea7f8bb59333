"""Sums, codes and ranks by group."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

Floats = NDArray[np.float64]
Codes = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]

_ROWS_AT_ONCE = 8192


def spans(n_rows: int, size: int = _ROWS_AT_ONCE) -> Iterator[slice]:
    """Cut rows into pieces whose float64 copies are small."""
    return (slice(start, start + size) for start in range(0, n_rows, size))


def evenly(rows: NDArray[Any], most: int) -> NDArray[Any]:
    """Give at most so many of the rows, evenly spaced."""
    return rows[:: max(-(-len(rows) // most), 1)]


def dense_codes(values: NDArray[Any]) -> Codes:
    """Number the distinct values 0, 1, 2, ... in sorted order."""
    lowest, highest = 0, np.inf
    if values.dtype.kind == "i" and values.ndim == 1 and len(values):
        lowest, highest = int(values.min()), int(values.max())
    if highest - lowest > 4 * len(values):
        return np.unique(values, return_inverse=True)[1].astype(np.int32)
    # Codes need no sort, which for an atlas takes five arrays as long.
    places, occurs = (
        np.subtract(values, lowest, dtype=np.intp),
        np.zeros(int(highest - lowest) + 1, bool),
    )
    occurs[places] = True
    return np.asarray((np.cumsum(occurs, dtype=np.int32) - 1)[places])


def narrowed(codes: Codes) -> Codes:
    """Give integers in the smallest signed type, for keeping: arithmetic would overflow in it."""
    return codes.astype(np.min_scalar_type(-1 - int(np.abs(codes).max(initial=0))))


def group_sums(x: Any, group: Codes, n_groups: int, weights: Any = None) -> Floats:
    """Sum the dense or sparse rows of each group in float64: groups × columns."""
    weights = np.ones(len(group)) if weights is None else np.asarray(weights, dtype=np.float64)
    if not sparse.issparse(x):
        # Making a sparse matrix takes longer than either of these.
        if x.shape[1:] == (1,):
            return np.asarray(np.bincount(group, weights * x[:, 0], n_groups)[:, None], np.float64)
        if n_groups == 1 and x.dtype == np.float64:
            return np.asarray(weights[None] @ x)
        sums = np.zeros((n_groups, *x.shape[1:]))
        for span in spans(len(group), max(_ROWS_AT_ONCE, 4 * n_groups)):
            parts = weights[span], group[span], np.arange(len(group[span]) + 1)
            sums += sparse.csc_array(parts, shape=(n_groups, len(parts[0]))) @ x[span]
        return sums
    # With rows renumbered by their group, making the matrix dense adds up the duplicates.
    if x.format == "csr":
        sizes = np.diff(x.indptr)
        places = np.repeat(group.astype(x.indices.dtype), sizes), x.indices
        entries = np.repeat(weights, sizes) * x.data, places
        return np.asarray(sparse.coo_array(entries, shape=(n_groups, x.shape[1])).toarray())
    x = x.tocsc()
    summed = x.data * weights[x.indices], group[x.indices], x.indptr
    return np.asarray(sparse.csc_array(summed, shape=(n_groups, x.shape[1])).toarray())


def group_means(x: Any, group: Codes) -> Floats:
    """Average the rows of each of the groups 0, 1, 2, ...: groups × columns."""
    sizes = np.bincount(group)
    if not x.shape[1]:
        return np.zeros((len(sizes), 0))
    return group_sums(x, group, len(sizes)) / np.maximum(sizes, 1)[:, None]


def one_hot(labels: NDArray[Any], values: NDArray[Any] | None = None) -> sparse.csr_array:
    """Return rows × distinct labels, with a one for each row's own, or else the row's value."""
    own = dense_codes(labels)
    values = np.ones(len(own)) if values is None else values
    return sparse.csr_array((values, own, np.arange(len(own) + 1, dtype=own.dtype)))


def combine_codes(*columns: Codes | NDArray[np.bool_]) -> Codes:
    """Number the combinations of codes (−1 or more) that occur, from 0."""
    combined: Codes = np.zeros(len(columns[0]), dtype=np.int32)
    for column in columns:
        width = int(column.max(initial=0)) + 2
        most = width * (int(combined.max(initial=0)) + 1)
        combined = combined.astype(sparse.get_index_dtype(maxval=most), copy=False)
        combined *= width
        combined += column
        combined = dense_codes(combined)
    return combined


def rows_by_code(codes: Codes) -> dict[int, NDArray[Any]]:
    """Give the rising rows of each code that occurs, in the codes' order. −1 is no code."""
    ends = np.cumsum(np.bincount(codes + np.intp(1)))
    order = np.argsort(narrowed(codes), kind="stable").astype(
        sparse.get_index_dtype(maxval=len(codes))
    )
    return {
        at: order[start:stop] for at, (start, stop) in enumerate(pairwise(ends)) if stop > start
    }


def hashed(names: pd.Index) -> NDArray[np.uint32]:
    """Give each name a number that stands in for a random draw, the same in any order."""
    parts = (pd.util.hash_array(names[span].to_numpy()) for span in spans(len(names)))
    return np.concatenate([np.empty(0, np.uint32), *(part.astype(np.uint32) for part in parts)])


def ranks_within(group: Codes, keys: NDArray[Any]) -> Codes:
    """Number the rows of each group 0, 1, 2, ... in the order of their keys."""
    order = np.lexsort((keys, group))
    sizes = np.bincount(group)
    ranks = np.empty(len(group), dtype=np.intp)
    ranks[order] = np.arange(len(group)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    return ranks


def first_of_each(group: Codes, keys: NDArray[Any], most: int) -> NDArray[np.intp]:
    """Give the rising rows that have the `most` lowest keys of their group."""
    first = (
        own[np.argsort(keys[own], kind="stable")[:most]] for own in rows_by_code(group).values()
    )
    return np.sort(np.concatenate(list(first)))


def weighted_quantiles(values: Floats, weights: Floats, shares: Floats) -> Floats:
    """Give the values under which these shares of the weight lie."""
    order = np.argsort(values)
    below = np.cumsum(weights[order]) - weights[order] / 2
    return np.asarray(np.interp(shares * weights.sum(), below, values[order]))


def explained_share(columns: Any, labels: NDArray[Any], *, pooled: bool = False) -> Any:
    """Give the share of each column's variance that lies between the labels, or of all of it."""
    columns, group = columns.astype(np.float64, copy=False), dense_codes(labels)
    members = one_hot(group)
    offset = columns.sum(axis=0) ** 2 / len(labels)
    between = (1 / np.bincount(group)) @ (members.T @ columns) ** 2 - offset
    total = (columns**2).sum(axis=0) - offset
    if pooled:
        offset, between, total = offset.sum(), between.sum(), total.sum()
    return between / np.where(total > 1e-9 * offset, total, np.inf)


def lengths(x: NDArray[Any]) -> NDArray[Any]:
    """Give each column's length, which is never quite 0. `np.linalg.norm` would copy them."""
    return np.asarray(np.sqrt(np.einsum("ik,ik->k", x, x)) + 1e-15)


def correlations(x: NDArray[Any]) -> NDArray[Any]:
    """Give columns × columns, with 0 for a constant one."""
    centered = x - x.mean(axis=0)
    products = centered.T @ centered
    roots = np.sqrt(np.diag(products)) + 1e-15
    return np.asarray(products / roots / roots[:, None])
