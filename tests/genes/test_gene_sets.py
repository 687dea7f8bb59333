"""Overlaps, enrichment, GMT files and signature activity."""

import gzip
from math import comb

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import cellsieve as cs
from tests.genes.studies import PLANTED, logged

GENES = [f"g{i}" for i in range(300)]
GMT = "first set\thttp://x, y\tA\tB\tC\nsecond\t\tC\tD\n"
SETS = {"first set": ["A", "B", "C"], "second": ["C", "D"]}


@pytest.mark.parametrize("background", [20, GENES[:20]])
def test_overlap_takes_the_upper_tail(background):
    result = cs.genes.overlap([*GENES[:6], "g0"], ["G3 ", *GENES[4:10]], background=background)
    tail = sum(comb(6, k) * comb(14, 7 - k) for k in range(3, 7)) / comb(20, 7)
    assert result.genes == ["g3", "g4", "g5"]
    assert (result.p_value, result.expected) == pytest.approx((tail, 6 * 7 / 20))


def test_overlap_leaves_out_genes_beyond_the_background():
    result = cs.genes.overlap(["g0", "x"], ["g1", "x"], background=GENES)
    assert (result.genes, result.n_first, result.n_second, result.p_value) == ([], 1, 1, 1)


@pytest.mark.parametrize(
    ("first", "background", "message"),
    [(GENES[:5], 5, "too few"), ("g1", 100, "list of gene names"), (GENES, ["x"], "same kind")],
)
def test_overlap_refuses_what_cannot_be_meant(first, background, message):
    with pytest.raises(cs.InputError, match=message):
        cs.genes.overlap(first, GENES[3:9], background=background)


def test_enrichment_is_fishers_one_sided_test():
    sets = {
        "far": GENES[100:130],
        "near": ["absent", *map(str.upper, GENES[15:45])],
        "tiny": ["g1"],
    }
    table = cs.genes.enrichment(GENES[:20], sets, background=GENES)
    assert table["gene_set"].tolist() == ["near", "far"]
    expected = stats.fisher_exact([[5, 15], [25, 255]], alternative="greater").pvalue
    assert table["p_value"].tolist() == pytest.approx([expected, 1])
    assert table["p_adjusted"][0] == pytest.approx(2 * expected)
    assert table["fold_enrichment"][0] == pytest.approx((5 / 20) / (30 / 300))
    assert table["genes"][0] == "g15, g16, g17, g18, g19"


def test_enrichment_of_a_marker_table_finds_the_planted_set_in_each_group(tissue, tmp_path):
    path = tmp_path / "sets.gmt"
    path.write_text(
        "\t".join(["other", "", *GENES[50:70]]) + "\n" + "\t".join(["ours", "", *PLANTED])
    )
    markers = cs.markers(tissue)
    table = cs.genes.enrichment(markers, path)
    hits = table[table["p_adjusted"] < 0.05]
    assert hits[["group", "gene_set"]].values.tolist() == [["B/plasma", "ours"], ["T", "ours"]]
    assert cs.genes.enrichment(markers, path, direction="down")["p_adjusted"].min() > 0.05

    for arguments, message in [
        ((markers[markers["significant"]], path), "Pass it whole"),
        ((markers[:0], path), "empty"),
        ((markers[["gene"]], path), "lacks"),
        ((PLANTED, path), "needs background="),
        ((markers, {"ids": ["ENSG01"]}), "same kind of name"),
        ((markers, {"small": ["g1"]}), "Lower min_genes"),
        ((markers, PLANTED), "mapping from names to genes"),
    ]:
        with pytest.raises(cs.InputError, match=message):
            cs.genes.enrichment(*arguments)


@pytest.mark.parametrize(
    "content",
    [
        GMT.encode(),
        GMT.replace("\n", "\t\t\r\n\r\n").encode("utf-8-sig"),
        GMT.replace("\t", ";").encode("utf-16"),
        ("My gene sets\n# a note\n" + GMT.replace("\tD", '\t" D "\tC')).encode(),
        GMT.replace("\tD", "\tD,1.0").encode(),
    ],
)
def test_a_gmt_file_reads_the_same_however_it_was_saved(content, tmp_path):
    (tmp_path / "sets.gmt").write_bytes(content)
    (tmp_path / "sets.gmt.gz").write_bytes(gzip.compress(content))
    assert cs.genes.read_gmt(tmp_path / "sets.gmt") == SETS
    assert cs.genes.read_gmt(tmp_path / "sets.gmt.gz") == SETS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no gene sets"),
        ("A\nB\n", "no gene sets"),
        ("a,b,c\n" + "".join(f"s{n // 4},1,G{n}\n" for n in range(12)), "one gene a line"),
        (GMT + "third A B C\n", "line 3, is not a gene set"),
    ],
)
def test_a_broken_gmt_file_is_explained(text, message, tmp_path):
    (tmp_path / "sets.gmt").write_text(text)
    with pytest.raises(cs.InputError, match=message):
        cs.genes.read_gmt(tmp_path / "sets.gmt")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("sets.gmx", "first set\tsecond\ncurated\tmine\nA\tC\nB\tD\nC\t\n"),
        ("sets.gmx", "first set\tsecond\n\t\nA\tC\nB\tD\nC\n"),
        ("misnamed.gmt", "first set\tsecond\nna\tna\nA\tC\nB\tD\nC\t\n"),
        ("sets.csv", "My sets,\nsecond,first set\nC,A\nD,B\n,C\n"),
        ("sets.txt", GMT),
        ("net.csv", "source,target,weight\n{pairs}"),
        ("r.csv", "gs_name,gene_symbol,weight\n{numbered}"),
    ],
)
def test_other_layouts_give_the_same_sets(name, text, tmp_path):
    pairs = [f"{key},{gene},1\n" for key, genes in SETS.items() for gene in genes]
    numbered = "".join(f"{number},{line}" for number, line in enumerate(pairs))
    (tmp_path / name).write_text(text.format(pairs="".join(pairs), numbered=numbered))
    assert cs.genes.read_gmt(tmp_path / name) == SETS


