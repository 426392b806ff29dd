"""The labels, values and groupings of a PyMC model's observed variables and potentials."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
import pymc as pm
import xarray as xr
from pymc.logprob.utils import replace_rvs_by_values
from pytensor.compile import SharedVariable
from pytensor.graph.basic import Constant
from pytensor.graph.traversal import ancestors

from ...._base.types import Array, Floats, Foreign, Indices
from ....results.labelled import layout_of
from ....results.labels import label_array
from ..levels import Effect, labels_by_effect
from ..model import Outcome
from .graphs import frozen, simplified, twin_of, unchecked
from .running import Runnable

_OBSERVED_PART = "_observed"


def value_of(graph: Foreign) -> Array:
    """Of data, or of an expression of data."""
    if isinstance(graph, Constant):
        return np.array(graph.data)
    if isinstance(graph, SharedVariable):
        return np.array(graph.get_value())
    return Runnable([], frozen([graph]))()[0]


def is_vector(variable: Foreign, shape: tuple[int, ...]) -> bool:
    """Whether an outcome with terms of this shape is one multivariate normal or Student t draw."""
    return not shape and isinstance(variable.owner.op, pm.MvNormal | pm.MvStudentT)


def named_outcomes(model: Foreign) -> dict[str, Foreign]:
    """PyMC splits data with gaps into y_observed and y_unobserved. The first is called y here."""
    named = {}
    for variable in (*model.observed_RVs, *model.potentials):
        whole = variable.name.removesuffix(_OBSERVED_PART)
        named[whole if f"{whole}_unobserved" in model.named_vars else variable.name] = variable
    return named


@dataclass(frozen=True)
class Labeller:
    model: Foreign
    first_draw: Mapping[Foreign, Array]
    """The value of each parameter."""
    columns: Mapping[str, Array]
    """Bambi's data."""

    def outcome(self, name: str, variable: Foreign, shape: tuple[int, ...]) -> Outcome:
        is_potential, kept = variable in self.model.potentials, None
        values = None if is_potential else value_of(self.model.rvs_to_values[variable])
        values = (
            values.astype(float).ravel() if values is not None and values.shape == shape else None
        )
        if name != variable.name:
            shape, kept = self._whole_of(name, variable, shape)
        grid = self.labelled(name, np.broadcast_to(0, shape))
        groupings: dict[str, Callable[[], object]] = {
            **self._dimensions_of_effects(variable),
            **self._data_along(grid),
            **{str(dim): partial(grid.__getitem__, dim) for dim in grid.dims},
        }
        others = [own for own in self.model.observed_RVs if own is not variable]
        is_covariate = not is_potential and variable in set(ancestors(others))
        return Outcome(layout_of(grid), kept, values, groupings, is_potential, is_covariate)

    def _whole_of(
        self, name: str, part: Foreign, shape: tuple[int, ...]
    ) -> tuple[tuple[int, ...], Indices | None]:
        """The shape of a variable with gaps, and where its observed part lies."""
        joined = self.model[name]
        placing = next(
            own.owner for own in ancestors([joined]) if own.owner and part in own.owner.inputs[1:2]
        )
        is_observed = value_of(placing.inputs[2])
        if len(placing.inputs) > 3 or (int(is_observed.sum()),) != shape:
            raise ValueError(
                f"{name} is a multivariate outcome with missing values, which has no term for each "
                "observation. Drop the rows with gaps, or give each pattern of gaps its own "
                "variable"
            )
        return is_observed.shape, np.flatnonzero(is_observed)

    def labelled(self, name: str, values: Array) -> Foreign:
        """With the dimensions and coordinates that a trace would give it."""
        declared = (*self.model.named_vars_to_dims.get(name, ()), *[None] * values.ndim)
        dims = [declared[at] or f"{name}_dim_{at}" for at in range(values.ndim)]
        coords = {
            dim: self._labels(dim, size) for dim, size in zip(dims, values.shape, strict=True)
        }
        return xr.DataArray(values, coords, dims, name)

    def _labels(self, dim: str, size: int) -> Array:
        labels = self.model.coords.get(dim)
        return (
            np.arange(size) if labels is None or len(labels) != size else label_array(list(labels))
        )

    def _data_along(self, grid: Foreign) -> dict[str, Callable[[], object]]:
        found: dict[str, object] = {
            name: own for name, own in self.columns.items() if own.shape == grid.shape
        }
        for variable in self.model.data_vars:
            values = value_of(variable) if hasattr(variable.type, "numpy_dtype") else np.empty(())
            dims = set(self.model.named_vars_to_dims.get(variable.name, ()))
            if dims and dims <= set(grid.dims):
                found[variable.name] = self.labelled(variable.name, values)
            elif values.ndim and values.shape == grid.shape:
                found[variable.name] = values
        return {name: partial(found.__getitem__, name) for name in found}

    def _dimensions_of_effects(self, outcome: Foreign) -> dict[str, Callable[[], object]]:
        """The model is read now, since its data may have changed by the time one is asked for."""
        model = self.model
        dims_of = {own: model.named_vars_to_dims.get(own.name, ()) for own in self.first_draw}
        sizes = {
            dim: size
            for parameter, dims in dims_of.items()
            for dim, size in zip(dims, self.first_draw[parameter].shape, strict=False)
            if dim is not None
        }
        if not sizes:
            return {}
        # On their own scale, where a zero-sum vector still has an entry for each level.
        inputs = {parameter: parameter.type() for parameter in self.first_draw}
        data = {own: model.rvs_to_values[own] for own in model.observed_RVs}
        [given] = replace_rvs_by_values([twin_of(outcome)], rvs_to_values={**data, **inputs})
        graphs = frozen([(pm.logp(given, data[outcome]) if outcome in data else given).ravel()])

        def labels(dim: str, levels: Array) -> Array:
            function = Runnable(list(inputs.values()), simplified(unchecked(graphs)))

            def with_value(parameter: Foreign, values: Floats) -> Array:
                return function(*{**self.first_draw, parameter: values[0]}.values())[0][None]

            effects = (
                Effect(self.first_draw[parameter], dims.index(dim), partial(with_value, parameter))
                for parameter, dims in dims_of.items()
                if dim in dims
            )
            return labels_by_effect(dim, levels, effects)

        return {dim: partial(labels, dim, self._labels(dim, size)) for dim, size in sizes.items()}
