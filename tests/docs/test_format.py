import re
from pathlib import Path

import pandas as pd

import cellsieve as cs

ROOT = Path(__file__).parents[2]


def test_the_format_page_names_every_field_that_is_written():
    adata = cs.datasets.example(n_cells=900, n_genes=200)
    cs.hidden(adata, "condition", control="healthy", sample_key="donor", groupby="cell_type")
    cs.markers(adata)
    healthy = adata.obs["condition"] == "healthy"
    kernel = cs.kernels.Distance("pseudotime", within=cs.kernels.Knn("X_pca"))
    cs.sift(adata, kernel, target=healthy, mask_var="cycle_gene", pseudocount=True)

    written = set()
    for key in ("hidden", "hidden_markers", "sift"):
        for name, value in adata.uns[key].items():
            written |= {name, *(value.columns if isinstance(value, pd.DataFrame) else ())}
        for field in adata.uns[key]["fields"]:
            slot, name = field.split("/")
            written.add(f"{slot}[{name.replace(key, 'KEY')}]")
    documented = re.findall(r"`([^`]+)`", (ROOT / "docs/format.md").read_text(encoding="utf-8"))
    assert written <= set(documented)


def test_the_api_page_has_every_lazily_exported_function():
    page = (ROOT / "docs/api.md").read_text(encoding="utf-8")
    listed = set(re.findall(r"^::: .*\.(\w+)$", page, re.MULTILINE))
    modules = (cs, cs.genes, cs.metrics, cs.plot, cs.datasets)
    names = {name for module in modules for name in module.__all__ if name.islower()}
    assert names - listed <= {
        "datasets",
        "errors",
        "files",
        "genes",
        "kernels",
        "labeling",
        "metrics",
        "plot",
    }
