"""What a run found: the contents of decision.json. Whatever was not run is None."""

from typing import TypedDict, cast

from .._base.formats import FORMAT_VERSION, jsonable
from . import rules
from .grid import NULL_CELL, PRIMARY_CELL, Cell, Plan
from .measures import UNKNOWN, Summary
from .replicates import REGISTERED_METHOD, STUDY_METHODS

REPAIRS = ("integrated", "integrated_refit")


class Levels(TypedDict):
    ipd_studies: int
    tau: float
    leverage: str


class Judgement(TypedDict):
    """One method at the study unit, in one cell."""

    mean_abs_error: float | None
    mean_abs_error_mcse: float | None
    sign_agreement: float | None
    sign_agreement_mcse: float | None
    verdict: str | None


class CellJudgement(Judgement):
    cell: Levels


class AllCells(TypedDict):
    """One method at the study unit, over every cell that has results."""

    verdict: str
    """That of its worst cell."""
    n_cells: dict[str, int]
    largest_error: CellJudgement
    lowest_agreement: CellJudgement
    cells: list[CellJudgement]


class NullControl(TypedDict):
    mean_abs_error: float | None
    mean_abs_error_mcse: float | None
    share_units_high_k: float | None
    share_units_high_k_mcse: float | None
    passed: bool | None


class PositiveControl(TypedDict):
    share_networks_high_k: float | None
    share_networks_high_k_mcse: float | None
    passed: bool | None


class Falsifier(TypedDict):
    same_choice_as_pointwise: float | None
    same_choice_as_pointwise_mcse: float | None
    holds: bool | None
    worst_cell: Levels | None


class CellPower(TypedDict):
    """The shares of a cell's networks in which each unit's exact elpd picks the true model."""

    cell: Levels
    pointwise: float
    pointwise_mcse: float | None
    study: float
    study_mcse: float | None


class Power(TypedDict):
    """The numbers of cells where the study unit picks the true model less, as, and more often."""

    study_less_often: int
    study_as_often: int
    study_more_often: int
    widest_gap: CellPower
    """Where the study unit is furthest behind the pointwise unit."""
    cells: list[CellPower]


class Decision(TypedDict):
    format_version: int
    registered: bool
    departures: list[str]
    plan: dict[str, object]
    failed_replicates: int
    primary: Judgement
    repair: dict[str, Judgement]
    null_control: NullControl
    positive_control: PositiveControl
    falsifier: Falsifier
    all_cells: dict[str, AllCells] | None
    picks_true_model: Power | None


def decide(plan: Plan, summary: Summary) -> Decision:
    cells = [cell for cell in plan.cells if summary.has_results(cell)]
    all_cells = None
    if cells:
        all_cells = {method: _judge_all(summary, cells, method) for method in STUDY_METHODS}
    decision = Decision(
        format_version=FORMAT_VERSION,
        registered=not plan.departures(),
        departures=plan.departures(),
        plan=vars(plan),
        failed_replicates=sum(summary.count(cell, "failed") for cell in plan.cells),
        primary=_judge(summary, PRIMARY_CELL, REGISTERED_METHOD),
        repair={method: _judge(summary, PRIMARY_CELL, method) for method in REPAIRS},
        null_control=_null_control(summary),
        positive_control=_positive_control(summary),
        falsifier=_falsifier(summary, cells),
        all_cells=all_cells,
        picks_true_model=_power(summary, cells) if cells else None,
    )
    # This turns each NaN into None.
    return cast(Decision, jsonable(decision))


def _levels(cell: Cell) -> Levels:
    return Levels(ipd_studies=cell.ipd_studies, tau=cell.tau, leverage=cell.leverage)


def _judge(summary: Summary, cell: Cell, method: str) -> Judgement:
    error = summary.estimate(cell, "study", "mean_abs_error", method)
    agreement = summary.estimate(cell, "study", "sign_agreement", method)
    return Judgement(
        mean_abs_error=error.value,
        mean_abs_error_mcse=error.mcse,
        sign_agreement=agreement.value,
        sign_agreement_mcse=agreement.mcse,
        verdict=rules.verdict(error.value, agreement.value) if summary.has_results(cell) else None,
    )


def _judge_all(summary: Summary, cells: list[Cell], method: str) -> AllCells:
    def error(cell: Cell) -> float:
        return summary.estimate(cell, "study", "mean_abs_error", method).value

    def agreement(cell: Cell) -> float:
        return summary.estimate(cell, "study", "sign_agreement", method).value

    judged: dict[Cell, CellJudgement] = {
        cell: {"cell": _levels(cell), **_judge(summary, cell, method)} for cell in cells
    }
    verdicts = [rules.verdict(error(cell), agreement(cell)) for cell in cells]
    return AllCells(
        verdict=max(verdicts, key=rules.VERDICTS.index),
        n_cells={verdict: verdicts.count(verdict) for verdict in rules.VERDICTS},
        largest_error=judged[max(cells, key=error)],
        lowest_agreement=judged[min(cells, key=agreement)],
        cells=list(judged.values()),
    )


def _null_control(summary: Summary) -> NullControl:
    error = summary.estimate(NULL_CELL, "pointwise", "mean_abs_error")
    high_k = summary.estimate(NULL_CELL, "pointwise", "share_units_high_k")
    passed = rules.null_control_passes(error.value, high_k.value)
    return NullControl(
        mean_abs_error=error.value,
        mean_abs_error_mcse=error.mcse,
        share_units_high_k=high_k.value,
        share_units_high_k_mcse=high_k.mcse,
        passed=passed if summary.has_results(NULL_CELL) else None,
    )


def _positive_control(summary: Summary) -> PositiveControl:
    high_k = summary.estimate(PRIMARY_CELL, "study", "share_networks_high_k")
    passed = rules.positive_control_passes(high_k.value)
    return PositiveControl(
        share_networks_high_k=high_k.value,
        share_networks_high_k_mcse=high_k.mcse,
        passed=passed if summary.has_results(PRIMARY_CELL) else None,
    )


def _falsifier(summary: Summary, cells: list[Cell]) -> Falsifier:
    agreement = {
        cell: summary.estimate(cell, "study", "same_choice_as_pointwise") for cell in cells
    }
    worst = min(cells, key=lambda cell: agreement[cell].value, default=None)
    lowest = UNKNOWN if worst is None else agreement[worst]
    return Falsifier(
        same_choice_as_pointwise=lowest.value,
        same_choice_as_pointwise_mcse=lowest.mcse,
        holds=None if worst is None else rules.falsifier_holds(lowest.value),
        worst_cell=None if worst is None else _levels(worst),
    )


def _power(summary: Summary, cells: list[Cell]) -> Power:
    shares = [_cell_power(summary, cell) for cell in cells]
    return Power(
        study_less_often=sum(share["study"] < share["pointwise"] for share in shares),
        study_as_often=sum(share["study"] == share["pointwise"] for share in shares),
        study_more_often=sum(share["study"] > share["pointwise"] for share in shares),
        widest_gap=max(shares, key=lambda share: share["pointwise"] - share["study"]),
        cells=shares,
    )


def _cell_power(summary: Summary, cell: Cell) -> CellPower:
    pointwise = summary.estimate(cell, "pointwise", "exact_picks_m1")
    study = summary.estimate(cell, "study", "exact_picks_m1")
    return CellPower(
        cell=_levels(cell),
        pointwise=pointwise.value,
        pointwise_mcse=pointwise.mcse,
        study=study.value,
        study_mcse=study.mcse,
    )
