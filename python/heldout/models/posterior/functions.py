"""A model that the user gives as plain functions."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import starmap

import numpy as np

from ..._base.arguments import floats
from ..._base.types import Array, Floats, Indices, Labels, Numbers
from ...results.alignment import aligned_numbers
from ...results.labels import label_array
from ...results.layout import Layout
from .model import Density, OfPoints, Outcome, Slices

type OfDraws = Callable[[Floats], Numbers]
type OfRows = Callable[[Floats, Indices], Numbers]
type WeightedGradient = Callable[[Floats, Floats], Numbers]
type Predictor = Callable[[Floats, np.random.Generator], Numbers]
NAME = "log_lik"


@dataclass(frozen=True)
class Functions:
    log_prior: OfDraws
    log_lik: OfDraws
    gradient: WeightedGradient | None
    predict: Predictor | None
    log_lik_of: OfRows | None


class FunctionModel:
    def __init__(
        self, functions: Functions, points: Floats, y: Numbers | None, labels: Labels | None
    ) -> None:
        for name, function in vars(functions).items():
            if not callable(function) and (
                function is not None or name in ("log_prior", "log_lik")
            ):
                raise TypeError(
                    f"{name} must be a function of draws, got {type(function).__name__}"
                )
        # Any number of points that differs from the other sizes would do, to tell the axes apart.
        first = points[[0] * 3]
        layout = Layout.of_shape(_shape_per_point("log_lik", functions.log_lik, first, 1))
        n_prior_terms = int(np.prod(_shape_per_point("log_prior", functions.log_prior, first, 0)))
        if labels is not None:
            n_obs, layout = layout.size, Layout.of_labels(label_array(labels))
            if layout.size != n_obs:
                raise ValueError(f"labels has {layout.size} entries for {n_obs} observations")
        values = None if y is None else aligned_numbers("y", y, layout)
        self.outcomes: Mapping[str, Outcome] = {NAME: Outcome(layout, values=values)}
        self._of_rows = functions.log_lik_of
        self._density = FunctionDensity(functions, points.shape[1], layout.size, n_prior_terms)

    def density(self, names: Sequence[str]) -> Density:
        return self._density

    def slices(self, name: str, axis: int, points: Floats) -> Slices | None:
        given = self._of_rows
        if given is None or len(self.outcomes[name].layout.shape) > 1:
            return None

        def of_rows(rows: Indices, threads: int | None) -> Array:
            return _called("log_lik_of", lambda at: given(at, rows.copy()), points, len(rows))

        return of_rows


def _shape_per_point(
    name: str, function: OfDraws, points: Floats, least_axes: int
) -> tuple[int, ...]:
    shapes: list[tuple[int, ...]] = [
        floats(name, function(own.copy())).shape for own in (points, points[:2])
    ]
    if [shape[:1] for shape in shapes] != [(3,), (2,)] or len(shapes[0]) <= least_axes:
        wanted = "draws x observations" if least_axes else "one value per draw, or draws x terms"
        raise ValueError(
            f"{name} must give {wanted}, for any number of draws. For draws of shape "
            f"{points.shape} it gave shape {shapes[0]}"
        )
    return shapes[0][1:]


class FunctionDensity(Density):
    is_thread_safe = False

    def __init__(
        self, functions: Functions, n_parameters: int, n_obs: int, n_prior_terms: int
    ) -> None:
        super().__init__(n_parameters, n_obs, n_prior_terms)
        self._functions, self.has_gradient = functions, functions.gradient is not None

    def log_lik(self, points: Floats) -> Array:
        return _called("log_lik", self._functions.log_lik, points, self.n_obs)

    def log_prior(self, points: Floats) -> Array:
        return _called("log_prior", self._functions.log_prior, points, self.n_prior_terms)

    def gradient(self, weights: Floats) -> OfPoints | None:
        given = self._functions.gradient
        if given is None:
            return None

        def slopes(points: Floats, own: Floats) -> Floats:
            return _called("gradient", lambda at: given(at, own), points, points.shape[1])

        def with_density(points: Floats) -> Array:
            log_lik = self.log_lik(points).reshape(len(weights), -1, self.n_obs)
            weighted = np.where(weights[:, None] == 0, 0, log_lik) @ weights[..., None]
            runs = zip(np.split(points, len(weights)), weights, strict=True)
            density = self.log_prior(points).sum(1) + weighted.ravel()
            return np.column_stack([density, np.vstack(list(starmap(slopes, runs)))])

        return with_density

    def predict(self, points: Floats, seed: Sequence[int]) -> Array:
        given = self._functions.predict
        if given is None:
            raise ValueError(
                "this Posterior cannot draw predictions. Give it predict=, a function of draws and "
                "a NumPy generator that returns draws x observations"
            )
        return _called(
            "predict", lambda at: given(at, np.random.default_rng(seed)), points, self.n_obs
        )


def _called(name: str, function: OfDraws, points: Floats, n_columns: int) -> Floats:
    # Points far in the tails are tried on purpose. The copy is the function's to overwrite.
    with np.errstate(all="ignore"):
        values = floats(name, function(points.copy()))
    if values.shape[:1] != (len(points),) or values.size != len(points) * n_columns:
        raise ValueError(
            f"{name} gave shape {values.shape} for {len(points)} draws; expected "
            f"{(len(points), n_columns)}"
        )
    return values.reshape(len(points), n_columns)
