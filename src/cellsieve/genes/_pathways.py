"""`pathways`: gene set tests on all genes, with samples as the replicates.

Each gene's pseudobulk is divided by its moderated standard error, which ignores the condition, and
each sample is measured from its genes of like abundance, which takes out depth and composition.
With z_sg the result and c the contrast of `stats.linear`, a set S must pass two t-tests:

    by sample:  the term's effect on  mean over g in S of z_sg      (fry; Wu et al. 2010)
    by gene:    c·z_g in S against c·z_g of the other genes         (camera; Wu and Smyth 2012)

The first holds however the genes are correlated, and the second keeps a set from passing only
because most genes have changed. The larger p-value counts.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ..compute import Executor, notify, resolve_executor
from ..errors import InputError, check_whole, listing
from ..matrix import Normalize
from ..stats import (
    Floats,
    LinearModel,
    benjamini_hochberg,
    has_replicates,
    moderate,
    sandwich_variance,
    t_statistics,
    t_to_z,
    two_sided,
)
from ..store import Data, GeneIndex, temporary_context
from .controlled import MIN_CELLS_EXPRESSING, nearer_zero
from .gmt import GeneSets, as_gene_sets, check_some_match
from .labeled import Labeled
from .pseudobulk import Pseudobulk, Samples, pseudobulks

_MAX_LEADING = 10
_GENES_FOR_A_TERM, _MAX_TERMS = 200, 4


def pathways(
    data: Data,
    gene_sets: GeneSets,
    key: str = "hidden",
    *,
    min_genes: int = 5,
    layer: str | None = None,
    normalize: Normalize = "auto",
    labels: Data | None = None,
    executor: Executor | None = None,
) -> pd.DataFrame:
    """Find the gene sets that the condition raises or lowers (gene set enrichment analysis).

    All genes count, so a set can be found where no single gene passes and no cell is called. The
    samples' pseudobulks are compared under the design of a `hidden` run. Nothing is written.

    Parameters
    ----------
    data
        An AnnData, or the path of a zarr store.
    gene_sets
        As in `enrichment`: a file, a table such as decoupler's, or a mapping from name to genes.
    key
        The key of the `hidden` result.
    min_genes
        Sets with fewer expressed genes are not tested.
    layer, normalize, labels, executor
        As in `markers`.

    Returns
    -------
    DataFrame
        One row for each `group`, `level` and `gene_set`, the clearest first: `n_genes` (those
        expressed), `score` (a z-score, positive for a raised set), `p_value`, `p_adjusted`
        (Benjamini-Hochberg over all rows) and `leading_genes`, up to ten that move most that way.

    References
    ----------
    Wu et al. (2010), ROAST: rotation gene set tests for complex microarray experiments.
    Bioinformatics. Wu and Smyth (2012), Camera: a competitive gene set test accounting for
    inter-gene correlation. Nucleic Acids Research.

    Examples
    --------
    >>> adata = cs.datasets.example()
    >>> cs.hidden(adata, "condition", control="healthy", sample_key="donor", groupby="cell_type")
    >>> cs.genes.pathways(adata, {"planted": adata.var_names[adata.var["disease_gene"]]})
    """
    check_whole("min_genes", min_genes, 1)
    labeled, executor = Labeled.open(data, key, labels), resolve_executor(executor)
    matrix, tests = labeled.matrix(layer, normalize), _testable(labeled)
    genes, sets = labeled.cells.genes(matrix.layer), as_gene_sets(gene_sets, "gene_sets")
    members = _members(sets, genes)
    usable = genes.is_gene & ~labeled.unmeasured(matrix)
    used = np.zeros(labeled.cells.n_obs, dtype=bool)
    for test in tests:
        used[test.rows] = True

    tables = {}
    with temporary_context(labeled.cells, executor) as ctx:
        x, scale = labeled.expression(matrix, used, ctx)
        plain, doubtful = labeled.to_confirm(matrix, scale, list(tests), used, ctx)
        for test, found in zip(tests, pseudobulks(list(tests), x, used, ctx), strict=True):
            tables[test] = _test_sets(test, found, members, usable, genes.symbols, min_genes)
        if doubtful:
            x = labeled.expression(plain, used, ctx)[0]
            for test, found in zip(doubtful, pseudobulks(doubtful, x, used, ctx), strict=True):
                other = _test_sets(test, found, members, usable, genes.symbols, min_genes)["score"]
                own = tables[test]["score"]
                tables[test]["score"] = nearer_zero(own, other.reindex(own.index, fill_value=0))

    table = pd.concat(tables.values(), keys=tests.values(), names=["group", "level", "gene_set"])
    if table.empty:
        raise InputError(
            f"No gene set has {min_genes} expressed genes, and others to be compared with. Lower "
            "min_genes, or use data that holds all genes."
        )
    table = table.reset_index()
    table["gene_set"] = np.array(list(sets), dtype=object)[table["gene_set"]]
    table.insert(5, "p_value", two_sided(table["score"].to_numpy()))
    table.insert(6, "p_adjusted", benjamini_hochberg(table["p_value"].to_numpy()))
    return table.sort_values("score", key=abs, ascending=False, kind="stable", ignore_index=True)


def _testable(labeled: Labeled) -> dict[Samples, tuple[str, str]]:
    result, tests, skipped = labeled.result, {}, []
    for each in result.comparisons():
        is_whole = len(each.cases) and len(each.controls) and not each.skip_reason
        test = Samples(each.rows, result.design_of(each)) if is_whole else None
        if test and has_replicates(test.units.model):
            tests[test] = each.group, each.level
        else:
            skipped.append(f"{each.group}, {each.level}")
    if not tests:
        raise InputError(
            "Pathways are tested between samples, and no comparison has two in each arm. If cells "
            "can be taken as replicates, run hidden with sample_key=None (--cells-as-replicates)."
        )
    if skipped:
        notify(f"Too few cells or samples to test pathways in {listing(skipped, 5)}.")
    return tests


def _members(sets: dict[str, list[str]], genes: GeneIndex) -> Any:
    """Give sets × genes, with a one for each member."""
    columns = [genes.match(listed)[0] for listed in sets.values()]
    ends = np.cumsum([0, *map(len, columns)])
    check_some_match(sets, ends[-1], genes.symbols)
    parts = np.ones(ends[-1]), np.concatenate(columns), ends
    return sparse.csr_array(parts, shape=(len(sets), len(genes)))


def _test_sets(
    test: Samples, found: Pseudobulk, members: Any, usable: Any, names: pd.Index, min_genes: int
) -> pd.DataFrame:
    """Test one comparison. The index numbers the sets."""
    kept = usable & (found.expressing >= MIN_CELLS_EXPRESSING) & (found.variance > 1e-9)
    sizes, n_genes, model = members @ kept, int(kept.sum()), test.units.model
    chosen = np.flatnonzero((sizes >= min_genes) & (sizes < n_genes - 1))
    members, sizes = members[chosen][:, kept], sizes[chosen]
    scores, leading = np.empty(0), []
    if len(chosen):
        means, variance, expressing = (each[..., kept] for each in found)
        counting = variance * (model.contrast**2 @ (1 / test.units.sizes))
        z = _standardized(model, means, counting, expressing)
        of_sets = (members @ z.T).T
        # The weights suit a gene, but samples differ far more in a set of correlated ones.
        by_sample = t_statistics(model, of_sets, sandwich_variance(model, of_sets) + 1e-30)
        of_genes = model.contrast @ z
        # The genes' statistics sum to zero, so the set's sum gives the rest's too.
        between = members @ of_genes / np.sqrt(sizes * (1 - sizes / n_genes))
        by_gene = between / np.sqrt((of_genes @ of_genes - between**2 + 1e-12) / (n_genes - 2))
        scores = nearer_zero(t_to_z(by_sample, model.dof - 1), t_to_z(by_gene, n_genes - 2))
        # `of_genes` levels off, and so cannot put strong genes in order.
        t = t_statistics(model, means, counting)
        leading = list(_leading(members, np.sign(by_sample), t, names[kept].to_numpy()))
    columns = {"n_genes": sizes.astype(np.int64), "score": scores, "leading_genes": leading}
    return pd.DataFrame(columns, index=chosen)


def _standardized(
    model: LinearModel, means: Floats, counting: Floats, expressing: Floats
) -> Floats:
    """Give z. `counting` is the contrast's variance if samples did not differ."""
    variance = (model.residuals(means) ** 2).sum(axis=0) / (model.tested @ model.tested)
    ratio = moderate(variance / model.dof / counting, model.dof, expressing)[0]
    z = means / np.sqrt(counting * ratio)
    place = np.searchsorted(np.sort(expressing), expressing) / len(expressing)
    terms = np.vander(place, min(1 + len(place) // _GENES_FOR_A_TERM, _MAX_TERMS))
    return np.asarray(z - (terms @ np.linalg.lstsq(terms, z.T)[0]).T)


def _leading(members: Any, signs: Floats, t: Floats, names: Any) -> Iterator[str]:
    for genes, sign in zip(np.split(members.indices, members.indptr[1:-1]), signs, strict=True):
        best = genes[np.argsort(-sign * t[genes], kind="stable")[:_MAX_LEADING]]
        yield ", ".join(map(str, names[best[sign * t[best] > 0]]))
