"""One analysed data set, shared by the tests of the figures and of the views."""

from functools import cache

import cellsieve as cs

#: Active in HTML, in Bokeh's TeX and tooltips, in matplotlib's mathtext and in a spreadsheet.
AWKWARD = '=<img src=x onerror="alert(1)"> $$\\bad{$$ @x'


def analyzed():
    """Return a fresh copy, with a HiDDEN run, its markers, and a SiFT run on `phase`."""
    return _analyzed().copy()


@cache
def _analyzed():
    adata = cs.datasets.example(n_cells=900, n_genes=200, strength=2)
    adata.obs["donor"] = adata.obs["donor"].cat.rename_categories({"donor_07": AWKWARD})
    adata.obs[AWKWARD] = adata.obs["donor"]
    adata.var_names = [AWKWARD if name == "DIS1" else name for name in adata.var_names]
    with cs.Monitor(lambda _: None):
        cs.hidden(adata, "condition", control="healthy", sample_key="donor", groupby="cell_type")
        cs.markers(adata)
        cs.sift(adata, cs.kernels.Mapping("phase"))
    return adata
