"""How often markers have a hit with no effect, and whether they find what PyDESeq2 finds.

    python -m benchmarks.markers_level [--runs 100] [--peers PYTHON]

`--peers` is the Python of an environment with `pydeseq2`.
"""

import argparse

import anndata as ad
import numpy as np
import pandas as pd
from scipy import stats

import cellsieve as cs
from benchmarks.common import reference_data, run_peer, shared_module
from cellsieve.stats import group_sums

ALPHA = 0.1
#: The file, its cells, the condition and control, the samples, and PyDESeq2's formula.
STUDIES = {
    "Interferon in CD14 monocytes, 8 pairs": (
        ("kang_ifnb", "cell_type == 'CD14 Mono'", "condition", "ctrl", "donor", "~ donor + arm")
    ),
    "Panobinostat in glioblastoma, 5 pairs": (
        ("glioblastoma_drug", "donor == donor", "condition", "ctrl", "donor", "~ donor + arm")
    ),
    "Liver at night and by day, 3 against 3": (
        ("liver_zonation", "ZT in ['ZT00', 'ZT12']", "ZT", "ZT00", "sample", "~ arm")
    ),
}


def level(n_donors, seeds):
    """Give the share of null runs with a hit: untreated monocytes, dealt to the arms by donor."""
    hits = []
    for seed in seeds:
        adata, arguments, _ = shared_module("planted").null_mono(
            seed, n_case=n_donors, n_control=n_donors
        )
        cs.hidden(adata, **arguments)
        hits.append(cs.markers(adata, alpha=ALPHA)["significant"].any())
    return np.mean(hits)


def beside_deseq(python, name, cells, condition, control, sample, formula):
    adata = ad.read_h5ad(reference_data() / f"{name}.h5ad")
    adata = adata[adata.obs.eval(cells)].copy()
    arm = np.where(adata.obs[condition] == control, "control", "case")
    code, samples = pd.MultiIndex.from_arrays([arm, adata.obs[sample].astype(str)]).factorize()
    obs = samples.to_frame(index=False, name=["arm", "donor"]).rename(index=str)
    counts = group_sums(adata.X, code, len(obs)).round().astype(int)
    pseudobulk = ad.AnnData(counts, obs, adata.var[[]], {"design": formula})
    (theirs,) = run_peer(python, "pydeseq2", [pseudobulk])
    design = {"control": control, "sample_key": sample, "groupby": None, "covariates": None}
    cs.hidden(adata, condition, **design)
    # Where no cell is above the threshold, the rows are the test between samples alone.
    cs.labeling.relabel(adata, threshold=1)
    ours = cs.markers(adata, alpha=ALPHA).set_index("gene")
    both = ours.join(theirs.dropna(subset="padj"), how="inner")
    is_theirs, is_ours = both["padj"] < ALPHA, both["significant"]
    return {
        "genes": len(both),
        "PyDESeq2's hits": is_theirs.sum(),
        "ours": is_ours.sum(),
        "both": (is_theirs & is_ours).sum(),
        "rank correlation": stats.spearmanr(both["stat"], both["score"]).statistic.round(2),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--first-seed", type=int, default=5000)
    parser.add_argument("--peers", help="the Python of an environment with PyDESeq2")
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.runs)
    with cs.Monitor(on_message=lambda _: None, on_progress=lambda _: None):
        for n_donors in (2, 3, 4) if seeds else ():
            print(f"{n_donors} donors an arm: {level(n_donors, seeds):.0%} of null runs have a hit")
        if options.peers:
            rows = {name: beside_deseq(options.peers, *each) for name, each in STUDIES.items()}
            print(pd.DataFrame.from_dict(rows, orient="index").to_string())


if __name__ == "__main__":
    main()
