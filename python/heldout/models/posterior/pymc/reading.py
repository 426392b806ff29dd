"""From a PyMC or Bambi model and its trace to a fitted model."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pymc as pm
from pymc.logprob.utils import replace_rvs_by_values
from pymc.variational import Approximation
from pymc.variational.minibatch_rv import MinibatchRandomVariable
from pytensor.graph.traversal import ancestors

from ...._base import extras
from ...._base.types import Array, Floats, Foreign
from ....results.labelled import xarray_layout
from ....results.labels import label_array, spellings
from ....sources.containers.traces import trace_weights
from ....sources.draws import draws_of
from ....sources.source import check_size
from ..fitted import Fitted, Record, as_points, discrete_refusal, missing_refusal, shape_refusal
from . import bambi, variational
from .density import PyMCModel
from .graphs import frozen
from .outcomes import Labeller, is_vector, named_outcomes, value_of
from .running import Runnable, batched

_DRAW_DIMS = ("chain", "draw")
_N_RECORDED = 8
"""The draws at which the sampler's record is compared. One would show nearly any mismatch."""
_OTHER_STEPS = frozenset({"accepted", "nstep_in", "p_jump", "scaling"})
"""Statistics of steps that move some parameters after NUTS has recorded its density."""


def read_fit(model: Foreign, trace: Foreign) -> Fitted:
    approximation = trace if isinstance(trace, Approximation) else None
    if approximation is not None:
        trace = approximation.sample(variational.N_DRAWS, random_seed=0)
    groups = _groups(trace)
    posterior, columns = groups["posterior"], {}
    if extras.is_bambi_model(model):
        wrapper, model = model, bambi.pymc_model(model)
        posterior, columns = bambi.as_sampled(wrapper, posterior), dict(bambi.columns(wrapper))
    if not isinstance(model, pm.Model):
        raise TypeError(f"model must be a pymc.Model or a bambi.Model, got {type(model).__name__}")
    named, parameters = named_outcomes(model), _parameters(model)
    _require_same_data(model, groups.get("observed_data", {}))
    check_size("trace", tuple(posterior.sizes[dim] for dim in _DRAW_DIMS), (1,))

    shapes = Runnable([], frozen(_shapes(model, parameters)))()
    values = {
        own: _draws(model, posterior, own, tuple(shape.tolist()))
        for own, shape in zip(parameters, shapes, strict=True)
    }
    unconstrained = _unconstrained(model, values)
    points = as_points({own.name: draws for own, draws in unconstrained.items()})

    free = {own: draws.shape[1:] for own, draws in unconstrained.items()}
    try:
        fitted = PyMCModel(model, free, named, points[0])
    except (ValueError, IndexError, AssertionError) as error:
        cause = str(error).partition("\n")[0]
        raise ValueError(
            f"the model cannot be evaluated at these draws ({cause}). If pm.set_data changed its "
            "data, set them back"
        ) from error
    labeller = Labeller(model, {own: draws[0] for own, draws in values.items()}, columns)
    for name, variable in named.items():
        if is_vector(variable, fitted.shapes[name]):
            y = value_of(model.rvs_to_values[variable]).astype(float)
            fitted.outcomes[name] = replace(
                labeller.outcome(name, variable, y.shape), vector=fitted.vector(name, y)
            )
        else:
            fitted.outcomes[name] = labeller.outcome(name, variable, fitted.shapes[name])
    is_whole = len(parameters) == len(model.free_RVs)
    record = _record(groups.get("sample_stats"), posterior, points) if is_whole else None
    draws = draws_of(xarray_layout(posterior, _DRAW_DIMS))
    draws, log_proposal = replace(draws, weights=trace_weights(groups, draws, "the trace")), None
    if approximation is not None:
        by_name = {model.rvs_to_values[own].name: free for own, free in unconstrained.items()}
        log_proposal = variational.log_proposal(approximation, by_name)
    return Fitted(fitted, points, draws, record, log_proposal)


def _groups(trace: Foreign) -> dict[str, Foreign]:
    if extras.is_inference_data(trace):
        groups = {name: trace[name] for name in trace.groups()}
    elif extras.is_data_tree(trace) and trace.children:
        groups = {name: child.to_dataset() for name, child in trace.children.items()}
    elif extras.is_data_tree(trace) or extras.is_dataset(trace):
        groups = {"posterior": trace.to_dataset() if extras.is_data_tree(trace) else trace}
    else:
        raise TypeError(f"trace must be what pymc.sample returns, got {type(trace).__name__}")
    if "posterior" not in groups or not set(_DRAW_DIMS) <= set(groups["posterior"].dims):
        raise ValueError("trace must have a posterior group, with the dimensions chain and draw")
    return groups


