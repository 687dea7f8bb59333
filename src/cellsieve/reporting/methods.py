"""A methods paragraph for each run, from what the run recorded."""

from collections.abc import Iterable

import pandas as pd

from ..errors import count
from ..matrix import COUNTS_PER_CELL
from ..results import HiddenResult, MarkersResult, Result, SiftResult, kernel_names

REFERENCES = {
    "hidden": {
        "text": "Goeva et al. (2024). HiDDEN: a machine learning method for detection of "
        "disease-relevant populations in case-control single-cell transcriptomics data. "
        "Nature Communications.",
        "doi": "10.1038/s41467-024-53666-8",
    },
    "sift": {
        "text": "Piran and Nitzan (2024). SiFT: uncovering hidden biological processes by "
        "probabilistic filtering of single-cell data. Nature Communications.",
        "doi": "10.1038/s41467-024-44757-7",
    },
}
_CLASSIFIERS = {
    **dict.fromkeys(["auto", "logistic"], "logistic regression"),
    "svm": "a support vector machine",
}
_FITS = {
    "pooled": ", fitted to all case levels together",
    "per_sample": ", fitted to one case sample at a time",
}
_CLUSTERINGS = {"kmeans": "k-means", "gmm": "a Gaussian mixture"}
_MARKER_TESTS = {
    "controlled": "cellsieve's controlled test, which allows for labels learnt from the same "
    "genes and for differences between samples",
    "wilcoxon": "the Wilcoxon rank-sum test of affected cells against all others",
    "t-test": "t-tests within each case sample",
}
_KERNELS = {
    "mapping": "the cells that share its {}",
    "knn": "its nearest neighbours by {}",
    "distance": "all cells, weighted by their distance in {}",
}


def hidden_methods(run: HiddenResult, markers: MarkersResult | None) -> str:
    """Say how cells were scored, tested and labelled, and how their markers were found."""
    params, summary = run.params, run.summary
    within = f" within each {params['groupby']}" if params.get("groupby") else ""
    origin = f"HiDDEN (Goeva et al. 2024), as implemented in {_program(run)}"
    if params["binarize"] == "calibrated":
        origin = (
            f"the default model of {_program(run)}, which extends HiDDEN (Goeva et al. 2024) and "
            "is not the method as they published it"
        )
    sentences = [
        f"Affected cells were identified with {origin}.",
        "Only states that had been learnt in another study were tested." * ("states" in params),
        _features(run),
        f"{_question(run)}{within}.",
    ]
    kept = {"paired by": params.get("pair_key"), "stratified by": params.get("strata_key")}
    if design := [f"{how} {column}" for how, column in kept.items() if column]:
        sentences.append(f"Comparisons were {in_words(design)}.")
    if nesting := run.record.get("replicate_key"):
        sentences.append(f"Samples were nested in {nesting}, which was the unit of replication.")
    if lacking := run.unmeasured_genes:
        sentences.append(f"Genes that some samples lacked were left out (n = {len(lacking):,}).")
    if params.get("mask_obs") is not None or params.get("mask_var") is not None:
        sentences.append("A chosen subset of the cells or genes was analysed.")
    if adjusted := named_in(run, "adjusted_for"):
        where = "" if summary["adjusted_for"].nunique() == 1 else ", where the design allowed,"
        sentences.append(f"Scores and tests were adjusted{where} for {in_words(adjusted)}.")
    if "states" in params:
        sentences.append("Cells were scored by the stored effects of the states' genes.")
    elif len(sizes := summary["n_pcs"][summary["n_pcs"] > 0]):
        span = " to ".join(map(str, dict.fromkeys([sizes.min(), sizes.max()])))
        reduced = "non-negative factors" if params["reduce"] == "nmf" else "principal components"
        features = f"dimensions of {params['use_rep']}" if params.get("use_rep") else reduced
        fit = _FITS.get(params["fit"], "")
        name = run.classifier_in(run.record)
        classifier = _CLASSIFIERS.get(name, name)
        if run.probabilities is not None:
            if name == "auto":
                classifier = "cross-validated shrunken linear discriminants"
            if not params.get("use_rep") and params["reduce"] == "pca":
                features += " and single genes, with the arms thinned to one depth if need be"
        sentences.append(f"Cells were scored by {classifier} on {span} {features}{fit}.")
    if len(tested := summary[summary["p_value"].notna()]):
        adjustment = f", with Benjamini–Hochberg adjustment over {len(tested):,} comparisons"
        sentences.append(
            f"An effect was tested by {in_words(tested['test'].unique(), 'or')}"
            f"{adjustment if len(tested) > 1 else ''}."
        )
    when = "in every comparison" if params["call"] == "always" else "where adjusted p ≤ 0.05"
    if clustering := _CLUSTERINGS.get(params["binarize"]):
        sentences.append(f"Case cells were labelled by {clustering} of their scores, {when}.")
    else:
        sentences.append(
            "The affected share was estimated from held-out scores against those of the "
            f"controls, and cells were labelled {when}."
        )
    if chosen := run.relabeled:
        sentences.append(
            f"In {count(len(chosen), 'comparison')} the threshold was then set by hand."
        )
    if markers is not None:
        sentences.append(
            f"Markers were found with {_MARKER_TESTS[markers.params['method']]}, at an adjusted "
            f"p-value below {markers.alpha:g}."
        )
    return " ".join(filter(None, sentences))


