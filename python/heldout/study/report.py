"""The decision report, and the verdict that a result prints.

`verdict.jinja` and `report.jinja` hold the prose, and fill a `Document` with plain text.
`as_page` and `page.md.jinja` lay it out and escape it. No template states a number of the
design, the rules or the results: each comes from here.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from .. import _core
from .._base.document import Document, as_page, template_environment
from .._base.text import Part, Table, as_markdown, count, number
from . import figures
from .decision import Decision, Levels
from .folder import HTML_REPORT, MARKDOWN_REPORT, Folder, figure_file
from .grid import NULL_CELL, PRIMARY_CELL, Cell
from .measures import INTERVAL_MCSES, Estimate, Summary
from .replicates import REGISTERED_METHOD, STUDY_METHODS
from .rules import THRESHOLDS

if TYPE_CHECKING:
    import jinja2

MAX_FAILURES_LISTED = 50  # Enough to show a pattern; the count covers them all.


def verdict(decision: Decision) -> list[Part]:
    """The report's first section."""
    document = Document(pngs={})
    _environment().get_template("verdict.jinja").render(doc=document, decision=decision)
    return [block for block in document.blocks if isinstance(block, str | Table)]


def write(
    folder: Folder, results: figures.Results, summary: Summary, decision: Decision
) -> str | None:
    """Write the report in both formats. Returns why it has no figures, if it has none."""
    pngs, figures_missing = _draw_figures(results, summary)
    document = Document(pngs)
    environment = _environment()
    environment.get_template("report.jinja").render(
        doc=document,
        decision=decision,
        plan=folder.plan,
        summary=summary,
        failures=_failure_rows(results)[:MAX_FAILURES_LISTED],
        featured_cell=figures.featured_cell(results),
        figures_missing=figures_missing,
    )
    for name, png in pngs.items():
        folder.write(figure_file(name), png)
    markdown = environment.get_template("page.md.jinja").render(blocks=document.blocks)
    folder.write(MARKDOWN_REPORT, markdown)
    folder.write(HTML_REPORT, as_page(document.blocks))
    return figures_missing


def _draw_figures(
    results: figures.Results, summary: Summary
) -> tuple[dict[str, bytes], str | None]:
    try:
        return figures.draw_all(results, summary), None
    except ImportError as error:
        remedy = "Then run the same command again; finished cells are kept."
        return {}, f"The report has no figures: {error}. {remedy}"


def _failure_rows(results: figures.Results) -> list[list[object]]:
    return [
        [cell.describe(), index, cause]
        for cell, replicates in results.items()
        for index, cause in replicates.failures.items()
    ]


def _environment() -> jinja2.Environment:
    environment = template_environment(Path(__file__).parent / "templates")
    environment.globals.update(
        design=_core.STUDY_DESIGN,
        thresholds=THRESHOLDS,
        primary_cell=PRIMARY_CELL,
        null_cell=NULL_CELL,
        study_methods=STUDY_METHODS,
        registered_method=REGISTERED_METHOD,
        interval_mcses=INTERVAL_MCSES,
    )
    environment.filters.update(
        with_mcse=_with_mcse,
        estimate=_stored_estimate,
        cell=_describe_levels,
        counted=count,
        plain="{:g}".format,
        percent="{:.0%}".format,
        markdown=lambda part: as_markdown([part]),
        figure_file=figure_file,
    )
    return environment


def _with_mcse(estimate: Estimate | tuple[float | None, float | None], digits: int = 2) -> str:
    """Such as "6.04 (0.09)"."""
    value, mcse = (number(part, digits) for part in estimate)
    return value if value == number(None) else f"{value} ({mcse})"


def _stored_estimate(finding: Mapping[str, float | None], measure: str, digits: int = 2) -> str:
    """The same, for a measure in a part of the decision."""
    return _with_mcse((finding[measure], finding[f"{measure}_mcse"]), digits)


def _describe_levels(levels: Levels) -> str:
    return Cell(**levels).describe()
