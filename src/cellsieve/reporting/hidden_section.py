"""The part of a report on one run of `hidden`, with its markers."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from .. import plot
from ..errors import count
from ..genes import markers as find_markers
from ..labeling import headline, share_and_interval
from ..plot import draw, prepare
from ..results import (
    HiddenResult,
    MarkersResult,
    caution_lines,
    caution_tags,
    maker_of,
    settled_fdr,
)
from ..store import MatrixRef, open_cells
from .arms import design_table
from .methods import hidden_methods, in_words, named_in
from .page import Page, Picture, Section, csv_url
from .questions import Answer, answers

MAX_ROWS, _MAX_DETAILS, _MAX_MARKERS = 200, 12, 10
_NEWER_COLUMNS: dict[Any, Any] = dict.fromkeys(("fdr", "control_fraction"))
_MAPS = ("umap", "tsne", "spatial")


@dataclass
class Detail:
    """One comparison in which cells were called."""

    row: dict[str, Any]
    pictures: list[Picture] = field(default_factory=list)
    markers: list[dict[str, Any]] = field(default_factory=list)


@dataclass
class HiddenSection(Section):
    rows: list[dict[str, Any]] = field(default_factory=list)
    n_rows: int = 0
    details: list[Detail] = field(default_factory=list)
    n_called: int = 0
    facts: dict[str, str] = field(default_factory=dict)
    arms: list[dict[str, Any]] = field(default_factory=list)
    samples: list[dict[str, Any]] = field(default_factory=list)
    n_samples: int = 0
    effect_unit: str = ""
    markers_url: str = ""
    answers: dict[str, Answer] = field(default_factory=dict)


def hidden_section(page: Page, run: HiddenResult) -> HiddenSection:
    """Gather what the template shows of a run."""
    section = HiddenSection("hidden", run.key)
    summary = run.summary.assign(is_found=run.summary["n_affected"] > 0)
    summary = summary.sort_values(
        ["is_found", "p_adjusted"], ascending=[False, True], kind="stable"
    )
    # With one case level, the cell type is name enough.
    parts = ["group"] * (run.params.get("groupby") is not None)
    parts += ["level"] * (summary["level"].nunique() > 1 or not parts)
    rows = [
        _NEWER_COLUMNS | row | {"name": ", ".join(row[part] for part in parts)}
        for row in summary.to_dict("records")
    ]
    for row in rows:
        row["cautions"] = run.cautions[row["group"], row["level"]]
        row["tags"] = caution_tags(row["cautions"])
        row["share"], row["interval"] = share_and_interval(row)
        if row["control_fraction"] is not None:  # Earlier versions stored any `fdr`.
            row["fdr"] = settled_fdr(row)
    section.leading, section.cautions = caution_lines({r["name"]: r["cautions"] for r in rows})
    called = [row for row in rows if row["is_found"]]
    controls = in_words(run.samples["level"][run.samples["is_control"]].unique(), most=3)
    cases = in_words(run.summary["level"].unique(), most=3)
    section.title = f"Affected cells: {cases} against {controls}"
    section.finding = headline({row["name"]: row for row in rows})
    section.rows, section.n_rows, section.n_called = rows[:MAX_ROWS], len(rows), len(called)
    _note_changes(section, page, run)
    # With nothing called, the scores of the closest comparison show why.
    shown = called[:_MAX_DETAILS] or [row for row in rows if row["n_pcs"]][:1]
    markers = _markers_of(section, page, run, shown)
    page.start_maps(has_labels=True)

    with section.noting():
        _describe_design(section, page, run)
    if sum(row["n_pcs"] > 0 for row in rows) > 1:
        section.pictures += section.draw(
            lambda ax: plot.overview(page.cells, run.key, ax=ax),
            "The affected share of the case cells, with 95% intervals and adjusted p-values. A "
            "hollow point has labels although no effect was shown.",
            (5.2, max(3.6, 1.3 + 0.25 * min(len(rows), 30))),
        )
    scores = cache(lambda: prepare.Scores(page.cells, run.key))
    section.details = [_detail(section, run, scores, row, markers) for row in shown]
    section.methods = hidden_methods(run, markers)
    section.answers = answers(section, page, run, markers)
    section.code = page.code([run, *filter(None, [markers])])
    # Last, so that a UMAP has had the most time.
    if page.umap or any(
        word in key.casefold() for key in page.cells.keys("obsm") for word in _MAPS
    ):
        section.pictures += section.draw(
            partial(_draw_labels, page.reader, run), "The cells, coloured by their label."
        )
    return section


def _draw_labels(reader: prepare.Reader, run: HiddenResult, ax: Axes) -> None:
    coloring = reader.coloring(reader.resolve(run.field(run.key, "label")))
    draw.draw_cells([ax], [reader.scatter(reader.default_basis())], [coloring])


def _note_changes(section: Section, page: Page, run: HiddenResult) -> None:
    with section.noting():
        if run.staleness:
            section.notes.append(str(run.staleness))
        elif run.input.is_in(page.cells):
            run.require_input(page.cells, any_normalization=True)
    with section.noting():
        n_then, n_now = int(run.samples["n_cells"].sum()), int((run.labels.codes >= 0).sum())
        if n_now != n_then:
            section.notes.append(
                f"The run labelled {n_then:,} cells, of which the data now holds {n_now:,}. The "
                "verdicts are those of the run; the design and figures show today's cells."
            )


def _markers_of(
    section: HiddenSection, page: Page, run: HiddenResult, shown: list[dict[str, Any]]
) -> MarkersResult | None:
    own = [each for each in MarkersResult.all(page.cells).values() if each.params["key"] == run.key]
    markers = MarkersResult.of_run(page.cells, run.key) or next(iter(own), None)
    can_find = bool(section.n_called) and run.input.is_in(page.cells) and not section.notes
    with section.noting("The markers are left out."):
        if page.folder and can_find and (markers is None or markers.outdated()):
            out = page.folder / f"{len(list(page.folder.glob('*.zarr')))}.zarr"
            find_markers(page.cells, run.key, out=out, executor=page.executor)
            markers = MarkersResult.of_run(open_cells(out), run.key)
        if markers is None:
            return None
        if change := markers.outdated():
            raise markers.stale(change)
        section.notes += filter(None, [markers.input_note()])
        section.effect_unit = markers.effect_unit
        if len(found := markers.table[markers.table["significant"]]):
            section.markers_url = csv_url(found)
        return markers.loaded({(row["group"], row["level"]) for row in shown})
    return None


def _describe_design(section: HiddenSection, page: Page, run: HiddenResult) -> None:
    params = run.params
    left_out = run.record.get("left_out", pd.DataFrame())
    design, unit = run.design, run.record.get("replicate_key") or params.get("sample_key")
    paired = unit if design.has_samples and design.replicates.max() > design.donors.max() else None
    facts = {
        "Arms": params["condition"],
        "Replicates": unit or "single cells, since no sample column was given",
        "Within each": params.get("groupby"),
        "Paired by": params.get("pair_key") or paired,
        "Strata": params.get("strata_key"),
        "Adjusted for": in_words(run.design.covariates) or "no covariates",
        "Confounded with": in_words(named_in(run, "confounded_with")),
        "Left out": "; ".join(
            f"{count(row['n_cells'], 'cell')}: {row['reason']}"
            for row in left_out.to_dict("records")
        ),
    }
    section.facts = {name: text for name, text in facts.items() if text}
    depths = None
    with section.noting("The cells' depths are missing."):
        if matrix := _counts_behind(page, run):
            depths = page.depths(matrix)

    def tally(*by: str) -> list[dict[Any, Any]]:
        return list(design_table(run.design, depths, list(by), run.affected).to_dict("records"))

    section.arms = tally("level")[:MAX_ROWS]
    if params.get("sample_key") is not None:
        samples = tally("level", "sample")
        section.samples, section.n_samples = samples[:MAX_ROWS], len(samples)


def _counts_behind(page: Page, run: HiddenResult) -> MatrixRef | None:
    """Return the run's input or, behind a filter's residuals or an embedding, what that read."""
    matrix, seen = run.input, set[str]()
    while (maker := maker_of(page.cells, matrix)) is not None:
        if maker.key in seen:  # A filter's own store holds its output under its input's name.
            return None
        matrix, seen = maker.input, seen | {maker.key}
    matrix = MatrixRef() if matrix.slot == "obsm" else matrix
    return replace(matrix, genes=None, normalize="auto") if matrix.is_in(page.cells) else None


def _detail(
    section: Section,
    run: HiddenResult,
    scores: Callable[[], prepare.Scores],
    row: dict[str, Any],
    markers: MarkersResult | None,
) -> Detail:
    detail, has_samples = Detail(row), run.params.get("sample_key") is not None
    comparison = cache(lambda: scores().fitted(row["group"], row["level"]))
    marks = draw.label_marks.sample_scores if has_samples else draw.label_marks.histogram
    detail.pictures += section.draw(
        lambda ax: marks(draw.chart_axes(ax), comparison()),
        (
            "Each sample's scores: median, quartiles, and 5th to 95th percentile."
            if has_samples
            else "The scores of case and control cells."
        )
        + " The dashed line is the threshold." * row["is_found"],
    )
    if row["is_found"] and has_samples:
        detail.pictures += section.draw(
            lambda ax: draw.label_marks.sample_fractions(draw.chart_axes(ax), comparison()),
            "The affected share of each case sample, with 95% intervals for counting cells.",
        )
    if markers is None or not row["is_found"]:
        return detail
    tests = markers.summary[markers.summary["state"] != ""]
    own = tests[(tests["group"] == row["group"]) & (tests["level"] == row["level"])]
    for position, test in own.to_dict("index").items():
        genes = markers.genes_of(position)
        found = genes[genes["significant"]].sort_values("score", key=abs, ascending=False)
        entry = test | {"genes": found.head(_MAX_MARKERS).to_dict("records"), "pictures": []}
        if len(found):
            entry["pictures"] = section.draw(
                partial(_draw_volcano, markers, position),
                "Each gene's effect in the affected cells, against its significance.",
                (5.2, 4.2),
            )
        detail.markers.append(entry)
    return detail


def _draw_volcano(markers: MarkersResult, position: Any, ax: Axes) -> None:
    name = prepare.comparison_names(markers.summary)[position]
    draw.draw_volcano(
        draw.chart_axes(ax), prepare.volcano_points(markers.genes_of(position)), markers, name
    )