def sift_methods(run: SiftResult) -> str:
    """Say what was subtracted from each cell."""
    signal, name = filtered_signal(run), run.kernel["name"]
    cells = _KERNELS.get(name, "the cells that its kernel weights").format(signal)
    genes = f" Only {count(len(run.genes), 'gene')} were filtered." if run.genes else ""
    sentences = [
        f"The signal of {signal} was removed with SiFT (Piran and Nitzan 2024), as implemented "
        f"in {_program(run)}.",
        _normalization(run),
        f"From each cell's values, the average over {cells} was subtracted.{genes}",
        "The averages were taken over a chosen set of reference cells."
        if run.params.get("target") is not None
        else "",
        f"Cells were compared within their own {run.keep}, whose mean was added back."
        if run.keep
        else "",
    ]
    return " ".join(filter(None, sentences))


def filtered_signal(run: SiftResult) -> str:
    """Name what a filter's kernel was built on."""
    names = kernel_names(run.kernel)
    if len(names) > 4:
        return f"{len(names):,} {'genes' if 'genes' in run.kernel['options'] else 'columns'}"
    return in_words(names) or f"a {run.kernel['name']} kernel"


def named_in(run: HiddenResult, column: str) -> list[str]:
    """Collect the covariates that a column of the summary lists. Format version 1 lacks it."""
    texts = (text for text in run.summary.get(column, ()) if isinstance(text, str))
    return list(dict.fromkeys(name for text in texts for name in text.split(", ") if name))


def in_words(names: Iterable[object], conjunction: str = "and", most: int = 8) -> str:
    """Write "a, b and c", cutting a long list short."""
    texts = list(map(str, names))
    if len(texts) > most:
        texts[most - 1 :] = [f"{len(texts) - most + 1:,} others"]
    return f" {conjunction} ".join(filter(None, [", ".join(texts[:-1]), *texts[-1:]]))


def _question(run: HiddenResult) -> str:
    samples, condition = run.samples, run.params["condition"]
    if run.params["control"] is None:
        return f"A linear trend in {condition} ({_size(run, samples)}) was tested"
    if (interaction := run.params.get("interaction")) is not None:
        return (
            f"The interaction of {condition} with {interaction[0]} ({_size(run, samples)}) was "
            f"tested, with {interaction[1]} as the reference"
        )
    controls, cases = (samples[samples["is_control"] == flag] for flag in (True, False))
    return (
        f"Cells with {condition} {in_words(cases['level'].unique(), 'or')} ({_size(run, cases)}) "
        f"were compared with {in_words(controls['level'].unique())} ({_size(run, controls)})"
    )


def _program(run: Result) -> str:
    return f"cellsieve {run.record['cellsieve_version']}"


def _normalization(run: Result) -> str:
    if run.input.normalize:
        return f"Counts were scaled to {COUNTS_PER_CELL:,} a cell and log-transformed."
    return f"The values of {run.input} were used as stored."


def _features(run: HiddenResult) -> str:
    is_own = run.params["binarize"] == "calibrated" and run.params["reduce"] == "pca"
    if is_own and run.input.normalize and run.record["format_version"] >= 3:
        return "Counts were scaled to the median depth, log-transformed and weighted by depth."
    return _normalization(run)


def _size(run: HiddenResult, samples: pd.DataFrame) -> str:
    cells = count(int(samples["n_cells"].sum()), "cell")
    n_samples = len(samples[["level", "sample"]].drop_duplicates())
    return f"{cells} from {count(n_samples, 'sample')}" if run.params.get("sample_key") else cells
