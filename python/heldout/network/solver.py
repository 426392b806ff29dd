"""A network's model as plain data, from which the core's fit is built and rebuilt."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .. import _core
from .._base.core_networks import Check, Draws
from .._base.types import Floats, Indices
from .evidence import Evidence
from .prior import Priors
from .regression import Design
from .summaries import Parameter

type CoreFit = _core.ContinuousNetwork | _core.CountNetwork


@dataclass(eq=False)
class Solver:
    """The core's fit is not stored in a pickle. The same seed gives it again."""

    link: str
    design: Design
    priors: Priors
    n_draws: int
    seed: int

    def __post_init__(self) -> None:
        self._core_fit: CoreFit | None = None
        self.checks: list[Check] | None = None
        """Those of its studies, once they have been asked for."""

    @property
    def has_counts(self) -> bool:
        return self.link != "identity"

    @property
    def has_sigma(self) -> bool:
        return bool(self.design.patients) and not self.has_counts

    @cached_property
    def evidence(self) -> Evidence:
        return Evidence(self.design, self.link)

    def core_fit(self, threads: int | None, similar: CoreFit | None = None) -> CoreFit:
        """Built on first use, and sooner from a fit that has many of the same studies."""
        if self._core_fit is None:
            self._core_fit = self._build(threads, similar)
        return self._core_fit

    def _build(self, threads: int | None, similar: CoreFit | None) -> CoreFit:
        # Contrasts alone are normal on any scale, and so need no sampling.
        if not (self.has_counts and any(self.design.has_levels)):
            return _core.ContinuousNetwork(self.design, self.priors, threads)
        return _core.CountNetwork(
            self.design,
            self.priors,
            link=self.link,
            n_draws=self.n_draws,
            seed=self.seed,
            similar=similar if isinstance(similar, _core.CountNetwork) else None,
            threads=threads,
        )

    def combinations(
        self, rows: Floats, threads: int | None, *, in_new_study: bool = False
    ) -> list[Parameter]:
        """Of each row times the coefficients."""
        found = self.core_fit(threads).combinations(
            np.ascontiguousarray(rows), in_new_study, threads
        )
        return [Parameter(**own) for own in found]

    def draws(self, count: int, threads: int | None, study: int | None = None) -> Draws:
        """In order of tau. The coefficients are draws x coefficients."""
        fit = self.core_fit(threads)
        if isinstance(fit, _core.CountNetwork):
            draws = fit.draws(count, study, threads)
        else:
            draws = fit.draws(count, study, self.seed, threads)
        draws["coefficients"] = draws["coefficients"].reshape(count, -1)
        return draws

    def shuffled(self, count: int) -> Indices:
        """A random order for that many draws."""
        return np.random.default_rng(self.seed).permutation(count)

    def to_record(self) -> dict[str, Any]:
        """Built-in values and arrays."""
        return {
            "link": self.link,
            "design": self.design.to_record(),
            "priors": self.priors.to_record(),
            "n_draws": self.n_draws,
            "seed": self.seed,
        }

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Solver:
        design, priors = Design.from_record(record["design"]), Priors.from_record(record["priors"])
        return cls(record["link"], design, priors, record["n_draws"], record["seed"])
