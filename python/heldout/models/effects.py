"""The log-likelihood of each group with the group's own effect integrated out."""

from dataclasses import replace

import numpy as np

from .. import _core
from .._base.arguments import finite, one_of, positive, require_all
from .._base.types import Array, Floats, Group, Indices, Numbers
from ..results.alignment import aligned_numbers
from ..sources.draws import numbers_per_draw
from ..sources.inputs import DrawsLike, ObservedLike, as_source, observed_in
from ..sources.readers.reader import BLOCK_CELLS, Reader
from ..sources.roles import LINEAR_PREDICTOR, Request
from ..sources.source import Source

_OWN_ARGUMENT = {
    "normal": "sigma",
    "bernoulli": None,
    "binomial": "trials",
    "poisson": None,
    "negative_binomial": "dispersion",
}


def integrated_log_lik(
    family: str,
    y: ObservedLike,
    eta: DrawsLike,
    *,
    tau: Numbers,
    group: Group = None,
    slope: Numbers | None = None,
    trials: Numbers | None = None,
    sigma: Numbers | None = None,
    dispersion: Numbers | None = None,
) -> Source:
    """Draws x groups of log p(y_group | shared parameters), for leave-one-group-out.

    Observation i of a group has linear predictor eta_i + slope_i u, where u ~ N(0, tau^2) is
    integrated out to within 1e-6. Pass the result to `loo`; `np.asarray` gives the values.

    Parameters
    ----------
    family
        "normal", "bernoulli" or "binomial" (logit link), "poisson" or "negative_binomial" (log
        link).
    eta
        The linear predictor without the group effect, with any offset: draws x observations, or
        any other source.
    tau, sigma, dispersion
        One value, or one per draw. `sigma` is the normal family's SD. The negative binomial's
        variance is mean + mean^2 / `dispersion`.
    group
        A label per observation, or the name of a coordinate of `eta`. Without it, each observation
        has its own effect.
    slope, trials
        One value, or one per observation.

    Examples
    --------
    >>> import numpy as np, heldout
    >>> eta = np.random.default_rng(0).normal(0, 0.1, size=(1000, 1)) + np.zeros(6)
    >>> y, group = [0, 2, 1, 3, 0, 1], list("aabbcc")
    >>> source = heldout.integrated_log_lik("poisson", y, eta, tau=0.5, group=group)
    >>> result = heldout.loo(source)
    >>> result.method, result.labels.tolist()
    ('integrated', ['a', 'b', 'c'])
    """
    family = one_of("family", family, tuple(_OWN_ARGUMENT))
    for name, value in {"sigma": sigma, "trials": trials, "dispersion": dispersion}.items():
        if (value is None) == (_OWN_ARGUMENT[family] == name):
            raise ValueError(
                f"the {family} family {'needs' if value is None else 'takes no'} {name}"
            )
    source = as_source(eta, Request(LINEAR_PREDICTOR))
    about = source.description

    def per_observation(name: str, values: object, scalar: bool = True) -> Floats:
        aligned = aligned_numbers(name, values, about.observations, scalar=scalar)
        return finite(name, aligned, "observation")

    response = per_observation(
        "y", observed_in(y, about.variables, about.observations.size), scalar=False
    )
    sizes = per_observation("trials", float(family == "bernoulli") if trials is None else trials)
    if family != "normal":
        for name, values in (("trials", sizes), ("y", response)):
            require_all(
                name,
                values,
                (values >= 0) & (values == np.floor(values)) & (values <= 2**53),
                f"a count for the {family} family",
                "observation",
            )
    if family in ("bernoulli", "binomial"):
        require_all(
            "y",
            response,
            response <= sizes,
            "0 or 1" if trials is None else "at most trials",
            "observation",
        )
    effect_sd = finite("tau", numbers_per_draw("tau", tau, about.draws), "draw")
    require_all("tau", effect_sd, effect_sd >= 0, "zero or positive", "draw")
    name, spread = ("sigma", sigma) if dispersion is None else ("dispersion", dispersion)
    spreads = numbers_per_draw(name, 1.0 if spread is None else spread, about.draws)
    members = (response, sizes, per_observation("slope", 1.0 if slope is None else slope))
    groups = None if group is None else about.grouped(group)
    about = replace(
        about,
        groups=groups,
        method="integrated",
        observed=response.copy(),
        may_be_transposed=False,
    )
    draws = (effect_sd, positive(name, spreads, "draw"))
    return Source(_Integrated(family, source.reader, about.column_of, members, draws), about)


class _Integrated(Reader):
    def __init__(
        self,
        family: str,
        eta: Reader,
        unit_of: Indices,
        members: tuple[Floats, ...],
        per_draw: tuple[Floats, ...],
    ) -> None:
        super().__init__(eta.n_draws, int(unit_of.max()) + 1, "log_lik")
        self._family, self._eta, self._per_draw = family, eta, per_draw
        self._rows = np.argsort(unit_of, kind="stable")
        self._starts = np.concatenate([[0], np.bincount(unit_of).cumsum()])
        self._members = [values[self._rows] for values in members]

    def read(self, columns: slice, threads: int | None) -> Array:
        # A streamed eta is copied a few groups at a time; an array is read where it lies.
        budget = self._eta.n_columns if self._eta.is_in_place else self._eta.block_width()
        parts, first = [], columns.start
        while first < columns.stop:
            fitting = (
                np.searchsorted(
                    self._starts,
                    self._starts[first] + max(budget, BLOCK_CELLS // self.n_draws),
                    "right",
                )
                - 1
            )
            last = min(max(int(fitting), first + 1), columns.stop)
            members = slice(self._starts[first], self._starts[last])
            block, positions = self._eta.take(self._rows[members], threads)
            layout = (
                self._starts[first + 1 : last + 1] - members.start,
                positions,
                self._rows[members],
            )
            parts.append(np.empty((self.n_draws, last - first)))
            _core.integrate_groups(
                self._family,
                block,
                layout,
                [values[members] for values in self._members],
                self._per_draw,
                parts[-1],
                threads,
            )
            first = last
        return (parts[0] if len(parts) == 1 else np.hstack(parts))[None]
