"""Genes by symbol or id, `raw`, and features that are not genes."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import sparse

import cellsieve as cs
from cellsieve.cli.info import command as info
from cellsieve.compute import Block, Monitor
from cellsieve.matrix import Context, dense
from cellsieve.store import GeneIndex, MatrixRef, embedded_genes, gene_mask, open_cells
from tests.store.samples import make_adata, write_store

IDS = [f"ENSG{i:011d}" for i in range(5)]
SYMBOLS = ["CDK1", "TOP2A", "NA", "TOP2A", "MKI67"]


def genes_of(names, **columns):
    return open_cells(ad.AnnData(var=pd.DataFrame(columns, index=names))).genes()


def read(data, **options):
    values = MatrixRef.of(**options).open(open_cells(data), Context())
    return dense(values.read(Block(0, values.shape[0])))


def notices(function, *arguments, **options):
    said = []
    with Monitor(on_message=said.append):
        function(*arguments, **options)
    return said


@pytest.mark.parametrize("column", ["feature_name", "gene_symbols", "Gene", "SYMBOL", "gene.name"])
def test_symbols_beside_ids_are_found_and_shown(column):
    genes = genes_of(IDS, **{column: pd.Categorical(SYMBOLS)})
    assert list(genes.symbols) == ["CDK1", "TOP2A", IDS[2], f"TOP2A_{IDS[3]}", "MKI67"]
    assert genes.find(["mki67", IDS[0], f"{IDS[2]}.7", "TOP2A"]).tolist() == [4, 0, 2, 1, 3]
    assert [genes.find(symbol)[0] for symbol in genes.symbols] == [0, 1, 2, 3, 4]
    assert "cdk1" in genes
    assert "NA" not in genes


def test_ids_beside_symbols_are_found_with_or_without_a_version():
    genes = genes_of(list("ABCDE"), gene_ids=[f"{name}.3" for name in IDS], name=list("EDCBA"))
    assert list(genes.symbols) == list("ABCDE")
    assert genes.find([IDS[3], f"{IDS[1]}.9", "A"]).tolist() == [3, 1, 0]


def test_a_list_goes_on_without_a_few_genes_and_names_them():
    genes = GeneIndex(["A", "B", "C"])
    (notice,) = notices(genes.find, ["A", "X", "C", "Y"])
    assert "2 of the 4" in notice
    assert "'X', 'Y'" in notice
    assert genes.find(["C", "X", "A"]).tolist() == [2, 0]
    with pytest.raises(cs.InputError, match="lacks 2 genes"):
        genes.find(["A", "X", "Y"])


@pytest.fixture
def tutorial():
    """Counts in raw, and a few scaled genes in X."""
    adata = make_adata()
    adata.var["in_raw"] = np.arange(30) < 2
    adata.raw = adata.copy()
    adata = adata[:, [20, 5, 9]].copy()
    adata.X = dense(adata.X) - 1
    adata.var["chosen"] = [True, False, True]
    return adata


@pytest.mark.parametrize("place", ["memory", "zarr", "backed"])
def test_raw_is_a_layer_with_its_own_genes(tmp_path, tutorial, place):
    data = write_store(tutorial, tmp_path / "a.zarr") if place == "zarr" else tutorial
    if place == "backed":
        tutorial.write_h5ad(tmp_path / "a.h5ad")
        data = ad.read_h5ad(tmp_path / "a.h5ad", backed="r")
    cells = open_cells(data)
    assert cells.layers() == ["counts", "raw"]
    assert MatrixRef.of("raw").is_in(cells)
    np.testing.assert_array_equal(read(data, layer="raw"), read(make_adata()))
    for mask, expected in [("in_raw", [0, 1]), ("chosen", [9, 20]), (["gene29"], [29])]:
        assert np.flatnonzero(gene_mask(cells, mask, layer="raw")).tolist() == expected
    if place == "zarr":
        assert "raw: 30 genes" in CliRunner().invoke(info, [data]).output


def test_a_layer_named_raw_comes_first_and_no_raw_is_not_offered(tmp_path, tutorial):
    tutorial.layers["raw"] = tutorial.X * 2
    np.testing.assert_array_equal(read(tutorial, layer="raw"), tutorial.X * 2)
    assert len(open_cells(tutorial).genes("raw")) == 3
    with pytest.raises(cs.InputError, match="no layer 'raw'"):
        read(write_store(make_adata(), tmp_path / "a.zarr"), layer="raw")


def test_counts_elsewhere_are_pointed_to(tutorial):
    (notice,) = notices(read, tutorial)
    assert "X is scaled and has only 3 genes" in notice
    assert "raw holds counts of 30 genes: pass layer='raw'" in notice
    assert notices(read, tutorial, layer="raw") == notices(read, make_adata()) == []
    tutorial.raw = None
    assert "layer='counts'" in notices(read, tutorial)[0]


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize(
    ("column", "gene", "other", "stain"),
    [
        ("feature_types", "Gene Expression", "Antibody Capture", 500),
        ("feature_types", "Gene Expression", "Custom", 500),
        ("modality", "GEX", "ADT", -1.5),
    ],
)
def test_other_features_stay_out_of_totals_and_depths(form, column, gene, other, stain):
    counts = make_adata().X.toarray()
    var = pd.DataFrame({column: [other] * 2 + [gene] * 30}, index=list(map(str, range(32))))
    both = np.hstack([np.full((120, 2), stain), counts], dtype=np.float32)
    cells = open_cells(ad.AnnData(form(both), var=var))
    totals = counts.sum(axis=1)
    expected = np.log1p(1e4 * both.clip(0) / totals[:, None])
    np.testing.assert_allclose(read(cells), expected, atol=1e-5)
    _, depths = MatrixRef().open_with_depths(cells, Context())
    np.testing.assert_array_equal(depths.total, totals)
    np.testing.assert_array_equal(depths.n_genes, (counts > 0).sum(axis=1))
    for mask, kept in [(None, range(2, 32)), (["1", "5"], [5]), (["1"], [1])]:
        assert np.flatnonzero(embedded_genes(cells, mask)).tolist() == list(kept)


@pytest.mark.parametrize("kinds", [["protein_coding", "lncRNA"], ["Antibody Capture"] * 2])
def test_biotypes_and_a_panel_of_antibodies_alone_are_not_set_apart(kinds):
    assert genes_of(["a", "b"], feature_type=kinds).is_gene.all()
