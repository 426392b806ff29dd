"""The sample sites of a NumPyro model, and their terms at a point."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax.scipy.linalg import solve_triangular
from jax.scipy.special import gammaln
from numpyro import handlers
from numpyro.distributions.transforms import biject_to

from ...._base.types import Foreign
from ..fitted import discrete_refusal
from ..marginal import Algebra
from ..model import offsets

type Site = dict[str, Any]
type Values = Mapping[str, Foreign]
_VECTORS = (dist.MultivariateNormal, dist.LowRankMultivariateNormal, dist.MultivariateStudentT)
_ALGEBRA = Algebra(
    jnp.linalg.cholesky, partial(solve_triangular, lower=True), jnp.diag, jnp.log, gammaln
)


class Latent(NamedTuple):
    shape: tuple[int, ...]
    unconstrained_shape: tuple[int, ...]
    plates: Mapping[str, int]
    """The axis of each plate that it is in."""


class Observed(NamedTuple):
    shape: tuple[int, ...]
    """Of its log density."""
    is_factor: bool
    is_vector: bool
    """Whether it is one draw of a multivariate normal or Student t."""
    plates: Mapping[str, int]


@dataclass(frozen=True)
class Program:
    """A model with its arguments."""

    model: Callable[..., object]
    args: tuple[object, ...]
    kwargs: Mapping[str, object]

    def _trace(self, value_of: Callable[[Site], Foreign]) -> dict[str, Site]:
        """The sample sites, with latent values from `value_of`."""

        def substituted(site: Site) -> Foreign:
            return value_of(site) if site["type"] == "sample" and not site["is_observed"] else None

        program = handlers.substitute(handlers.seed(self.model, 0), substitute_fn=substituted)
        sites = handlers.trace(program).get_trace(*self.args, **self.kwargs)
        for name, site in sites.items():
            if site["type"] == "plate" and site["args"][1] not in (None, site["args"][0]):
                raise ValueError(
                    f"the plate {name} is subsampled; pass the model with all its data"
                )
        return {
            name: _by_step(site) if site["is_observed"] else site
            for name, site in sites.items()
            if site["type"] == "sample"
        }

    @cached_property
    def sites(self) -> dict[str, Latent | Observed]:
        found: dict[str, Latent | Observed] = {}

        def placeholder(site: Site) -> Foreign:
            if site["fn"].support.is_discrete:
                raise discrete_refusal(site["name"])
            return jnp.zeros(site["fn"].shape(site["kwargs"].get("sample_shape", ())))

        def note_sites() -> None:
            found.update(
                {name: _described(site) for name, site in self._trace(placeholder).items()}
            )

        jax.eval_shape(note_sites)  # Nothing is computed or compiled.
        return found

    @cached_property
    def latents(self) -> dict[str, Latent]:
        return {name: site for name, site in self.sites.items() if isinstance(site, Latent)}

    @cached_property
    def observed(self) -> dict[str, Observed]:
        return {name: site for name, site in self.sites.items() if isinstance(site, Observed)}

    @cached_property
    def columns(self) -> dict[str, slice]:
        """Where each latent site lies in a point."""
        sizes = [math.prod(site.unconstrained_shape) for site in self.latents.values()]
        return dict(zip(self.latents, offsets(sizes), strict=True))

    def _at_point(self, point: Foreign) -> tuple[Values, dict[str, Site]]:
        free = {
            name: point[self.columns[name]].reshape(site.unconstrained_shape)
            for name, site in self.latents.items()
        }
        return free, self._trace(lambda site: biject_to(site["fn"].support)(free[site["name"]]))

    def terms(self, point: Foreign) -> dict[str, Foreign]:
        """Each site's log density. Those of latent sites are flat, and include the Jacobian."""
        free, sites = self._at_point(point)
        return {
            name: _prior_terms(site, free[name]) if name in free else _log_density(site, site["fn"])
            for name, site in sites.items()
        }

    def unconstrained(self, values: Values) -> dict[str, Foreign]:
        sites = self._trace(lambda site: values[site["name"]])
        return {
            name: biject_to(sites[name]["fn"].support).inv(values[name]) for name in self.latents
        }

    def data(self, values: Values) -> dict[str, tuple[Foreign, Foreign]]:
        """Each observed site's value, and which of its terms no mask hides."""
        sites = self._trace(lambda site: values[site["name"]])
        return {
            name: (
                sites[name]["value"],
                jnp.broadcast_to(_unmasked(sites[name]["fn"])[1], own.shape),
            )
            for name, own in self.observed.items()
        }

    def moments(self, name: str, point: Foreign) -> list[Foreign]:
        """Of a vector: its mean, the root of its covariance or scale matrix, and any degrees."""
        fn = self._at_point(point)[1][name]["fn"]
        degrees = [fn.df] if isinstance(fn, dist.MultivariateStudentT) else []
        return [jnp.broadcast_to(fn.loc, fn.event_shape), fn.scale_tril, *degrees]

    def marginal(self, name: str, point: Foreign, is_kept: Foreign) -> Foreign:
        """The log density of the points of a vector that have 1 in `is_kept`."""
        site = self._at_point(point)[1][name]
        fn, residuals = site["fn"], site["value"] - site["fn"].loc
        if isinstance(fn, dist.MultivariateStudentT):
            scale = fn.scale_tril @ fn.scale_tril.T
            return _ALGEBRA.marginal_log_density(residuals, scale, [fn.df], is_kept)
        return _ALGEBRA.marginal_log_density(residuals, fn.covariance_matrix, [], is_kept)

    def predictions(self, names: list[str], point: Foreign, key: Foreign) -> list[Foreign]:
        """A new value of each of these sites, given the observed values of any that it depends
        on."""
        _, sites = self._at_point(point)
        drawn = []
        for name, own_key in zip(names, jax.random.split(key, len(names)), strict=True):
            drawn.append(sites[name]["fn"].expand(self.observed[name].shape).sample(own_key))
        return drawn


