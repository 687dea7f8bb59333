from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=20,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")

SHARED = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def shared():
    """The folder of real reference data beside the checkout."""
    if not SHARED.is_dir():
        pytest.skip("the reference data is not in ../shared/data")
    return SHARED


@pytest.fixture(scope="session")
def cluster():
    """A real Dask cluster of two worker processes."""
    from cellsieve_scale import connect

    with connect(n_workers=2, memory_limit="2GB") as executor:
        yield executor
