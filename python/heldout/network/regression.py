"""A network's regression design: one row per arm, and the patients around their arms' means."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from .._base.types import Flags, Floats

NO_EFFECT = -1
"""In `Design.effect_of`, for an arm that effects are measured from."""


class Coefficient(NamedTuple):
    """A treatment effect, a covariate's slope, or both at once: an interaction."""

    treatment: str | None = None
    """For an interaction that a class shares, the name of the class."""
    covariate: str | None = None
    shared: bool = False
    """An interaction that every treatment but the reference has."""
    members: tuple[str, ...] = ()
    """The treatments of that class."""
    versus: str | None = None
    """What an unrelated mean effect is against."""

    @property
    def name(self) -> str:
        """Its key in a fit's `parameters`."""
        if self.versus is not None:
            return f"d[{self.treatment} vs {self.versus}]"
        if self.covariate is None:
            return f"d[{self.treatment}]"
        if self.shared:
            return f"beta[{self.covariate}:treatment]"
        if self.treatment is None:
            return f"beta[{self.covariate}]"
        return f"beta[{self.covariate}:{self.treatment}]"

    def applies_to(self, treatment: str, reference: str) -> bool:
        if self.shared:
            return treatment != reference
        return self.treatment is None or treatment in (self.members or (self.treatment,))


class Variable(NamedTuple):
    """A covariate as the user names it."""

    name: str
    levels: tuple[str, ...] = ()
    """Of a categorical one. The first has no column."""
    distribution: str | None = None
    """Over the patients of an aggregate arm. None if they all have its one value."""
    upper: float = 1.0
    """Where a logit-normal ends: 100 for a percentage."""

    @property
    def columns(self) -> list[str]:
        return [f"{self.name}={level}" for level in self.levels[1:]] if self.levels else [self.name]


class Patients(NamedTuple):
    """The patients of one arm, or points that stand for them."""

    arm: int
    outcome: Floats
    """0 or 1, or a continuous outcome minus the arm's mean. Points have none."""
    covariates: list[Floats]
    """Each column, minus the arm's mean."""
    coefficients: list[list[int]]
    """For each column, the positions of the coefficients that it multiplies in this arm."""
    offsets: Floats | None = None
    """The log of each one's follow-up, minus the arm's mean of that."""


@dataclass(frozen=True, eq=False)
class Terms:
    """What the linear predictor holds, besides the baselines and random effects."""

    reference: str
    coefficients: list[Coefficient]
    """In an order that does not depend on the tables' rows."""
    variables: list[Variable]
    centres: dict[str, float]
    """For each of the variables' columns, where it is centred, and so where effects apply."""

    @property
    def is_consistent(self) -> bool:
        return self.coefficients[0].versus is None

    def applies(self, treatments: Sequence[str]) -> Flags:
        """Treatments x coefficients."""
        by_name = {
            name: [own.applies_to(name, self.reference) for own in self.coefficients]
            for name in set(treatments)
        }
        return np.array([by_name[name] for name in treatments])

    @cached_property
    def multiplies(self) -> Flags:
        """Columns x coefficients."""
        flags = [[own.covariate == name for own in self.coefficients] for name in self.centres]
        return np.array(flags, bool).reshape(len(self.centres), len(self.coefficients))

    def rows(self, treatments: Sequence[str], x: Floats) -> Floats:
        """Treatments x coefficients, at centred covariates: one set, or a row for each."""
        factors = np.nan_to_num(x) @ self.multiplies + ~self.multiplies.any(axis=0)
        rows: Floats = self.applies(treatments) * factors
        return rows

    def to_record(self) -> dict[str, Any]:
        return {
            "reference": self.reference,
            "coefficients": [own._asdict() for own in self.coefficients],
            "variables": [own._asdict() for own in self.variables],
            "centres": self.centres,
        }

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Terms:
        coefficients = [Coefficient(**own) for own in record["coefficients"]]
        variables = [Variable(**own) for own in record["variables"]]
        return cls(record["reference"], coefficients, variables, record["centres"])


