"""The verdicts on three ways to remove the cell cycle from real neurosphere cells.

    python -m benchmarks.verdicts

The gene lists are model-made, after those that Seurat uses.
"""

import anndata as ad
import scanpy as sc

import cellsieve as cs
from benchmarks.common import reference_data
from cellsieve.kernels import Distance, Knn, Mapping

S_GENES = """
Mcm5 Pcna Tyms Fen1 Mcm2 Mcm4 Rrm1 Ung Gins2 Mcm6 Cdca7 Dtl Prim1 Uhrf1 Hells Rfc2 Rpa2 Nasp
Rad51ap1 Gmnn Wdr76 Slbp Ccne2 Ubr7 Pold3 Msh2 Atad2 Rad51 Rrm2 Cdc45 Cdc6 Exo1 Tipin Dscc1 Blm Usp1
Clspn Pola1 Chaf1b Brip1 E2f8
"""
G2M_GENES = """
Hmgb2 Cdk1 Nusap1 Ube2c Birc5 Tpx2 Top2a Ndc80 Cks2 Nuf2 Cks1b Mki67 Tmpo Cenpf Tacc3 Smc4 Ccnb2
Ckap2l Ckap2 Aurkb Bub1 Kif11 Anp32e Tubb4b Gtse1 Kif20b Hjurp Cdca3 Cdc20 Ttk Cdc25c Kif2c Rangap1
Ncapd2 Dlgap5 Cdca2 Cdca8 Ect2 Kif23 Hmmr Aurka Psrc1 Anln Lbr Ckap5 Cenpe Nek2 G2e3 Gas2l3 Cbx5
Cenpa
"""


def main():
    adata = ad.read_h5ad(reference_data() / "neurosphere_cycle.h5ad")
    adata.X, adata.var_names = adata.layers["logcounts"], adata.var["Gene"].astype(str).to_numpy()
    adata.var_names_make_unique()
    s_genes, g2m_genes = (
        [gene for gene in text.split() if gene in adata.var_names] for text in (S_GENES, G2M_GENES)
    )
    sc.tl.score_genes_cell_cycle(adata, s_genes=s_genes, g2m_genes=g2m_genes)
    kernels = [Mapping("phase"), Knn(genes=s_genes + g2m_genes), Distance(["S_score", "G2M_score"])]
    table = cs.compare(adata, kernels, removed="phase")
    print(table[["kernel", "removed", "kept", "score"]].round(2).to_string(index=False))


if __name__ == "__main__":
    main()
