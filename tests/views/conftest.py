import ipywidgets
import pytest

from cellsieve_widgets.views import ViewState
from tests.plot.examples import analyzed


@pytest.fixture
def adata():
    return analyzed()


@pytest.fixture
def state(adata):
    return ViewState(adata)


@pytest.fixture(autouse=True)
def _closed_widgets():
    yield
    ipywidgets.Widget.close_all()
