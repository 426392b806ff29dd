"""xarray and ArviZ objects, in memory or on disk."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

from ..._base.extras import is_data_tree, is_inference_data
from ..._base.types import Foreign
from ...results.labelled import draw_dimensions
from ..arrays import from_data_array, loaded, loaded_member
from ..description import Description
from ..draws import Draws, numbers_per_draw
from ..roles import FLAT, LOG_LIK, OBSERVED, PREDICTIONS, Choice, Request, choose
from ..source import Source
from ..weights import Weights, stated_weights
from .container import Container

_SAMPLERS_NOTES = frozenset({"sampling_time", "tuning_steps"})


class Trace(Container):
    def __init__(
        self, trace: Foreign, where: str, release: Callable[[], None] = lambda: None
    ) -> None:
        """`release` closes the trace's file after each use. xarray opens it again as needed."""
        super().__init__(where)
        self._datasets, self._release = _datasets(trace), release
        self._is_posterior = is_data_tree(trace) and trace.name == "posterior"

    def sections(self) -> Mapping[str, Sequence[str]]:
        return {section: list(dataset.data_vars) for section, dataset in self._datasets.items()}

    def sources(self, choice: Choice, request: Request) -> dict[str, Source]:
        dataset = self._datasets[choice.section]
        return {
            name: from_data_array(_variable(dataset, name), self.where, self._release)
            for name in choice.names
        }

    def select(self, request: Request) -> Source:
        if self._is_posterior and request.role is LOG_LIK:
            # There, being the only variable does not make one the log-likelihood.
            choose({"posterior": self.sections()[FLAT]}, request, self.where)
        try:
            return super().select(request)
        finally:
            self._release()

    def data(self, section: str, name: str) -> object:
        array = self._datasets[section][name]
        if "draw" in draw_dimensions(array, name):
            return super().data(section, name)
        return loaded(array, self._release)

    def weights(self, draws: Draws) -> Weights | None:
        return trace_weights(self._datasets, draws, self.where)

    def groupings(self, chosen: Choice, about: Description) -> dict[str, Callable[[], object]]:
        constants = self._datasets.get("constant_data", self._datasets.get(FLAT))
        if constants is None:
            return {}
        dims, shape = {axis.name for axis in about.observations.axes}, about.observations.shape
        return {
            name: partial(loaded_member, constants, name, self._release)
            for name, variable in constants.variables.items()
            # Stan cannot give two variables one dimension, so there the shape has to tell.
            if variable.dims
            and (set(variable.dims) <= dims or (variable.shape == shape and name in constants))
        }


def trace_weights(groups: Mapping[str, Foreign], draws: Draws, where: str) -> Weights | None:
    holders = {
        name: groups[group]
        for group in (FLAT, "posterior", "sample_stats")
        if group in groups
        for name in groups[group].data_vars
    }
    stated = stated_weights(
        holders, lambda name: numbers_per_draw(name, holders[name][name], draws), where
    )
    if stated is None and _is_pymc_approximation(groups):
        return Weights(
            doubt=f"No sampler left its record in {where}, so it seems to come from a variational "
            "or other approximation, which nothing here corrects or checks. Pass log_weights (0 if "
            "the draws are exact), or pass the model and its fit to from_pymc."
        )
    return stated


def _is_pymc_approximation(groups: Mapping[str, Foreign]) -> bool:
    """PyMC's samplers note their time or their statistics. Its approximations note neither."""
    if "posterior" not in groups or len(groups.get("sample_stats", ())):
        return False
    attributes = groups["posterior"].attrs
    return (
        attributes.get("inference_library") == "pymc"
        and groups["posterior"].sizes.get("chain") == 1
        and _SAMPLERS_NOTES.isdisjoint(attributes)
    )


def _variable(dataset: Foreign, name: str) -> Foreign:
    """ArviZ states the sample dimensions on the group, and not on each variable."""
    array = dataset[name]
    if "sample_dims" in dataset.attrs and "sample_dims" not in array.attrs:
        array = array.copy(deep=False)
        array.attrs = array.attrs | {"sample_dims": dataset.attrs["sample_dims"]}
    return array


def _after_warm_up(dataset: Foreign) -> Foreign:
    """CmdStanPy's Dataset says how many of its draws are warm-up, if it was asked to keep them."""
    n_warm_up, n_draws = (dataset.attrs.get(f"num_draws_{part}") for part in ("warmup", "sampling"))
    if n_warm_up and n_draws and dataset.sizes.get("draw") == n_warm_up + n_draws:
        return dataset.isel(draw=slice(n_warm_up, None))
    return dataset


def _datasets(trace: Foreign) -> dict[str, Foreign]:
    if is_inference_data(trace):
        return {name: trace[name] for name in trace.groups()}
    if not is_data_tree(trace):
        return {FLAT: _after_warm_up(trace)}
    if trace.children:
        return {name: child.to_dataset() for name, child in trace.children.items()}
    # One group of a trace still says by its name what it holds.
    has_role = trace.name in (LOG_LIK.section, PREDICTIONS.section, OBSERVED.section)
    return {trace.name if has_role else FLAT: _after_warm_up(trace.to_dataset())}
