import anndata as ad
import numpy as np
import pytest
import zarr

from cellsieve.compute import Location
from cellsieve.store.nodes import stage_element


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_large_and_small_chunks_are_all_staged(tmp_path, zarr_format):
    table = np.random.default_rng(0).random((20_001, 30), np.float32)
    stage_element(Location.of(tmp_path / "node"), {"table": table, "name": "a"}, zarr_format)
    found = ad.io.read_elem(zarr.open(tmp_path / "node", mode="r"))
    np.testing.assert_array_equal(found["table"], table)
    assert found["name"] == "a"
