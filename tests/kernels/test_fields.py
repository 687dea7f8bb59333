import numpy as np
import pandas as pd
import pytest

import cellsieve as cs
from cellsieve.kernels import (
    Distance,
    Knn,
    Mapping,
    Precomputed,
    available,
    describe,
    options,
    rebuild,
)


def test_the_built_in_kernels_are_found_through_their_entry_points():
    assert list(available().items())[:4] == [
        ("mapping", Mapping),
        ("knn", Knn),
        ("distance", Distance),
        ("precomputed", Precomputed),
    ]


def test_fields_are_described():
    assert [(option.name, option.kind, option.default) for option in options(Distance)] == [
        ("on", "columns", None),
        ("genes", "genes", None),
        ("metric", "choice", "euclidean"),
        ("length_scale", "float", None),
        ("ignore_self", "bool", False),
        ("within", "kernel", None),
    ]
    assert [option.required for option in options(Mapping)] == [True, False]
    assert all(option.help for kernel in available().values() for option in options(kernel))


@pytest.mark.parametrize("holder", [list, set, np.array, pd.Index, pd.Series, iter])
def test_names_are_frozen(holder):
    assert {Knn(genes=holder(["a", "b", "a"]))} == {Knn(genes=("a", "b"))}


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Knn(), "neither"),
        (lambda: Distance("time", genes=["a"]), "both"),
        (lambda: Knn(genes=[]), "genes is empty"),
        (lambda: Knn(np.zeros((5, 2))), "give their name"),
        (lambda: Knn("at", k=2.5), "whole number"),
        (lambda: Mapping("time", bins=0), "at least 1"),
        (lambda: Distance("at", length_scale=0), "above zero"),
        (lambda: Distance("at", length_scale=np.nan), "above zero"),
        (lambda: Distance("at", metric="cosine"), "'euclidean', 'manhattan'"),
        (lambda: Distance("at", within="X_pca"), "must be a Knn"),
        (lambda: Precomputed([1, 2]), "matrix of numbers"),
        (lambda: rebuild(describe(Precomputed(np.eye(2)))), "not kept"),
    ],
)
def test_bad_fields_are_refused_at_once(make, message):
    with pytest.raises(cs.InputError, match=message):
        make()
