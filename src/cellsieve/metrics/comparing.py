"""`compare`: try several kernels on a sample, and rank them."""

from collections.abc import Iterable, Mapping
from dataclasses import is_dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..compute import Executor, notify, resolve_executor, seeded
from ..errors import InputError
from ..filtering import check_kernel, draw_rows, filtered_genes, sift
from ..kernels import Kernel, Precomputed, describe, options
from ..matrix import Normalize
from ..results import kernel_names
from ..store import Data, Mask, cell_mask, open_cells
from .baseline import Baseline, centered
from .sampling import SampledCells, sample_size
from .signals import Names, names_of

_TRIAL = "cellsieve_compare_trial"
_COLUMNS = ["kernel", "score", "is_good", "removed", "kept", "verdict"]
_MAX_NAMES_SHOWN = 3


def compare(
    data: Data,
    kernels: Iterable[Kernel] | Mapping[str, Kernel],
    *,
    removed: Names | None = None,
    kept: Names | None = None,
    layer: str | None = None,
    obsm: str | None = None,
    source: Mask | None = None,
    target: Mask | None = None,
    mask_var: Mask | None = None,
    keep: str | None = None,
    normalize: Normalize = "auto",
    n_cells: int | None = None,
    rng: int | np.random.Generator | None = 0,
    executor: Executor | None = None,
) -> pd.DataFrame:
    """Filter one sample of the cells with each kernel, and rank the kernels. Nothing is written.

    Parameters
    ----------
    data
        An `AnnData`, or the path of an AnnData zarr store.
    kernels
        A list of kernels, or a dict that gives each a name.
    removed, kept
        As in `evaluate`. Every kernel is held to the same signals, so by default `removed` is the
        signals of all the kernels.
    layer, obsm, source, target, mask_var, keep, normalize
        As in `sift`.
    n_cells
        The most cells to filter, and with `target` the most to average over. By default 5,000, or
        fewer with over 12,000 genes.
    rng
        The seed for the sample and the kernels.
    executor
        Who reads the sample: `None` for threads in this process, or a cluster.

    Returns
    -------
    DataFrame
        A row for each kernel, best first: `kernel`, `score`, `is_good`, the lowest share `removed`
        and `kept`, and the `verdict`. A kernel that cannot run comes last, with no score and the
        reason as its verdict.
    """
    named = _named(kernels)
    protected = names_of(keep, "keep")
    removed = names_of(removed, "removed") or _own_signals(named.values(), protected)
    kept = names_of(kept, "kept")
    executor, generator = resolve_executor(executor), seeded(rng)
    cells = open_cells(data)
    genes = filtered_genes(cells, mask_var, layer=layer, obsm=obsm)
    sources, targets = cell_mask(cells, source, "source"), cell_mask(cells, target, "target")
    width = cells.matrix(layer=layer, obsm=obsm).shape[1] if genes is None else int(genes.sum())
    size = sample_size(n_cells, cells.n_obs, width)

    judged = draw_rows(sources, cells.n_obs, size, generator)
    rows = judged
    if sources is not None or targets is not None:
        rows = np.union1d(judged, draw_rows(targets, cells.n_obs, size, generator))
    is_judged = np.isin(rows, judged)
    sample = SampledCells(cells, rows, executor)
    settings: dict[str, Any] = {"layer": layer, "obsm": obsm, "normalize": normalize}
    baseline = Baseline(
        SampledCells(sample, np.flatnonzero(is_judged), executor), columns=genes, **settings
    )
    evaluator = baseline.evaluator(removed, kept, generator, protected=protected)
    settings |= {
        "source": None if is_judged.all() else is_judged,
        "target": None if targets is None else targets[rows],
        "mask_var": genes,
        "keep": keep,
        "rng": int(generator.integers(2**31)),
    }

    results: list[dict[str, Any]] = []
    for name, kernel in named.items():
        try:
            after = _trial(sample, kernel, cells.n_obs, settings)[is_judged]
        except InputError as error:
            where = f" on a sample of {len(rows):,} cells" if len(rows) < cells.n_obs else ""
            verdict = f"{name} could not run{where}. {error}"
            results.append({"kernel": name, "is_good": False, "verdict": verdict})
            continue
        found = evaluator.judge(centered(after))
        lowest = found.table.groupby("role")["score"].min().to_dict()
        summary = {"score": found.score, "is_good": found.is_good, "verdict": found.verdict}
        results.append({"kernel": name, **summary, **lowest})

    table = pd.DataFrame(results, columns=_COLUMNS)
    failures = table.loc[table["score"].isna(), "verdict"]
    if len(failures) == len(table):
        raise InputError(failures.iloc[0])
    for failure in failures:
        notify(failure)
    return table.sort_values("score", ascending=False, kind="stable", ignore_index=True)


def _trial(sample: SampledCells, kernel: Kernel, n_obs: int, settings: dict[str, Any]) -> Any:
    if isinstance(kernel, Precomputed) and sample.n_obs < n_obs:
        raise InputError(
            f"Its weights are for all the cells. Pass n_cells={n_obs}, or judge it with sift and "
            "evaluate."
        )
    sift(sample, kernel, key_added=_TRIAL, **settings)
    held = sample.adata
    return (held.obsm if _TRIAL in held.obsm else held.layers).pop(_TRIAL)


def _named(kernels: Any) -> dict[str, Kernel]:
    if isinstance(kernels, Mapping):
        named = {str(name): kernel for name, kernel in kernels.items()}
        for kernel in named.values():
            check_kernel(kernel)
    else:
        named = {}
        for kernel in kernels if isinstance(kernels, Iterable) else [kernels]:
            check_kernel(kernel)
            name = _call(kernel)
            named[f"{name} #{len(named) + 1}" if name in named else name] = kernel
    if not named:
        raise InputError("kernels is empty. Pass a list such as [Mapping('phase'), Knn('X_cov')].")
    return named


def _call(value: Any) -> str:
    """Write a kernel as it would be typed, less its defaults and with long values cut short."""
    if is_dataclass(value) and isinstance(value, Kernel):
        given = [(option, getattr(value, option.name)) for option in options(type(value))]
        shown = [
            f"{option.name}={_call(item)}"
            for option, item in given
            if option.required or np.ndim(item) or item != option.default
        ]
        return f"{type(value).__name__}({', '.join(shown)})"
    if isinstance(value, tuple | list):
        more = ["…"] * (len(value) > _MAX_NAMES_SHOWN)
        return f"[{', '.join([*map(repr, value[:_MAX_NAMES_SHOWN]), *more])}]"
    return "…" if np.ndim(value) else repr(value)


def _own_signals(kernels: Iterable[Kernel], protected: list[str]) -> list[str]:
    names = [name for kernel in kernels for name in kernel_names(describe(kernel))]
    names = [name for name in names if name not in protected]
    if not names:
        raise InputError(
            "These kernels do not say what they remove. Name it with removed=: an obs column, "
            "an obsm key or genes."
        )
    return list(dict.fromkeys(names))
