"""The protocol's decision rules. A rule whose cell was not run gives None."""

from typing import Any

from .._base.formats import FORMAT_VERSION
from .grid import NULL_CELL, PRIMARY_CELL, Cell, Plan
from .measures import Row, Summary

REPAIRS = ("integrated", "integrated_refit")


def verdict(mean_abs_error: float, sign_agreement: float) -> str:
    if mean_abs_error <= 0.5 and sign_agreement >= 0.95:
        return "adequate"
    if mean_abs_error >= 1 or sign_agreement < 0.90:
        return "refit_required"
    return "intermediate"


def null_control_passes(mean_abs_error: float, share_units_high_k: float) -> bool:
    return mean_abs_error < 0.25 and share_units_high_k < 0.01


def positive_control_passes(share_networks_high_k: float) -> bool:
    return share_networks_high_k >= 0.25


def falsifier_holds(lowest_agreement: float) -> bool:
    return lowest_agreement >= 0.95


def decide(plan: Plan, summary: Summary) -> dict[str, Any]:
    def row(cell: Cell, unit: str, method: str = "psis") -> Row | None:
        found = summary.get((cell, unit, "M1", method))
        return found if found and found["networks"] else None

    def applied(found: Row | None, outcome: str, rule: Any, *measures: str) -> dict[str, Any]:
        values = {
            name + suffix: found and found[name + suffix]
            for name in measures
            for suffix in ("", "_mcse")
        }
        return values | {outcome: found and rule(*(found[name] for name in measures))}

    def judged(method: str) -> dict[str, Any]:
        return applied(
            row(PRIMARY_CELL, "study", method),
            "verdict",
            verdict,
            "mean_abs_error",
            "sign_agreement",
        )

    by_study = [found for cell in plan.cells if (found := row(cell, "study"))]
    worst = min(by_study, key=lambda found: found["same_choice_as_pointwise"], default=None)
    return {
        "format_version": FORMAT_VERSION,
        "registered": not plan.departures(),
        "departures": plan.departures(),
        "plan": vars(plan),
        "failed_replicates": sum(
            summary[cell, "study", "M1", "psis"]["failed"] for cell in plan.cells
        ),
        "primary": judged("psis"),
        "repair": {method: judged(method) for method in REPAIRS},
        "null_control": applied(
            row(NULL_CELL, "pointwise"),
            "passed",
            null_control_passes,
            "mean_abs_error",
            "share_units_high_k",
        ),
        "positive_control": applied(
            row(PRIMARY_CELL, "study"), "passed", positive_control_passes, "share_networks_high_k"
        ),
        "falsifier": applied(worst, "holds", falsifier_holds, "same_choice_as_pointwise")
        | {"worst_cell": worst and {name: worst[name] for name in Cell._fields}},
    }
