"""A PyMC model's terms, as functions of batches of points."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property, partial

import numpy as np
import pytensor
import pytensor.tensor as pt
from pymc.pytensorf import find_rng_nodes
from pytensor.graph.replace import clone_replace

from ...._base.types import Array, Floats, Foreign
from ..marginal import Algebra
from ..model import Density, OfPoints, Outcome, Slices, Vector, offsets
from .graphs import checked_by_term, frozen, simplified, twin_of, unchecked
from .running import Runnable, batched, compiled_loop
from .series import by_step
from .slicing import sliced

_ALGEBRA = Algebra(
    pt.linalg.cholesky, partial(pt.linalg.solve_triangular, lower=True), pt.diag, pt.log, pt.gammaln
)


class PyMCModel:
    def __init__(
        self,
        model: Foreign,
        free: Mapping[Foreign, tuple[int, ...]],
        named: Mapping[str, Foreign],
        first: Floats,
    ) -> None:
        """`free` has each parameter's unconstrained shape, and `named` the outcomes' variables."""
        self.outcomes: dict[str, Outcome] = {}
        self.point = pt.tensor("point", shape=first.shape, dtype=pytensor.config.floatX)
        values = [model.rvs_to_values[own] for own in free]
        runs = offsets([math.prod(shape) for shape in free.values()])
        self._from_point = {
            value: self.point[run].reshape(shape).astype(value.dtype)
            for value, run, shape in zip(values, runs, free.values(), strict=True)
        }
        variables = {**{own.name: own for own in free}, **named}
        wholes = dict(zip(variables, model.logp(list(variables.values()), sum=False), strict=True))
        series = {
            name: steps
            for name, own in named.items()
            if own in model.observed_RVs and (steps := by_step(own, wholes[name])) is not None
        }
        self.series = set(series)
        graphs = self._of_point(list((wholes | series).values()))
        self.terms = dict(zip(variables, simplified(graphs), strict=True))
        self._checked = dict(
            zip(variables, checked_by_term(list(self.terms.values())), strict=True)
        )
        at_first = Runnable([self.point], list(self._checked.values()))(first)
        self.shapes = {name: own.shape for name, own in zip(variables, at_first, strict=True)}
        self.new_values = {
            name: self._with_parameters(model, own)
            for name, own in named.items()
            if own in model.observed_RVs
        }

    def _of_point(self, graphs: Sequence[Foreign]) -> list[Foreign]:
        return frozen(clone_replace(list(graphs), self._from_point, rebuild_strict=False))

    def _with_parameters(self, model: Foreign, observed: Foreign) -> Foreign:
        """A new draw of an observed variable, given the point and the other observed values."""
        [drawn] = self._of_point(model.replace_rvs_by_values([twin_of(observed)]))
        return drawn

    def parameters_of(self, vector: str) -> list[Foreign]:
        """Any degrees of freedom, then the mean, then the covariance or scale."""
        node = self.new_values[vector].owner
        return list(node.op.dist_params(node))

    def vector(self, name: str, y: Floats) -> Vector:
        *degrees, mean, matrix = self.parameters_of(name)
        graphs = simplified([pt.broadcast_to(mean, y.shape), pt.linalg.cholesky(matrix), *degrees])
        return Vector(y, batched([self.point], graphs, may_loop=True))

    def flat(self, names: Sequence[str]) -> Foreign:
        return pt.concatenate(
            [self._checked[name].ravel().astype(self.point.dtype) for name in names]
        )

    def density(self, names: Sequence[str]) -> Density:
        return PyMCDensity(self, list(names))

    def slices(self, name: str, axis: int, points: Floats) -> Slices | None:
        outcome = self.outcomes[name]
        if outcome.kept is not None:
            return None  # PyMC has already flattened it, and dropped what is missing.
        [terms] = unchecked([self.terms[name]])
        return sliced(self.point, terms, axis, points, outcome.n_obs)


class PyMCDensity(Density):
    def __init__(self, model: PyMCModel, names: list[str]) -> None:
        self._model, self._names = model, names
        others = [name for name in model.terms if name not in names]
        n_obs, n_prior_terms = (
            sum(math.prod(model.shapes[name]) for name in own) for own in (names, others)
        )
        super().__init__(model.point.type.shape[0], n_obs, n_prior_terms, model.outcomes.values())
        self._observed, self._prior = model.flat(names), model.flat(others)
        # Factoring a large matrix takes far longer than a loop in Python adds.
        may_loop = any(own.vector for own in model.outcomes.values())
        self._log_lik = batched([model.point], [self._observed], may_loop=may_loop)
        self._log_prior = batched([model.point], [self._prior], may_loop=may_loop)

    def log_lik(self, points: Floats) -> Array:
        return self._log_lik(points)[0]

    def log_prior(self, points: Floats) -> Array:
        return self._log_prior(points)[0]

    def gradient(self, weights: Floats) -> OfPoints:
        function = self._gradient
        return lambda points: function(points, np.repeat(weights, len(points) // len(weights), 0))[
            0
        ]

    @cached_property
    def _gradient(self) -> Runnable:
        point = self._model.point
        outcomes = {name: self._model.outcomes[name] for name in self._names}
        runs = offsets([own.n_obs for own in outcomes.values()])
        weights = pt.tensor("weights", shape=(runs[-1].stop,), dtype=point.dtype)
        log_density = self._prior.sum()
        for (name, outcome), run in zip(outcomes.items(), runs, strict=True):
            own = weights[run]
            if outcome.vector is None:
                log_density += (own * pt.switch(pt.eq(own, 0), 0, self._model.flat([name]))).sum()
            else:
                *degrees, mean, matrix = simplified(self._model.parameters_of(name))
                residuals = outcome.vector.y - mean
                log_density += _ALGEBRA.marginal_log_density(residuals, matrix, degrees, own)
        both = pt.concatenate(
            [log_density[None], pt.grad(log_density, point, disconnected_inputs="ignore")]
        )
        # A refit makes many thousands of small calls, which repay a compilation.
        return compiled_loop([point, weights], [both])

    def predict(self, points: Floats, seed: Sequence[int]) -> Array:
        function, n_generators = self._predictor
        # PyTensor cannot batch every distribution's sampler, so each draw is a call.
        seeds = np.random.SeedSequence(seed).spawn(len(points))
        return np.array(
            [
                function(point, *np.random.default_rng(own).spawn(n_generators))[0]
                for point, own in zip(points, seeds, strict=True)
            ]
        )

    @cached_property
    def _predictor(self) -> tuple[Runnable, int]:
        if series := self._model.series.intersection(self._names):
            raise ValueError(
                f"PyMC draws {min(series)} only as a whole series, and not each step given the "
                "observed ones. For predictions, write it as a regression on its lags"
            )
        drawn = pt.concatenate(
            [self._model.new_values[name].ravel().astype(float) for name in self._names]
        )
        generators = {own: own.type() for own in find_rng_nodes([drawn])}
        outputs = clone_replace([drawn], generators)
        return Runnable([self._model.point, *generators.values()], outputs), len(generators)
