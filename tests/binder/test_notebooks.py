"""The Binder notebooks run, and the story that each tells is true."""

from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

NOTEBOOKS = sorted((Path(__file__).parents[2] / "binder").glob("*.ipynb"))
CLAIMS = {
    "1_hidden": """
found = summary.set_index("group")["n_affected"] > 0
assert found.to_dict() == {"myeloid": True, "lymphoid": False}
called, planted = adata.obs["hidden_label"] == "affected", adata.obs["truly_affected"]
assert (called & planted).sum() > 0.8 * max(called.sum(), planted.sum())
assert set(summary["adjusted_for"]) == {"phase"}
assert adata.obs["hidden_probability"][planted].mean() > 0.8
assert adata.obs["hidden_probability"][~planted].mean() < 0.05
assert len(adata.uns["hidden"]["states"]) == 1
assert markers["planted"].head(8).all()
assert "A planted response" in open("report.html", encoding="utf-8").read()
assert sum(n_cells > 0 for n_cells in false_calls.values()) <= 2
""",
    "2_sift": """
assert evaluation.is_good
assert ranking["is_good"].iloc[0]
assert "sift" not in adata.layers
affected = adata.obs["truly_affected"]
def best_overlap(clusters):
    members = (adata.obs[clusters] == name for name in adata.obs[clusters].unique())
    return max((cells & affected).sum() / (cells | affected).sum() for cells in members)
assert best_overlap("before") < 0.5
assert best_overlap("after") > 0.8
""",
    "3_cluster": """
cluster.close()
assert summary.query("n_affected > 0")["group"].tolist() == ["monocyte"]
assert not summary["verdict"].str.contains("not new").any()
assert not (store / "layers" / "sift").exists()
assert (cells["hidden_label"] == "affected").sum() == summary["n_affected"].sum()
""",
}


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
@pytest.mark.slow
def test_notebook(path, tmp_path, monkeypatch):
    for name in ("TMPDIR", "IPYTHONDIR", "JUPYTER_DATA_DIR"):
        monkeypatch.setenv(name, str(tmp_path))
    notebook = nbformat.read(path, as_version=4)
    assert not any(cell.get("outputs") for cell in notebook.cells), "commit it without outputs"
    notebook.cells.append(nbformat.v4.new_code_cell(CLAIMS[path.stem]))
    resources = {"metadata": {"path": tmp_path}}
    patience = dict.fromkeys(["timeout", "startup_timeout", "iopub_timeout"], 900)
    NotebookClient(notebook, **patience, resources=resources).execute()

    nbformat.write(notebook, saved := tmp_path / path.name)
    assert saved.stat().st_size < 1_000_000
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert [output.text for output in outputs if "Warning" in output.get("text", "")] == []
    assert "application/vnd.jupyter.widget-view+json" in notebook.cells[-2].outputs[0].data