def _parameters(model: Foreign) -> list[Foreign]:
    """The free variables, but for discrete ones on which nothing depends, such as imputed
    counts."""
    for variable in model.observed_RVs:
        if isinstance(variable.owner.op, MinibatchRandomVariable):
            raise ValueError(f"{variable.name} is a minibatch; pass the model with all its data")
    parameters = [own for own in model.free_RVs if np.dtype(own.dtype).kind == "f"]
    needed = set(ancestors([*parameters, *model.observed_RVs, *model.potentials]))
    for variable in model.free_RVs:
        if variable not in parameters and variable in needed:
            raise discrete_refusal(variable.name)
    return parameters


def _shapes(model: Foreign, parameters: list[Foreign]) -> list[Foreign]:
    return [pm.pytensorf.resolve_shapes([own.shape])[0] for own in parameters]


def _require_same_data(model: Foreign, observed: Mapping[str, Foreign]) -> None:
    for variable in model.observed_RVs:
        if variable.name in observed:
            fitted, own = (
                np.asarray(observed[variable.name]),
                value_of(model.rvs_to_values[variable]),
            )
            # Either may have been through single precision.
            if fitted.size != own.size or not np.allclose(
                fitted.ravel(), own.ravel(), 1e-6, 0, equal_nan=True
            ):
                raise ValueError(
                    f"the trace was fitted to other values of {variable.name} than the model now "
                    "has. If pm.set_data changed them, set them back"
                )


def _draws(model: Foreign, posterior: Foreign, parameter: Foreign, shape: tuple[int, ...]) -> Array:
    """Along the first axis, and with the other axes and their labels in the model's order."""
    if parameter.name not in posterior:
        raise missing_refusal(parameter.name, list(posterior.data_vars))
    draws = posterior[parameter.name]
    dims = model.named_vars_to_dims.get(parameter.name, ())
    draws = draws.transpose(*_DRAW_DIMS, *(dims if set(dims) <= set(draws.dims) else ()), ...)
    if draws.shape[2:] != shape:
        raise shape_refusal(parameter.name, draws.shape, shape)
    for dim in dims:
        if model.coords.get(dim) is not None and dim in draws.coords:
            draws = draws.isel(
                {
                    dim: _order(
                        dim, label_array(list(model.coords[dim])), label_array(draws[dim].values)
                    )
                }
            )
    return np.asarray(draws, float).reshape(math.prod(draws.shape[:2]), *shape)


def _order(dim: str, of_model: Array, of_trace: Array) -> slice | list[int]:
    wanted, present = list(spellings(of_model)), list(spellings(of_trace))
    if wanted == present:
        return slice(None)
    position = {label: at for at, label in enumerate(present)}
    if len(position) < len(present) or set(wanted) != set(position):
        raise ValueError(
            f"the trace and the model have different labels along {dim}, so the trace is not this "
            "model's"
        )
    return [position[label] for label in wanted]


def _unconstrained(model: Foreign, values: Mapping[Foreign, Array]) -> dict[Foreign, Array]:
    inputs = {own: own.type() for own in values}
    transforms = {
        own: model.rvs_to_transforms[own]
        for own in values
        if model.rvs_to_transforms[own] is not None
    }
    if not transforms:
        return dict(values)
    # A bound can depend on other parameters, or on data.
    graphs = [
        transform.forward(inputs[own], *own.owner.inputs) for own, transform in transforms.items()
    ]
    data = {own: model.rvs_to_values[own] for own in model.observed_RVs}
    graphs = frozen(replace_rvs_by_values(graphs, rvs_to_values={**data, **inputs}))
    found = batched(list(inputs.values()), graphs, may_loop=True)(*values.values())
    return {**values, **dict(zip(transforms, found, strict=True))}


def _record(stats: Foreign, posterior: Foreign, points: Floats) -> Record | None:
    if stats is None or not _OTHER_STEPS.isdisjoint(stats.data_vars):
        return None
    recorded = stats.get("lp", stats.get("logp"))
    if recorded is None or set(recorded.dims) != set(_DRAW_DIMS):
        return None
    densities = (
        recorded.reindex({dim: posterior[dim] for dim in _DRAW_DIMS})
        .transpose(*_DRAW_DIMS)
        .values.ravel()
    )
    rows = np.linspace(0, len(points) - 1, _N_RECORDED).astype(int)
    return (
        Record(points[rows], densities[rows].astype(float))
        if np.isfinite(densities[rows]).all()
        else None
    )
