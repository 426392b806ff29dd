"""The study's factors, and the registered plan."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .. import _core
from .._base.arguments import finite, one_of, require_all, seed_value, whole_number

N_STUDIES = len(_core.STUDY_DESIGN["studies"])
LEVERAGE_LEVELS = ("none", "one")

MIN_REPLICATES = 2  # A Monte Carlo SE needs two.
MAX_REPLICATES = 10**6  # A cell's results then take about 1 GB.
MIN_DRAWS = 21  # With fewer, the tail is too short to fit.
MAX_DRAWS = 200_000  # Each thread then takes about 80 MB.
MAX_TAU = 100.0  # Already hundreds of times any treatment effect of the design.


class Cell(NamedTuple):
    """One combination of the factors' levels."""

    ipd_studies: int
    """How many studies report individual patient data (IPD)."""
    tau: float
    """The SD of the studies' deviations from the common treatment effect."""
    leverage: str
    """With "one", one study is large and far from the others on the covariate."""

    @property
    def has_leverage(self) -> bool:
        return self.leverage == "one"

    def describe(self) -> str:
        return f"{self.ipd_studies} IPD, tau {self.tau:g}, leverage {self.leverage}"


PRIMARY_CELL = Cell(ipd_studies=1, tau=0.3, leverage="one")
NULL_CELL = Cell(ipd_studies=N_STUDIES, tau=0.0, leverage="none")


@dataclass(frozen=True)
class Plan:
    """What to simulate. The defaults are the registered run. Levels are kept as sorted tuples."""

    replicates: int = 400
    draws: int = 2000
    seed: int = 0
    ipd_studies: Sequence[int] = (1, 3, 6)
    tau: Sequence[float] = (0.0, 0.3)
    leverage: Sequence[str] = LEVERAGE_LEVELS

    def __post_init__(self) -> None:
        checked = {
            "replicates": whole_number(
                "replicates", self.replicates, MIN_REPLICATES, MAX_REPLICATES
            ),
            "draws": whole_number("draws", self.draws, MIN_DRAWS, MAX_DRAWS),
            "seed": seed_value(self.seed),
            "ipd_studies": _levels("ipd_studies", self.ipd_studies, _checked_ipd_studies),
            "tau": _levels("tau", self.tau, _checked_tau),
            "leverage": _levels("leverage", self.leverage, _checked_leverage),
        }
        for name, value in checked.items():
            object.__setattr__(self, name, value)

    @property
    def cells(self) -> list[Cell]:
        combinations = itertools.product(self.ipd_studies, self.tau, self.leverage)
        return [Cell(*levels) for levels in combinations]

    def departures(self, other: Plan | None = None) -> list[str]:
        """How this differs from another plan; by default, from the registered one."""
        theirs = vars(other or Plan())
        return [
            f"{name} {value}, not {theirs[name]}"
            for name, value in vars(self).items()
            if value != theirs[name]
        ]


def _levels[Level: (int, float, str)](
    name: str, levels: Sequence[Level], check: Callable[[object], Level]
) -> tuple[Level, ...]:
    """A single level may be given bare."""
    given: Sequence[object] = [levels] if np.ndim(levels) == 0 else levels
    if len(given) == 0:
        raise ValueError(f"{name} needs at least one level")
    return tuple(sorted({check(level) for level in given}))


def _checked_ipd_studies(level: object) -> int:
    return whole_number("ipd_studies", level, 0, N_STUDIES)


def _checked_tau(level: object) -> float:
    tau = finite("tau", level)
    require_all("tau", tau, (tau >= 0) & (tau <= MAX_TAU), f"between 0 and {MAX_TAU:g}")
    return abs(float(tau))  # -0.0 would name another cell's file than 0.0.


def _checked_leverage(level: object) -> str:
    return one_of("leverage", level, LEVERAGE_LEVELS)
