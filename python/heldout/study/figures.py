"""The report's figures, which all show the true model. Their captions are in the templates."""

import io
import itertools
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from .. import _core
from .._base.extras import import_extra
from .grid import PRIMARY_CELL, Cell
from .measures import INTERVAL_MCSES, Summary
from .replicates import (
    METHODS_KEPT_BY_STUDY,
    REGISTERED_METHOD,
    STUDY_METHODS,
    TRUE_MODEL,
    UNITS,
    Estimator,
    Replicates,
)
from .rules import THRESHOLDS

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

type Results = dict[Cell, Replicates]

_MARKERS = "osD^"  # Shapes tell the series apart where colours do not.
_SERIES_SPACING = 0.16  # As a share of the distance between cells.
_ERROR_TICKS = (0, 0.05, 0.1, 0.25, 0.5, 1, 2, 5, 10)  # The scale is linear up to the second.


def draw_all(results: Results, summary: Summary) -> dict[str, bytes]:
    """Each figure's PNG, by name."""
    figure_type = import_extra("matplotlib.figure", "plot").Figure
    images = {}
    for name, draw in FIGURES.items():
        figure = figure_type(figsize=(9, 3.6), layout="constrained")
        draw(figure, results, summary)
        buffer = io.BytesIO()
        figure.savefig(buffer, format="png", dpi=120)
        images[name] = buffer.getvalue()
    return images


def featured_cell(results: Results) -> Cell:
    """The cell whose single networks are plotted."""
    return PRIMARY_CELL if PRIMARY_CELL in results else next(iter(results))


def _psis_against_exact(figure: Figure, results: Results, summary: Summary) -> None:
    replicates = results[featured_cell(results)]
    panels = figure.subplots(1, len(UNITS))
    for axes, unit in zip(panels, UNITS, strict=True):
        totals = replicates.totals_of(TRUE_MODEL, unit)
        axes.plot(totals.elpd_exact, totals.elpd, ".", markersize=4, alpha=0.5)
        diagonal = np.sort(totals.elpd_exact)
        axes.plot(diagonal, diagonal, color="black", linewidth=1)
        axes.set(title=unit, xlabel="exact elpd")
    panels[0].set_ylabel("elpd by PSIS")


def _error_against_k(figure: Figure, results: Results, summary: Summary) -> None:
    replicates = results[featured_cell(results)]
    panels = figure.subplots(1, len(METHODS_KEPT_BY_STUDY), sharex=True, sharey=True)
    for axes, method in zip(panels, METHODS_KEPT_BY_STUDY, strict=True):
        terms = replicates.studies_of(TRUE_MODEL, method)
        axes.plot(terms.pareto_k.ravel(), terms.error.ravel(), ".", markersize=3, alpha=0.4)
        axes.axhline(0, color="black", linewidth=1)
        axes.axvline(_core.STUDY_DESIGN["high_k"], color="tab:red", linestyle="--", linewidth=1)
        title = method if method == REGISTERED_METHOD else f"{method} (not registered)"
        axes.set(title=title, xlabel="Pareto k")
    panels[0].set_ylabel("estimate - exact")


def _choice_by_unit(figure: Figure, results: Results, summary: Summary) -> None:
    series = {unit: Estimator(unit, REGISTERED_METHOD) for unit in UNITS}
    axes = _measure_by_cell(figure, list(results), summary, series, "exact_picks_m1")
    axes.set(xlabel="share of networks where the exact elpd picks the true model", xlim=(0, 1.03))


def _scale_against_ipd(figure: Figure, results: Results, summary: Summary) -> None:
    lines: dict[str, list[Cell]] = {}
    for cell in results:
        lines.setdefault(f"tau {cell.tau:g}, leverage {cell.leverage}", []).append(cell)
    panels = figure.subplots(1, 2)
    for axes, unit in zip(panels, ("pointwise", "study"), strict=True):
        for (label, cells), marker in zip(lines.items(), itertools.cycle(_MARKERS)):
            n_with_ipd = [cell.ipd_studies for cell in cells]
            totals = [summary.estimate(cell, unit, "elpd_exact").value for cell in cells]
            axes.plot(n_with_ipd, totals, marker=marker, fillstyle="none", label=label)
            axes.set_xticks(n_with_ipd)
        axes.set(title=unit, xlabel="studies with patient data", ylabel="mean exact elpd")
    figure.legend(handles=panels[0].get_lines(), loc="outside right center", frameon=False)


def _error_by_cell(figure: Figure, results: Results, summary: Summary) -> None:
    series = {method: Estimator("study", method) for method in STUDY_METHODS}
    axes = _measure_by_cell(figure, list(results), summary, series, "mean_abs_error")
    for limit in (THRESHOLDS.adequate_error, THRESHOLDS.refit_error):
        axes.axvline(limit, color="0.4", linestyle="--", linewidth=1)
    axes.set_xscale("symlog", linthresh=_ERROR_TICKS[1])
    axes.set_xticks(_ERROR_TICKS, [str(tick) for tick in _ERROR_TICKS])
    axes.set_xlim(left=0)
    axes.set_xlabel("mean error at the study unit (nats)")


def _agreement_by_cell(figure: Figure, results: Results, summary: Summary) -> None:
    series = {method: Estimator("study", method) for method in STUDY_METHODS}
    axes = _measure_by_cell(figure, list(results), summary, series, "sign_agreement")
    for limit in (THRESHOLDS.refit_agreement, THRESHOLDS.adequate_agreement):
        axes.axvline(limit, color="0.4", linestyle="--", linewidth=1)
    axes.set_xlabel("share of networks where the method and the exact study elpd agree")


def _measure_by_cell(
    figure: Figure, cells: list[Cell], summary: Summary, series: dict[str, Estimator], measure: str
) -> Axes:
    """A row per cell, holding a point and its bar for each series."""
    figure.set_figheight(1.4 + 0.3 * len(cells))
    axes = figure.add_subplot()
    middle = (len(series) - 1) / 2
    for number, (label, (unit, method)) in enumerate(series.items()):
        estimates = [summary.estimate(cell, unit, measure, method) for cell in cells]
        axes.errorbar(
            [estimate.value for estimate in estimates],
            np.arange(len(cells)) + _SERIES_SPACING * (number - middle),
            xerr=[INTERVAL_MCSES * estimate.mcse for estimate in estimates],
            fmt=_MARKERS[number],
            markersize=4,
            label=label,
        )
    axes.set_yticks(range(len(cells)), [cell.describe() for cell in cells])
    axes.invert_yaxis()
    axes.grid(axis="y", color="0.92")
    figure.legend(loc="outside upper center", ncols=len(series), frameon=False)
    return axes


FIGURES: dict[str, Callable[[Figure, Results, Summary], None]] = {
    "psis_against_exact": _psis_against_exact,
    "error_against_k": _error_against_k,
    "choice_by_unit": _choice_by_unit,
    "scale_against_ipd": _scale_against_ipd,
    "error_by_cell": _error_by_cell,
    "agreement_by_cell": _agreement_by_cell,
}
