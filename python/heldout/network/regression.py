"""A network's regression design: one row per arm, and the patients around their arms' means."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

from .._base.types import Floats


class Coefficient(NamedTuple):
    """A treatment effect, a covariate's slope, or both at once: an interaction."""

    treatment: str | None = None
    covariate: str | None = None
    shared: bool = False
    """An interaction that every treatment but the reference has."""

    @property
    def name(self) -> str:
        """Its key in a fit's `parameters`."""
        if self.covariate is None:
            return f"d[{self.treatment}]"
        if self.shared:
            return f"beta[{self.covariate}:treatment]"
        if self.treatment is None:
            return f"beta[{self.covariate}]"
        return f"beta[{self.covariate}:{self.treatment}]"


class Patients(NamedTuple):
    """The patients of one arm. Each column is centred on the arm's mean."""

    arm: int
    outcome: Floats
    covariates: list[Floats]
    coefficients: list[list[int]]
    """For each covariate, the positions of the coefficients that it multiplies in this arm."""


@dataclass(frozen=True, eq=False)
class Design:
    """Arms are numbered study by study, each baseline arm first. Studies with patients lead."""

    ends: list[int]
    """One past each study's last arm."""
    rows: Floats
    """Arms x coefficients. For counts, they are differences from the baseline arm's."""
    y: list[float]
    """Each arm's mean, its difference from the baseline, or its events."""
    sizes: list[float]
    """Each arm's trials or exposure. Empty unless the outcome is a count."""
    covariances: list[list[float]]
    """For each study, the known sampling covariance of its `y`, row after row."""
    has_levels: list[bool]
    """For each study, whether it reports its arms' own means."""
    patients: list[Patients]
    coefficients: list[Coefficient]
    centres: dict[str, float]
    """Where each covariate is centred, and so where treatment effects apply."""
    spreads: dict[str, float]
    """Each covariate's SD."""
    absorbed: list[str]
    """Covariates that vary within no study, so that the baselines take up their main effect."""

    def arms_by_study(self) -> list[range]:
        return [range(start, end) for start, end in pairwise([0, *self.ends])]

    def to_record(self) -> dict[str, Any]:
        """Built-in values and arrays."""
        return vars(self) | {
            "patients": [own._asdict() for own in self.patients],
            "coefficients": [own._asdict() for own in self.coefficients],
        }

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "Design":
        fields = dict(record)
        fields["patients"] = [Patients(**own) for own in record["patients"]]
        fields["coefficients"] = [Coefficient(**own) for own in record["coefficients"]]
        return cls(**fields)
