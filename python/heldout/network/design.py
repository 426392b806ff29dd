"""A network's regression design: one row per arm, and the patients around their arms' means."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .._base.types import Floats
from .studies import Study, mean

MAX_COEFFICIENTS = 1000


@dataclass(frozen=True)
class Coefficient:
    """A treatment effect, a covariate's slope, or both at once: an interaction."""

    treatment: str | None = None
    covariate: str | None = None
    shared: bool = False
    """An interaction that every treatment but the reference has."""

    @property
    def name(self) -> str:
        if self.covariate is None:
            return f"d[{self.treatment}]"
        partner = "treatment" if self.shared else self.treatment
        return f"beta[{self.covariate}{'' if partner is None else ':' + partner}]"


@dataclass(frozen=True)
class Design:
    """The first six fields are read by the core. Arms run study by study, baseline first."""

    ends: list[int]
    rows: Floats
    y: list[float]
    covariances: list[list[float]]
    has_levels: list[bool]
    patients: list[tuple[int, list[Floats], list[list[int]]]]
    coefficients: list[Coefficient]
    centres: dict[str, float]
    """Where each covariate is centred, and so where treatment effects apply."""
    spreads: dict[str, float]
    absorbed: list[str]
    """Covariates that vary within no study, so that the baselines take up their main effect."""


def _covariate(studies: Sequence[Study], name: str, is_modifier: bool) -> list[list[Floats]]:
    """For each study and arm, the covariate's value for each patient, or its one mean."""
    columns = {}
    for table in {id(study.table): study.table for study in studies}.values():
        column = (
            f"{name}_mean"
            if table.kind != "ipd" and not table.has(name) and table.has(f"{name}_mean")
            else name
        )
        if table.kind == "contrasts" and not is_modifier and not table.has(column):
            # A prognostic effect cancels from a contrast.
            columns[id(table)] = np.full(len(table), np.nan)
            continue
        table.sheet.position(column)
        table.load([column])
        columns[id(table)] = table.checked(column)
    values = [[columns[id(study.table)][rows] for rows in study.rows] for study in studies]
    for study, own in zip(studies, values, strict=True):
        if (study.sizes is not None or study.table.kind == "contrasts") and np.ptp(own) > 0:
            raise study.error(
                f"{name} differs between its rows, but for counts and contrasts a covariate must "
                "have one value per study"
            )
    return values


def build(
    studies: Sequence[Study],
    treatments: Sequence[str],
    covariates: Sequence[str],
    modifiers: Sequence[str],
    shared: bool,
) -> Design:
    """`treatments` starts with the reference."""
    ends = np.cumsum([len(study.treatments) for study in studies])
    starts = np.concatenate([[0], ends[:-1]])
    baseline_of = starts.repeat(ends - starts)
    number = {name: at for at, name in enumerate(treatments)}
    treatment_of = np.array([number[name] for study in studies for name in study.treatments])
    names = list(dict.fromkeys([*covariates, *modifiers]))
    if (
        len(treatments) - 1 + len(names) + len(modifiers) * (1 if shared else len(treatments) - 1)
        > MAX_COEFFICIENTS
    ):
        raise ValueError(
            f"{len(treatments)} treatments and {len(names)} covariates give more than the limit "
            f"of {MAX_COEFFICIENTS} coefficients"
        )
    treated = (treatment_of[:, None] == np.arange(1, len(treatments))).astype(float)
    coefficients = [Coefficient(name) for name in treatments[1:]]
    blocks = [treated - treated[baseline_of]]
    in_ipd = np.flatnonzero(
        [study.table.kind == "ipd" for study in studies for _ in study.treatments]
    )
    patients: list[tuple[int, list[Floats], list[list[int]]]] = [
        (arm, [], []) for arm in in_ipd.tolist()
    ]
    centres, spreads, absorbed = {}, {}, []

    for name in names:
        values = [own for study in _covariate(studies, name, name in modifiers) for own in study]
        means = np.array([mean(own) for own in values])
        by_study = np.add.reduceat(means, starts) / (ends - starts)
        centres[name] = mean(by_study[~np.isnan(by_study)]) if not np.isnan(by_study).all() else 0.0
        x = np.nan_to_num(means - centres[name])
        within = [float(values[arm].var()) if np.ptp(values[arm]) else 0.0 for arm in in_ipd]
        spreads[name] = float(np.sqrt(np.mean(x**2) + (np.mean(within) if within else 0))) or 1.0
        # For each arm, which of this covariate's coefficients apply.
        applies, first = [], len(coefficients)
        if any(within) or (x != x[baseline_of]).any():
            coefficients.append(Coefficient(covariate=name))
            applies.append(np.ones((len(x), 1)))
        else:
            absorbed.append(name)
        if name in modifiers:
            coefficients += (
                [Coefficient(None, name, shared=True)]
                if shared
                else [Coefficient(other, name) for other in treatments[1:]]
            )
            applies.append(treated.sum(axis=1, keepdims=True) if shared else treated)
        if applies:
            applying = np.hstack(applies)
            blocks.append(applying * x[:, None])
            for arm, columns, own in patients:
                columns.append(values[arm] - means[arm])
                own.append((first + np.flatnonzero(applying[arm])).tolist())

    y = np.concatenate([study.y for study in studies])
    outcomes = (
        study.table.columns["y"][rows]
        for study in studies
        if study.table.kind == "ipd"
        for rows in study.rows
    )
    for (arm, columns, _), outcome in zip(patients, outcomes, strict=True):
        columns.append(outcome - y[arm])
    rows = np.hstack(blocks)
    has_levels = [study.table.kind != "contrasts" and study.sizes is None for study in studies]
    if studies[0].sizes is not None:
        rows -= rows[baseline_of]
    covariances = [study.covariance.ravel().tolist() for study in studies]
    return Design(
        ends.tolist(),
        rows,
        y.tolist(),
        covariances,
        has_levels,
        patients,
        coefficients,
        centres,
        spreads,
        absorbed,
    )