@pytest.mark.parametrize("header", ["", "ont\tmember\n"])
def test_two_columns_need_no_known_headings(header, tmp_path):
    (tmp_path / "a.tsv").write_text(header + "".join(f"s{n // 4}\tg{n}\n" for n in range(8)))
    assert cs.genes.read_gmt(tmp_path / "a.tsv") == {"s0": GENES[:4], "s1": GENES[4:8]}


def test_genes_named_like_headings_make_no_header(tmp_path):
    (tmp_path / "a.gmt").write_text("liver\tmarker\tALB\tTF\nblood\tmarker\tHBB\tSET\n")
    assert cs.genes.read_gmt(tmp_path / "a.gmt") == {
        "liver": ["ALB", "TF"],
        "blood": ["HBB", "SET"],
    }


@pytest.mark.parametrize("padding", ["", "NA"])
def test_a_short_first_column_is_still_a_set(tmp_path, padding):
    lines = zip(["short", "nan", *[padding] * 8], ["long", *GENES[:9]], strict=True)
    (tmp_path / "a.csv").write_text("".join(f"{first},{second}\n" for first, second in lines))
    assert cs.genes.read_gmt(tmp_path / "a.csv") == {"short": ["nan"], "long": GENES[:9]}


def test_a_layout_in_doubt_is_not_guessed(tmp_path):
    (tmp_path / "sets.csv").write_text("up,down,flat\nA,B,C\nD,E,F\n")
    with pytest.raises(cs.InputError, match="its lines or its columns"):
        cs.genes.read_gmt(tmp_path / "sets.csv")


def test_sets_of_one_name_are_told_apart(tmp_path, capsys):
    (tmp_path / "sets.gmt").write_text(GMT + "second\t\tE\n" + GMT)
    assert cs.genes.read_gmt(tmp_path / "sets.gmt") == SETS | {"second (2)": ["E"]}
    assert "'second (2)'" in capsys.readouterr().err


def test_a_network_is_gene_sets_whose_weights_are_not_used(capsys):
    net = pd.DataFrame({"source": np.repeat(["a", "b"], 10), "target": GENES[:20], "weight": 1.0})
    net.loc[19, "weight"] = -1
    table = cs.genes.enrichment(GENES[8:20], net, background=GENES)
    assert table[["gene_set", "n_overlap"]].values.tolist() == [["b", 10], ["a", 2]]
    assert "1 gene with a negative" in capsys.readouterr().err
    with pytest.raises(cs.InputError, match="'source' and 'target'"):
        cs.genes.enrichment(GENES[:9], net[["weight"]], background=GENES)


def test_signature_activity_is_the_mean_and_its_error_by_sample_and_label(tissue, capsys):
    signatures = {"ours": ["G0", "g1", "g2", "absent"], "none": ["nope"], "one": "g50"}
    executor = cs.Threads(2, block_bytes=200_000)
    table = cs.genes.signature_activity(tissue, signatures, executor=executor)
    notes = capsys.readouterr().err
    assert "'absent'" in notes
    assert "'none'" in notes
    assert table.groupby("signature")["n_genes"].first().to_dict() == {"one": 1, "ours": 3}

    obs = tissue.obs.assign(activity=logged(tissue)[:, :3].mean(axis=1))
    grouped = obs.groupby(["type", "donor", "hidden_label"], observed=True)["activity"]
    expected = grouped.agg(["size", "mean", "sem"])
    ours = table[table["signature"] == "ours"].set_index(["group", "sample", "label"])
    assert len(ours) == len(expected)
    ours = ours.loc[pd.MultiIndex.from_tuples(expected.index), ["n_cells", "mean", "sem"]]
    np.testing.assert_allclose(ours, expected, rtol=1e-5)
