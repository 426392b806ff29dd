"""A network's model as plain data, from which the core's fit is built and rebuilt."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from .. import _core
from .prior import Priors
from .regression import Design

CoreFit: TypeAlias = _core.ContinuousNetwork | _core.CountNetwork


@dataclass(eq=False)
class Solver:
    """The core's fit is not stored in a pickle. The same seed gives it again."""

    family: str
    design: Design
    priors: Priors
    n_draws: int
    seed: int

    def __post_init__(self) -> None:
        self._core_fit: CoreFit | None = None

    def core_fit(self, threads: int | None) -> CoreFit:
        """Built on first use."""
        if self._core_fit is None:
            self._core_fit = self._build(threads)
        return self._core_fit

    def _build(self, threads: int | None) -> CoreFit:
        if self.family == "normal":
            return _core.ContinuousNetwork(self.design, self.priors, threads)
        return _core.CountNetwork(
            self.design,
            self.priors,
            family=self.family,
            n_draws=self.n_draws,
            seed=self.seed,
            threads=threads,
        )

    def to_record(self) -> dict[str, Any]:
        """Built-in values and arrays."""
        return {
            "family": self.family,
            "design": self.design.to_record(),
            "priors": self.priors.to_record(),
            "n_draws": self.n_draws,
            "seed": self.seed,
        }

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "Solver":
        design, priors = Design.from_record(record["design"]), Priors.from_record(record["priors"])
        return cls(record["family"], design, priors, record["n_draws"], record["seed"])