@dataclass(frozen=True, eq=False)
class Design:
    """Arms are numbered study by study, each baseline arm first. Studies with patients lead."""

    terms: Terms
    arms: list[tuple[str, str]]
    """Each one's study and treatment."""
    ends: list[int]
    """One past each study's last arm."""
    rows: Floats
    """Arms x coefficients."""
    effect_of: list[int]
    """For each arm, the position of its treatment's coefficient."""
    x: Floats
    """Arms x columns: the covariates' means, centred. NaN where they cancel, and were not given."""
    y: list[float]
    """Each arm's mean, its difference from the baseline, or its events."""
    sizes: list[float]
    """Each arm's trials, exposure or number of patient rows. Otherwise 0."""
    offsets: list[float]
    """Each arm's log follow-up. Empty unless the link uses that."""
    covariances: list[list[float]]
    """For each study, the known sampling covariance of its `y`, row after row."""
    has_levels: list[bool]
    """For each study, whether it reports its arms' own outcomes."""
    patients: list[Patients]
    averaged: list[Patients]
    """The aggregate arms whose probability is a mean over points."""
    correlation: Floats
    """Variables x variables, of the copula behind those points."""

    @cached_property
    def arms_by_study(self) -> list[range]:
        return [range(start, end) for start, end in pairwise([0, *self.ends])]

    @cached_property
    def studies(self) -> list[str]:
        return [self.arms[arms[0]][0] for arms in self.arms_by_study]

    @cached_property
    def treatments(self) -> list[str]:
        """The reference, and then the others as they first appear."""
        return list(dict.fromkeys([self.terms.reference, *(name for _, name in self.arms)]))

    def treatments_of(self, study: int) -> list[str]:
        return [self.arms[arm][1] for arm in self.arms_by_study[study]]

    def regrouped(self, groups: Mapping[int, Sequence[Sequence[int]]]) -> Design:
        """Each of these studies becomes one for each group of positions. Its other arms go."""
        ends, covariances, has_levels = [], [], []
        chosen: list[int] = []
        for study, arms in enumerate(self.arms_by_study):
            whole = self.covariances[study]
            for positions in groups.get(study, [range(len(arms))]):
                chosen += [arms[at] for at in positions]
                ends.append(len(chosen))
                covariances.append([whole[a * len(arms) + b] for a in positions for b in positions])
                has_levels.append(self.has_levels[study])

        def renumbered(members: Sequence[Patients]) -> list[Patients]:
            by_arm = {own.arm: own for own in members}
            return [by_arm[arm]._replace(arm=at) for at, arm in enumerate(chosen) if arm in by_arm]

        return replace(
            self,
            arms=[self.arms[arm] for arm in chosen],
            ends=ends,
            rows=self.rows[chosen],
            effect_of=[self.effect_of[arm] for arm in chosen],
            x=self.x[chosen],
            y=[self.y[arm] for arm in chosen],
            sizes=[self.sizes[arm] for arm in chosen],
            offsets=[self.offsets[arm] for arm in chosen] if self.offsets else [],
            covariances=covariances,
            has_levels=has_levels,
            patients=renumbered(self.patients),
            averaged=renumbered(self.averaged),
        )

    def to_record(self) -> dict[str, Any]:
        """Built-in values and arrays."""
        return {name: getattr(self, name) for name in self.__dataclass_fields__} | {
            "terms": self.terms.to_record(),
            "patients": [own._asdict() for own in self.patients],
            "averaged": [own._asdict() for own in self.averaged],
        }

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Design:
        fields = dict(record)
        fields["terms"] = Terms.from_record(record["terms"])
        for name in ("patients", "averaged"):
            fields[name] = [Patients(**own) for own in record[name]]
        return cls(**fields)
