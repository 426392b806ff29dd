"""Undoing what Bambi does to a trace after sampling."""

from collections.abc import Mapping

import numpy as np
import xarray as xr

from ...._base.types import Array, Foreign
from ....results.labels import label_array

_OFFSET = "_offset"


def pymc_model(model: Foreign) -> Foreign:
    if not model.built:
        model.build()
    return model.backend.model


def columns(model: Foreign) -> Mapping[str, Array]:
    """Of the rows that were fitted."""
    frame = model.data
    if len(frame) != len(model.response_term.data):
        used = model.response_term.term.var_names
        for component in model.conditional_parameters.values():
            used = used | component.design.model.var_names
        frame = frame.dropna(subset=[name for name in frame if name in used])
    return {str(name): label_array(frame[name]) for name in frame}


def as_sampled(model: Foreign, posterior: Foreign) -> Foreign:
    """The draws of the PyMC model's own parameters."""
    posterior = posterior.copy()
    _restore_offsets(model.backend.model, posterior)
    for component in model.backend.distributional_components.values():
        if component.design_matrix_without_intercept is not None:
            _centre_intercept(component, posterior)
    return posterior


def _restore_offsets(model: Foreign, posterior: Foreign) -> None:
    """A non-centred effect is offset x sigma, and only it and sigma are kept."""
    for variable in model.free_RVs:
        effect = variable.name.removesuffix(_OFFSET)
        if variable.name not in posterior and effect != variable.name and effect in posterior:
            scales = [
                own.name for own in _named_inputs(model, model[effect]) if own is not variable
            ]
            if len(scales) == 1 and scales[0] in posterior:
                posterior[variable.name] = posterior[effect] / posterior[scales[0]]


def _named_inputs(model: Foreign, graph: Foreign) -> list[Foreign]:
    found = []
    for own in graph.owner.inputs if graph.owner else ():
        is_named = model.named_vars.get(own.name) is own
        found += [own] if is_named else _named_inputs(model, own)
    return found


def _centre_intercept(component: Foreign, posterior: Foreign) -> None:
    """Bambi samples the intercept at the predictors' means, and reports it at zero."""
    name = _name(component.component.intercept_term)
    terms = component.component.common_terms.values()
    if any(own not in posterior for own in (name, *map(_name, terms))):
        return  # Reading the trace reports what is missing.
    for term in terms:
        slopes, means = posterior[_name(term)], np.atleast_1d(np.mean(term.data, axis=0))
        own_dims = [dim for dim in slopes.dims if dim not in posterior[name].dims]
        at_means = xr.DataArray(means, dims=own_dims) if own_dims else means.item()
        posterior[name] = posterior[name] + (slopes * at_means).sum(own_dims)


def _name(term: Foreign) -> str:
    return str(term.alias or term.name)
