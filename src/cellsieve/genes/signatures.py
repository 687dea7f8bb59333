"""The activity of gene signatures, by sample and label."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ..compute import Block, Executor, notify, resolve_executor, row_blocks
from ..errors import listing
from ..matrix import Expression, Normalize, dense
from ..results import LABELS, SAMPLE_KEYS
from ..stats import Codes, Floats, group_sums
from ..store import Data, GeneIndex, temporary_context
from .gmt import GeneSets, as_gene_sets, check_some_match
from .labeled import Labeled


def signature_activity(
    data: Data,
    signatures: GeneSets,
    key: str = "hidden",
    *,
    layer: str | None = None,
    normalize: Normalize = "auto",
    labels: Data | None = None,
    executor: Executor | None = None,
) -> pd.DataFrame:
    """Average gene signatures over the control, unaffected and affected cells of each sample.

    A cell's activity is the mean normalised expression of the signature's genes. Genes that the
    data lacks are left out, with a note. Nothing is written.

    Parameters
    ----------
    data
        An AnnData, or the path of a zarr store.
    signatures
        A mapping from name to genes, or a GMT file. Letter case does not matter.
    key
        The key of the `hidden` result.
    layer, normalize, labels, executor
        As in `markers`.

    Returns
    -------
    DataFrame
        One row for each `signature`, `group`, `level`, `sample` and `label`: `n_genes` (those
        found), `n_cells`, `mean`, and `sem`, its standard error over cells (NaN for one cell).
    """
    labeled, executor = Labeled.open(data, key, labels), resolve_executor(executor)
    matrix = labeled.matrix(layer, normalize)
    genes = labeled.cells.genes(matrix.layer)
    members = _find_members(as_gene_sets(signatures, "signatures"), genes)
    n_genes = np.array([len(columns) for columns in members.values()])
    averaging = sparse.csc_array(
        (
            np.repeat(1 / n_genes, n_genes),
            np.concatenate([*members.values()]),
            [0, *n_genes.cumsum()],
        ),
        shape=(len(genes), len(members)),
    ).tocsr()

    design = labeled.result.design.table
    fitted = design["level"].notna().to_numpy()
    label = np.where(design["is_control"], 0, 1 + labeled.result.affected)
    design = design.assign(label=pd.Categorical.from_codes(label, LABELS))[fitted]
    grouped = design.groupby([*SAMPLE_KEYS, "label"], observed=True)
    sets, which = grouped.size().reset_index(name="n_cells"), grouped.ngroup().to_numpy()

    sums = np.zeros((2, len(sets), len(members)))
    with temporary_context(labeled.cells, executor) as ctx:
        x, _ = labeled.expression(matrix, fitted, ctx)
        blocks = row_blocks(x.shape[0], x.row_bytes() + 8 * len(members), executor)
        for present, part in executor.map(
            partial(_sum_block, x, averaging),
            ((block, which[block.rows]) for block in blocks),
            label="Scoring signatures",
            total=len(blocks),
        ):
            sums[:, present] += part
    return pd.concat(_tables(sets, sums, members), ignore_index=True)


def _find_members(signatures: dict[str, list[str]], genes: GeneIndex) -> dict[str, Codes]:
    matches = {name: genes.match(listed) for name, listed in signatures.items()}
    members: dict[str, Codes] = {name: found for name, (found, _) in matches.items() if len(found)}
    check_some_match(signatures, len(members), genes.symbols)
    if lacking := dict.fromkeys(gene for _, unknown in matches.values() for gene in unknown):
        notify(f"Signature genes that the data lacks are left out: {listing(lacking, 8)}.")
    if empty := [name for name in signatures if name not in members]:
        notify(f"Signatures with no gene in the data are left out: {listing(empty, 8)}.")
    return members


def _sum_block(x: Expression, averaging: Any, item: tuple[Block, Codes]) -> tuple[Codes, Floats]:
    block, sets = item
    activity = dense(x.read(block) @ averaging)
    present, which = np.unique(sets, return_inverse=True)
    return present, np.stack([group_sums(v, which, len(present)) for v in (activity, activity**2)])


def _tables(sets: pd.DataFrame, sums: Floats, members: dict[str, Codes]) -> Iterator[pd.DataFrame]:
    n = sets["n_cells"].to_numpy()
    for (name, genes), (total, squares) in zip(
        members.items(), sums.transpose(2, 0, 1), strict=True
    ):
        variance = np.maximum(squares - total**2 / n, 0) / np.where(n > 1, n - 1, np.nan)
        table = sets.assign(mean=total / n, sem=np.sqrt(variance / n))
        table.insert(0, "signature", name)
        table.insert(5, "n_genes", len(genes))
        yield table
