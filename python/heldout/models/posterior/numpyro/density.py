"""A NumPyro model's terms, compiled by JAX for batches of points."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import jaxpr_as_fun

from ...._base.types import Array, Floats, Foreign
from ..model import Density, OfPoints, Outcome, Slices, Vector, batch_for, offsets
from .sites import Program
from .slicing import sliced


class NumPyroModel:
    def __init__(self, program: Program) -> None:
        # The host's precision, which is kept to on other threads and if it changes later.
        self.program, self.is_double = program, bool(jax.enable_x64.value)
        self.dtype = np.float64 if self.is_double else np.float32
        self.n_parameters = max(own.stop for own in program.columns.values())
        self.outcomes: dict[str, Outcome] = {}
        # The model's own code runs once. All that is compiled later is cut from this record of it.
        point = jax.ShapeDtypeStruct((self.n_parameters,), self.dtype)
        self._jaxpr, self.term_shapes = jax.make_jaxpr(program.terms, return_shape=True)(point)

    def terms(self, point: Foreign) -> dict[str, Foreign]:
        flat = jaxpr_as_fun(self._jaxpr)(point)
        terms: dict[str, Foreign] = jax.tree.unflatten(jax.tree.structure(self.term_shapes), flat)
        return terms

    def compiled(
        self, function: Callable[..., Foreign], batch: int | None = None
    ) -> Callable[..., Array]:
        """`function` of points and more, with NumPy's arrays. Fewer points are padded to
        `batch`."""
        jitted = jax.jit(function)

        def call(points: Floats, *others: Foreign) -> Array:
            padded = np.empty((batch or len(points), points.shape[1]), self.dtype)
            with np.errstate(over="ignore"):
                padded[: len(points)], padded[len(points) :] = points, points[0]
            # This setting belongs to the thread, and is put back.
            with jax.enable_x64(self.is_double):
                return np.asarray(jitted(padded, *others))[: len(points)]

        return call

    def vector(self, name: str, y: Floats) -> Vector:
        def in_a_row(point: Foreign) -> Foreign:
            return jnp.concatenate([jnp.ravel(own) for own in self.program.moments(name, point)])

        size = len(y)
        compiled = self.compiled(jax.vmap(in_a_row), batch_for(size * size))

        def moments(points: Floats) -> list[Array]:
            means, roots, degrees = np.split(
                compiled(points).astype(float), [size, size + size**2], axis=1
            )
            return [means, roots.reshape(-1, size, size), *([degrees] if degrees.size else [])]

        return Vector(y, moments)

    def density(self, names: Sequence[str]) -> Density:
        return NumPyroDensity(self, list(names))

    def slices(self, name: str, axis: int, points: Floats) -> Slices | None:
        return sliced(
            lambda point: self.terms(point)[name], axis, points.astype(self.dtype), self.is_double
        )


class NumPyroDensity(Density):
    def __init__(self, model: NumPyroModel, names: list[str]) -> None:
        self._model, self._names = model, names
        self._others = [name for name in model.term_shapes if name not in names]
        outcomes = [model.outcomes[name] for name in names]
        n_obs = sum(own.n_obs if own.vector is None else 1 for own in outcomes)
        n_prior_terms = sum(math.prod(model.term_shapes[name].shape) for name in self._others)
        super().__init__(model.n_parameters, n_obs, n_prior_terms, model.outcomes.values())
        self._log_lik = model.compiled(jax.vmap(self._observed_terms), self.batch)
        self._log_prior = model.compiled(jax.vmap(self._prior_terms), self.batch)
        self._gradient = model.compiled(self._gradients)
        self._predict = model.compiled(self._predictions, self.batch)

    def log_lik(self, points: Floats) -> Array:
        return self._log_lik(points)

    def log_prior(self, points: Floats) -> Array:
        return self._log_prior(points)

    def gradient(self, weights: Floats) -> OfPoints:
        with jax.enable_x64(self._model.is_double):
            on_device = jnp.asarray(weights, self._model.dtype)
        return lambda points: self._gradient(points, on_device)

    def predict(self, points: Floats, seed: Sequence[int]) -> Array:
        return self._predict(points, np.random.SeedSequence(seed).generate_state(2))

    def _kept(self, name: str, values: Foreign) -> Foreign:
        flat, kept = jnp.ravel(values).astype(self._model.dtype), self._model.outcomes[name].kept
        return flat if kept is None else flat[kept]

    def _in_a_row(self, by_name: Mapping[str, Foreign]) -> Foreign:
        return jnp.concatenate([self._kept(name, by_name[name]) for name in self._names])

    def _observed_terms(self, point: Foreign) -> Foreign:
        return self._in_a_row(self._model.terms(point))

    def _prior_terms(self, point: Foreign) -> Foreign:
        terms = self._model.terms(point)
        return jnp.concatenate([jnp.ravel(terms[name]) for name in self._others])

    def _gradients(self, points: Foreign, weights: Foreign) -> Foreign:
        runs = points.reshape(len(weights), -1, points.shape[1])
        found = jax.vmap(jax.vmap(self._with_gradient, (0, None)))(runs, weights)
        return found.reshape(len(points), -1)

    def _with_gradient(self, point: Foreign, weights: Foreign) -> Foreign:
        model = self._model
        runs = offsets([model.outcomes[name].n_obs for name in self._names])

        def log_density(point: Foreign) -> Foreign:
            terms = model.terms(point)
            total = sum(terms[name].sum() for name in self._others)
            for name, run in zip(self._names, runs, strict=True):
                own = weights[run]
                if model.outcomes[name].vector is None:
                    total += (own * jnp.where(own == 0, 0, self._kept(name, terms[name]))).sum()
                else:
                    total += model.program.marginal(name, point, own)
            return total

        value, slopes = jax.value_and_grad(log_density)(point)
        return jnp.concatenate([value[None], slopes])

    def _predictions(self, points: Foreign, key_data: Foreign) -> Foreign:
        keys = jax.random.split(
            jax.random.wrap_key_data(key_data, impl="threefry2x32"), len(points)
        )
        drawn = jax.vmap(partial(self._model.program.predictions, self._names))(points, keys)
        return jax.vmap(self._in_a_row)(dict(zip(self._names, drawn, strict=True)))