def _by_step(site: Site) -> Site:
    """An observed series that NumPyro scores as one term, as a distribution for each step."""
    fn, value = site["fn"], site["value"]
    inner = fn.base_dist if isinstance(fn, dist.ExpandedDistribution) else fn
    if isinstance(inner, dist.GaussianRandomWalk):
        before = jnp.concatenate([jnp.zeros_like(value[..., :1]), value[..., :-1]], axis=-1)
        steps = dist.Normal(before, jnp.expand_dims(inner.scale, -1))
    elif isinstance(fn, dist.Independent) and not fn.batch_shape:
        steps = fn.base_dist
    else:
        return site
    n_new_axes = fn.event_dim - steps.event_dim
    frames = [own._replace(dim=own.dim - n_new_axes) for own in site["cond_indep_stack"] if own.dim]
    return {**site, "fn": steps, "cond_indep_stack": frames}


def _described(site: Site) -> Latent | Observed:
    fn, shape = site["fn"], jnp.shape(site["value"])
    batch_shape = jnp.broadcast_shapes(fn.batch_shape, shape[: len(shape) - fn.event_dim])
    frames = [frame for frame in site["cond_indep_stack"] if frame.dim is not None]
    plates = {frame.name: len(batch_shape) + frame.dim for frame in frames}
    if site["is_observed"]:
        is_vector = isinstance(fn, _VECTORS) and not batch_shape and site["scale"] is None
        return Observed(batch_shape, isinstance(_unmasked(fn)[0], dist.Unit), is_vector, plates)
    return Latent(shape, biject_to(fn.support).inverse_shape(shape), plates)


def _unmasked(fn: Foreign) -> tuple[Foreign, Foreign]:
    """The distribution inside any masks and expansions, and where all those masks let it
    through."""
    is_kept = True
    while isinstance(fn, dist.MaskedDistribution | dist.ExpandedDistribution):
        if isinstance(fn, dist.MaskedDistribution):
            is_kept = jnp.logical_and(is_kept, fn._mask)  # NumPyro has no public name for it.
        fn = fn.base_dist
    return fn, is_kept


def _log_density(site: Site, fn: Foreign) -> Foreign:
    terms = fn.log_prob(site["value"])
    return terms if site["scale"] is None else site["scale"] * terms


def _prior_terms(site: Site, free: Foreign) -> Foreign:
    # `to_event` adds up terms that are independent, and the finer they are the better.
    fn = site["fn"]
    inner = fn.base_dist if isinstance(fn, dist.ExpandedDistribution) else fn
    while isinstance(inner, dist.Independent) and np.ndim(site["scale"]) == 0:
        fn = inner = inner.base_dist
    terms = _log_density(site, fn)
    jacobian = biject_to(fn.support).log_abs_det_jacobian(free, site["value"])
    if jnp.shape(jacobian) == jnp.shape(terms):
        return jnp.ravel(terms + jacobian)
    return jnp.concatenate([jnp.ravel(terms), jnp.ravel(jacobian)])
