import pytest

from tests.store.samples import make_adata, write_store


@pytest.fixture(params=["memory", "zarr"])
def data(request, tmp_path):
    adata = make_adata()
    return adata if request.param == "memory" else write_store(adata, tmp_path / "a.zarr")
