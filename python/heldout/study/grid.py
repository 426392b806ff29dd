"""The study's factors, and the registered plan."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .. import _core
from .._base.arguments import finite, one_of, require_all, seed_value, whole_number

MODELS = ("M0", "M1")
MAX_TAU = 100.0


class Cell(NamedTuple):
    ipd_studies: int
    tau: float
    leverage: str

    def describe(self) -> str:
        return f"{self.ipd_studies} IPD, tau {self.tau:g}, leverage {self.leverage}"


PRIMARY_CELL = Cell(1, 0.3, "one")
NULL_CELL = Cell(6, 0.0, "none")


@dataclass(frozen=True)
class Plan:
    """What to simulate. The defaults are the registered run."""

    replicates: int = 400
    draws: int = 2000
    seed: int = 0
    ipd_studies: tuple[int, ...] = (1, 3, 6)
    tau: tuple[float, ...] = (0.0, 0.3)
    leverage: tuple[str, ...] = ("none", "one")

    def __post_init__(self) -> None:
        checked = {
            "replicates": whole_number("replicates", self.replicates, 2, 10**6),
            # With fewer draws no tail can be fitted.
            "draws": whole_number("draws", self.draws, 21, 200_000),
            "seed": seed_value(self.seed),
            "ipd_studies": _levels(
                "ipd_studies",
                self.ipd_studies,
                lambda level: whole_number("ipd_studies", level, 0, _core.STUDY_N_STUDIES),
            ),
            "tau": _levels("tau", self.tau, _tau),
            "leverage": _levels(
                "leverage", self.leverage, lambda level: one_of("leverage", level, ("none", "one"))
            ),
        }
        self.__dict__.update(checked)

    @property
    def cells(self) -> list[Cell]:
        return list(
            itertools.starmap(Cell, itertools.product(self.ipd_studies, self.tau, self.leverage))
        )

    def departures(self, other: "Plan | None" = None) -> list[str]:
        """How this differs from another plan; by default, from the registered one."""
        theirs = vars(other or Plan())
        return [
            f"{name} {value}, not {theirs[name]}"
            for name, value in vars(self).items()
            if value != theirs[name]
        ]


def _tau(level: Any) -> float:
    tau = finite("tau", level)
    require_all("tau", tau, (tau >= 0) & (tau <= MAX_TAU), f"between 0 and {MAX_TAU:g}")
    return float(tau) + 0.0


def _levels(name: str, levels: Any, check: Callable[[Any], Any]) -> tuple[Any, ...]:
    given = [levels] if np.ndim(levels) == 0 else levels
    if not len(given):
        raise ValueError(f"{name} needs at least one level")
    return tuple(sorted(set(map(check, given))))
