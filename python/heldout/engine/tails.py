"""`Tails`: how many of each unit's draws are smoothed, which depends on their efficiency."""

from typing import Literal, NamedTuple

import numpy as np

from .. import _core
from .._base.arguments import floats, whole_number
from .._base.types import Floats, Indices, Numbers
from ..results.alignment import aligned_numbers, is_scalar
from ..results.layout import Layout
from ..sources.description import Description
from ..sources.weights import Weights

type REff = Numbers | Literal["auto"]


class Tails(NamedTuple):
    """Unlike the core's rule, this can be sent to another process."""

    r_eff: float | Floats | None = 1.0
    """None means that it is estimated from the chains."""
    n_chains: int = 1
    tail_len: int | None = None
    drop_ties: bool = False
    weights: Weights | None = None
    """The draws' own."""

    @classmethod
    def of(
        cls, about: Description, units: Layout, r_eff: REff = 1.0, tail_len: int | None = None
    ) -> Tails:
        weights = about.draws.weights
        if weights is not None and weights.refusal is not None:
            raise ValueError(weights.refusal)
        return cls._of_efficiency(about, units, r_eff, tail_len)._replace(weights=weights)

    @classmethod
    def _of_efficiency(
        cls, about: Description, units: Layout, r_eff: REff, tail_len: int | None
    ) -> Tails:
        if tail_len is not None:
            tail_len = whole_number("tail_len", tail_len, 0)
        if isinstance(r_eff, str):
            if r_eff != "auto":
                raise ValueError(
                    f'r_eff must be a number, one number per unit or "auto"; got {r_eff!r}'
                )
            remedy = "use r_eff=relative_eff(log_lik, chain_id)"
            return cls(None, about.draws.require_chains(about.name, remedy), tail_len)
        shape = about.draws.shape
        # With more chains than draws, they may be R's draws x chains, and are not compared.
        n_chains = shape[0] if len(shape) == 2 and shape[0] <= shape[1] else 1
        if about.draws.n_chains == 1:
            n_chains = 2  # A lone chain's halves are compared.
        if type(r_eff) is float:
            return cls(r_eff, n_chains, tail_len)
        if is_scalar(r_eff):
            return cls(float(floats("r_eff", r_eff)), n_chains, tail_len)
        per_unit = aligned_numbers("r_eff", r_eff, units, "held-out unit")
        return cls(per_unit.copy(), n_chains, tail_len)

    def of_units(self, units: slice | Indices) -> Tails:
        """For a part of the job."""
        if isinstance(self.r_eff, np.ndarray):
            return self._replace(r_eff=self.r_eff[units])
        return self

    def rule(self, n_draws: int, n_units: int) -> _core.TailRule:
        return _core.TailRule(
            n_draws,
            n_units,
            r_eff=self.r_eff,
            n_chains=self.n_chains,
            tail_len=self.tail_len,
            drop_ties=self.drop_ties,
            draw_weights=self._draw_weights(),
        )

    def _draw_weights(self) -> _core.DrawWeights | None:
        if self.weights is None or self.weights.log is None:
            return None
        # A mixture's ratios are bounded, so smoothing would only bias them.
        return _core.DrawWeights(self.weights.log, not self.weights.is_mixture)

    @property
    def is_mixture(self) -> bool:
        return self.weights is not None and self.weights.is_mixture

    @property
    def approximation_k(self) -> float | None:
        """The Pareto k of the draws' own weights."""
        weights = None if self.is_mixture else self._draw_weights()
        return None if weights is None else weights.pareto_k

    def cautions(self, n_draws: int) -> tuple[str, ...]:
        return (*self._weight_cautions(n_draws), *self._efficiency_cautions(n_draws))

    def _weight_cautions(self, n_draws: int) -> tuple[str, ...]:
        if self.weights is None:
            return ()
        if self.weights.doubt is not None:
            return (self.weights.doubt,)
        k, threshold = self.approximation_k, _core.k_threshold(n_draws)
        if k is None or not k > threshold:
            return ()
        return (
            f"The draws' own weights have a Pareto k of {k:.2f}, above {threshold:.2f}: the "
            "approximation is too far from the posterior for weights to correct it, so no unit is "
            "reliable. Use a better one, or sample the model.",
        )

    def _efficiency_cautions(self, n_draws: int) -> tuple[str, ...]:
        """An estimated r_eff flags its own units. One that is given may be a mere assumption."""
        if self.r_eff is None or (isinstance(self.r_eff, float) and self.r_eff >= 1):
            return ()
        lowest = float(np.min(self.r_eff)) * n_draws
        if lowest >= _core.min_effective_draws(n_draws):
            return ()
        return (
            f"By the r_eff given, the {n_draws} draws are worth as few as {lowest:.2g} independent "
            "ones, which is too few to trust. Check the sampler's convergence.",
        )
