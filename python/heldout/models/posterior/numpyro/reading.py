"""From a NumPyro model, its arguments and its draws to a fitted model."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from functools import partial

import jax
import numpy as np
from numpyro.infer import MCMC
from numpyro.primitives import Messenger

from ...._base import extras
from ...._base.types import Array, Floats, Foreign
from ....results.layout import Layout
from ....sources.draws import Draws
from ....sources.source import check_size
from ..fitted import Fitted, Record, as_points, missing_refusal, shape_refusal
from ..levels import Effect, labels_by_effect
from ..model import Outcome
from .density import NumPyroModel
from .sites import Observed, Program


def read_fit(
    function: Callable[..., object],
    mcmc: Foreign,
    args: tuple[object, ...],
    kwargs: Mapping[str, object],
) -> Fitted:
    if not callable(function):
        raise TypeError(f"model must be the model's function, got {type(function).__name__}")
    program, samples = Program(function, args, kwargs), _samples(mcmc)
    draw_shape, latents = _draws_of_latents(program, samples)
    unconstrained, data = jax.jit(partial(_unconstrained_and_data, program))(latents)
    points = as_points({name: np.asarray(unconstrained[name]) for name in program.latents})
    model = NumPyroModel(program)
    for name in program.observed:
        values, is_kept = map(np.asarray, data[name])
        model.outcomes[name] = _outcome(model, name, values, is_kept, points[0])
    return Fitted(model, points, Draws(draw_shape), _record(program, mcmc))


def _unconstrained_and_data(
    program: Program, values: Mapping[str, Foreign]
) -> tuple[Foreign, Foreign]:
    first = {name: own[0] for name, own in values.items()}
    return jax.vmap(program.unconstrained)(values), program.data(first)


def _samples(mcmc: Foreign) -> dict[str, Array]:
    if isinstance(mcmc, MCMC):
        if mcmc.last_state is None:
            raise ValueError("this MCMC has no draws; call its run method first")
        mcmc = mcmc.get_samples(group_by_chain=True)
    elif extras.is_data_tree(mcmc) or extras.is_inference_data(mcmc):
        mcmc = {
            name: own.transpose("chain", "draw", ...) for name, own in mcmc["posterior"].items()
        }
    if not isinstance(mcmc, Mapping):
        raise TypeError(f"mcmc must be an MCMC or a dict of draws, got {type(mcmc).__name__}")
    return {name: np.asarray(own) for name, own in mcmc.items()}


def _draws_of_latents(
    program: Program, samples: Mapping[str, Array]
) -> tuple[tuple[int, ...], dict[str, Array]]:
    """The shape of the draws, and each latent site's values with one axis of them."""
    draw_shape, values = None, {}
    for name, site in program.latents.items():
        if name not in samples:
            raise ValueError(
                f"{missing_refusal(name, list(samples))}. If {name} is observed, pass its data"
            )
        drawn = samples[name].shape
        draw_shape = draw_shape or drawn[: max(len(drawn) - len(site.shape), 0)]
        if len(draw_shape) not in (1, 2) or drawn != draw_shape + site.shape:
            raise shape_refusal(name, drawn, site.shape)
        check_size("mcmc", draw_shape, (1,))
        values[name] = samples[name].reshape(np.prod(draw_shape), *site.shape).astype(float)
    if draw_shape is None:
        raise ValueError("the model has no parameters")
    return draw_shape, values


def _record(program: Program, mcmc: Foreign) -> Record | None:
    """HMC and NUTS keep each chain's last position with its potential energy."""
    state = mcmc.last_state if isinstance(mcmc, MCMC) else None
    if not hasattr(state, "potential_energy") or not isinstance(
        position := getattr(state, "z", None), dict
    ):
        return None
    if extra := sorted(set(position) - set(program.latents)):
        raise ValueError(
            f"these draws are not from this model and data, which has no parameter {extra[0]}"
        )
    energy = np.ravel(state.potential_energy).astype(float)  # type: ignore[union-attr]
    points = as_points(
        {name: np.reshape(position[name], (len(energy), -1)) for name in program.latents}
    )
    return Record(points, -energy)


def _outcome(
    model: NumPyroModel, name: str, values: Array, is_kept: Array, point: Floats
) -> Outcome:
    site = model.program.observed[name]
    if site.is_vector:
        y, groupings = values.astype(float), _arguments(model.program, values.shape)
        return Outcome(Layout.of_shape(y.shape), None, y, groupings, vector=model.vector(name, y))
    kept = None if is_kept.all() else np.flatnonzero(is_kept)
    has_values = not site.is_factor and values.shape == site.shape
    return Outcome(
        Layout.of_shape(site.shape),
        kept,
        values[is_kept].astype(float) if has_values else None,
        {
            **_plates_of_effects(model, name, point, is_kept.ravel()),
            **_own_plates(site),
            **_arguments(model.program, site.shape),
        },
        site.is_factor,
    )


def _own_plates(site: Observed) -> dict[str, Callable[[], object]]:
    layout = Layout.of_shape(site.shape)
    return {
        plate: partial(layout.spread, axis, np.arange(site.shape[axis]))
        for plate, axis in site.plates.items()
    }


def _plates_of_effects(
    model: NumPyroModel, outcome: str, point: Floats, is_kept: Array
) -> dict[str, Callable[[], object]]:
    latents = model.program.latents

    def effects(plate: str) -> Iterator[Effect]:
        terms = model.compiled(jax.vmap(lambda at: model.terms(at)[outcome].ravel()[is_kept]))
        for name, site in latents.items():
            if plate in site.plates:
                columns = model.program.columns[name]
                value = point[columns].reshape(site.unconstrained_shape)
                yield Effect(value, site.plates[plate], partial(with_values, terms, columns))

    def with_values(terms: Callable[[Floats], Array], columns: slice, values: Floats) -> Array:
        points = np.tile(point, (len(values), 1))
        points[:, columns] = values.reshape(len(values), -1)
        return terms(points)

    def labels(plate: str, size: int) -> Array:
        return labels_by_effect(plate, np.arange(size), effects(plate))

    return {
        plate: partial(labels, plate, site.shape[axis])
        for site in latents.values()
        for plate, axis in site.plates.items()
    }


def _arguments(program: Program, shape: tuple[int, ...]) -> dict[str, Callable[[], object]]:
    """The model's arguments, and the members of any dict or frame among them, of this shape."""
    function: Foreign = program.model
    while isinstance(function, Messenger):  # A handler hides the signature of what it wraps.
        function = function.fn
    given = dict(inspect.signature(function).bind(*program.args, **program.kwargs).arguments)
    members = {
        str(key): table[key]
        for table in given.values()
        if isinstance(table, Mapping) or extras.is_pandas_frame(table)
        for key in table
    }
    return {
        name: partial(np.asarray, value)
        for name, value in {**members, **given}.items()
        if shape and getattr(value, "shape", None) == shape
    }
