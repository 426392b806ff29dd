"""From the density of a transformed outcome to that of the outcome itself."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._base.arguments import finite
from .._base.types import Floats, Indices, Numbers
from ..results.alignment import aligned_numbers, is_scalar
from ..results.elpd import Elpd
from ..sources.description import Description


class Jacobian(NamedTuple):
    """It is the same for every draw, so it moves the scores and leaves the weights as they are."""

    by_observation: Floats | None
    cautions: tuple[str, ...] = ()

    @classmethod
    def of(cls, given: Numbers | None, about: Description) -> Jacobian:
        if given is None:
            return cls(None)
        closed = about.without_gaps("log_jacobian", given)
        values = aligned_numbers("log_jacobian", closed, about.observations, scalar=True)
        terms = finite("log_jacobian", values, "observation")
        if not is_scalar(given) or len(terms) == 1 or not terms.any():
            return cls(terms)
        caution = (
            f"log_jacobian is one number, which was added to each of {len(terms):,} observations. "
            "That is right for a change of unit, and wrong for a total. Pass one per observation."
        )
        return cls(terms, (caution,))

    def of_some(self, observations: Indices) -> Jacobian:
        return (
            self
            if self.by_observation is None
            else self._replace(by_observation=self.by_observation[observations])
        )

    def applied(self, result: Elpd) -> Elpd:
        if self.by_observation is None:
            return result
        units, terms = result.units, self.by_observation
        if units.unit_of is not None:
            terms = np.bincount(
                units.unit_of, terms if units.rows is None else terms[units.rows]
            ).astype(float)
        # The values that the model saw are no longer the ones that are scored.
        moved = replace(
            result,
            elpd_i=result.elpd_i + terms,
            cautions=(*result.cautions, *self.cautions),
            units=replace(units, fingerprint=None),
        )
        if result.surrogate_i is None or not result.surrogate_i.any():
            return moved
        return replace(moved, surrogate_i=result.surrogate_i + terms)
