import numpy as np

from cellsieve.labeling.gene_modules import gene_modules


def test_a_module_under_the_edge_of_the_noise_is_found():
    rng = np.random.default_rng(0)
    x, known = rng.normal(size=(800, 1000)), rng.normal(size=(800, 1))
    x[:, :8] += 0.5 * rng.normal(size=(800, 1))
    x[:, 100:200] += known
    found = gene_modules((x - x.mean(axis=0)).astype(np.float32), known - known.mean(), 1)
    assert np.flatnonzero(found[:, 0]).tolist() == list(range(8))


def test_unrelated_genes_give_none():
    x = np.linalg.qr(np.random.default_rng(0).normal(size=(200, 20)))[0].astype(np.float32)
    assert gene_modules(x[:, 1:], x[:, :1], 4).shape == (19, 0)
