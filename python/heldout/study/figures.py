"""The report's figures. Each function draws on a figure and returns its caption."""

import io
from typing import Any

import numpy as np

from .. import _core
from .._base.extras import import_extra
from .cells import Replicates
from .grid import PRIMARY_CELL, Cell
from .measures import Summary

Results = dict[Cell, Replicates]
_UNITS = ("pointwise", "arm", "study")


def draw_all(results: Results, summary: Summary) -> dict[str, tuple[str, bytes]]:
    """Each figure's caption and PNG, by name."""
    figure_type, images = import_extra("matplotlib.figure", "plot").Figure, {}
    for draw in (
        psis_against_exact,
        error_against_k,
        choice_by_unit,
        scale_against_ipd,
        error_by_cell,
    ):
        figure, buffer = figure_type(figsize=(9, 3.6), layout="constrained"), io.BytesIO()
        caption = draw(figure, results, summary)
        figure.savefig(buffer, format="png", dpi=120)
        images[draw.__name__] = (caption, buffer.getvalue())
    return images


def _focus(results: Results) -> Cell:
    return PRIMARY_CELL if PRIMARY_CELL in results else next(iter(results))


def psis_against_exact(figure: Any, results: Results, summary: Summary) -> str:
    cell = _focus(results)
    for axes, unit in zip(figure.subplots(1, 3), _UNITS, strict=True):
        exact, estimate = (
            results[cell].field(name, unit, "psis")[1] for name in ("elpd_exact", "elpd")
        )
        axes.plot(exact, estimate, ".", markersize=4, alpha=0.5)
        axes.plot(np.sort(exact), np.sort(exact), color="black", linewidth=1)
        axes.set(
            title=unit, xlabel="exact elpd", ylabel="elpd by PSIS" if unit == _UNITS[0] else ""
        )
    return f"One point per network ({cell.describe()}). Above the line, PSIS is optimistic."


def error_against_k(figure: Any, results: Results, summary: Summary) -> str:
    cell = _focus(results)
    for at, (axes, method) in enumerate(
        zip(
            figure.subplots(1, 2, sharex=True, sharey=True),
            ("psis", "integrated (not registered)"),
            strict=True,
        )
    ):
        error, k = results[cell].studies[:, 1, at].reshape(-1, 2).T
        axes.plot(k, error, ".", markersize=3, alpha=0.4)
        axes.axhline(0, color="black", linewidth=1)
        axes.axvline(_core.STUDY_HIGH_K, color="tab:red", linestyle="--", linewidth=1)
        axes.set(title=method, xlabel="Pareto k", ylabel="estimate - exact" if at == 0 else "")
    return (
        f"One point per held-out study ({cell.describe()}). The dashed line is k = "
        f"{_core.STUDY_HIGH_K}."
    )


def _by_cell(
    figure: Any,
    cells: list[Cell],
    summary: Summary,
    series: dict[str, tuple[str, str]],
    measure: str,
) -> Any:
    figure.set_figheight(1.4 + 0.3 * len(cells))
    axes = figure.subplots()
    for at, (label, (unit, method)) in enumerate(series.items()):
        rows = [summary[cell, unit, "M1", method] for cell in cells]
        heights = np.arange(len(cells)) + 0.16 * (at - (len(series) - 1) / 2)
        axes.errorbar(
            [row[measure] for row in rows],
            heights,
            xerr=[2 * row[f"{measure}_mcse"] for row in rows],
            fmt="osD^"[at],
            markersize=4,
            label=label,
        )
    axes.set_yticks(range(len(cells)), [cell.describe() for cell in cells])
    axes.invert_yaxis()
    axes.grid(axis="y", color="0.92")
    figure.legend(loc="outside upper center", ncols=len(series), frameon=False)
    return axes


def choice_by_unit(figure: Any, results: Results, summary: Summary) -> str:
    axes = _by_cell(
        figure, list(results), summary, {unit: (unit, "psis") for unit in _UNITS}, "exact_picks_m1"
    )
    axes.set(xlabel="share of networks where the exact elpd prefers M1", xlim=(0, 1.03))
    return "Bars span two Monte Carlo SEs on each side."


def error_by_cell(figure: Any, results: Results, summary: Summary) -> str:
    methods = ("psis", "psis_refit", "integrated", "integrated_refit")
    axes = _by_cell(
        figure,
        list(results),
        summary,
        {method: ("study", method) for method in methods},
        "mean_abs_error",
    )
    for limit in (0.5, 1):
        axes.axvline(limit, color="0.4", linestyle="--", linewidth=1)
    axes.set_xscale("symlog", linthresh=0.05)
    axes.set_xticks(ticks := [0, 0.05, 0.1, 0.25, 0.5, 1, 2, 5, 10], map(str, ticks))
    axes.set(xlabel="mean error at the study unit (nats)")
    return (
        "Only psis is registered. The dashed lines are the rule's limits of 0.5 and 1; bars span "
        "two Monte Carlo SEs."
    )


def scale_against_ipd(figure: Any, results: Results, summary: Summary) -> str:
    for axes, unit in zip(figure.subplots(1, 2), ("pointwise", "study"), strict=True):
        for tau, leverage in dict.fromkeys(cell[1:] for cell in results):
            cells = [cell for cell in results if cell[1:] == (tau, leverage)]
            totals = [summary[cell, unit, "M1", "psis"]["elpd_exact"] for cell in cells]
            axes.plot(
                [cell.ipd_studies for cell in cells],
                totals,
                "o-",
                markersize=4,
                label=f"tau {tau:g}, leverage {leverage}" if unit == "study" else None,
            )
        axes.set(
            title=unit,
            xlabel="studies with patient data",
            ylabel="mean exact elpd",
            xticks=sorted({cell.ipd_studies for cell in results}),
        )
    figure.legend(loc="outside right center", frameon=False)
    return "The same kind of evidence, reported in different ways. Note the two vertical scales."
