"""`influence`: how far each held-out unit moves the posterior of some parameters."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, cast

import numpy as np

from .. import _core
from .._base.arguments import finite
from .._base.extras import (
    import_extra,
    is_data_array,
    is_data_tree,
    is_pandas_frame,
    is_posterior,
    is_series,
)
from .._base.formats import public
from .._base.text import Part, Table, count, number
from .._base.types import Array, Floats, Foreign, Group, Numbers
from ..engine.tails import REff, Tails
from ..engine.unit_blocks import unit_blocks
from ..results.labelled import draw_dimensions
from ..results.reliability import unless_none, warn_unreliable
from ..sources.draws import Draws, per_draw
from ..sources.inputs import DrawsLike, as_source
from ..sources.roles import LOG_LIK, Request, VarName
from ..sources.source import held_out, weighted
from .weighted import Weighted

if TYPE_CHECKING:
    from ..models.posterior import Posterior

N_SHOWN = 10


@public
@dataclass(frozen=True, eq=False, repr=False)
class Influence(Weighted):
    """What leaving out each unit does to the posterior of each parameter."""

    parameters: Array
    """Their names."""
    mean: Floats
    sd: Floats
    """Each parameter's, given all the data."""
    shift: Floats
    """Units x parameters: the mean without the unit minus `mean`, in units of `sd`."""
    sd_ratio: Floats
    """Units x parameters: the standard deviation without the unit, over `sd`."""

    def to_frame(self) -> Foreign:
        """A pandas DataFrame of `shift`, with a row per unit and a column per parameter."""
        return import_extra("pandas", None).DataFrame(self.shift, self.labels, self.parameters)

    def summary_parts(self) -> list[Part]:
        largest = np.argsort(-np.abs(self.shift), axis=None, kind="stable")[:N_SHOWN]
        rows = [
            [
                f"{self.labels[unit]}{' (flagged)' * bool(self.flagged[unit])}",
                str(self.parameters[at]),
                number(self.shift[unit, at]),
                number(self.sd_ratio[unit, at]),
            ]
            for unit, at in zip(*np.unravel_index(largest, self.shift.shape), strict=True)
        ]
        heading = (
            f"Influence of {count(len(self.labels), self.unit)} on "
            f"{count(len(self.parameters), 'parameter')}. The largest shifts of a posterior mean, "
            "in posterior SDs:"
        )
        table = Table(["without", "parameter", "shift", "SD ratio"], rows, text_columns=2)
        return [heading, table, *self.concerns()]


def influence(
    parameters: Numbers | Mapping[str, Numbers],
    log_lik: DrawsLike,
    *,
    group: Group = None,
    log_weights: Numbers | None = None,
    seed: int = 0,
    r_eff: REff = 1.0,
    var_name: VarName = None,
    chunk_size: int | None = None,
    threads: int | None = None,
) -> Influence:
    """How far the posterior mean and spread of some parameters move without each unit.

    Arguments that are not listed are as for `loo`.

    Parameters
    ----------
    parameters
        The draws of one parameter or of an array of them, with the draws first; or a dict, Dataset
        or frame of such.
    log_lik
        With a `Posterior`, each unit's own parameters are integrated out, so ask only about those
        that units share. A unit that importance sampling cannot reach stays flagged.

    Returns
    -------
    Influence

    Examples
    --------
    >>> import numpy as np, heldout
    >>> y = np.array([-0.5, 0.2, 0.0, -0.3, 0.1, 0.4, -0.2, 0.3, 2.0])
    >>> mean = np.random.default_rng(0).normal(y.mean(), 1 / 3, size=4000)
    >>> found = heldout.influence(mean, -0.5 * (y - mean[:, None]) ** 2)
    >>> round(float(found.shift[8, 0]), 1)
    -0.7
    """
    source = as_source(log_lik, Request(LOG_LIK, var_name, threads=threads))
    source, integration_failed = weighted(source, log_weights), None
    if is_posterior(source):
        from .ladder.predictions import shared_log_lik

        source, integration_failed = shared_log_lik(cast("Posterior", source), group, seed, threads)
    about, plan, n_draws = source.description, held_out(source, group), source.n_draws
    tails = Tails.of(about, plan.units.layout, r_eff)
    columns = _columns("parameters", parameters, about.draws)
    if not columns:
        raise ValueError("parameters is empty")
    moved = _core.Parameters(
        np.column_stack(list(columns.values())), tails.rule(n_draws, len(plan.units))
    )
    parts = [
        moved.influence(
            block,
            first=units.start,
            tail=tails.of_units(units).rule(n_draws, units.stop - units.start),
            threads=threads,
        )
        for units, block in unit_blocks(plan, chunk_size, threads)
    ]
    values = np.concatenate([part["values"] for part in parts]).reshape(len(plan.units), -1, 2)
    pareto_k = np.concatenate([part["pareto_k"] for part in parts])
    if integration_failed is not None:
        pareto_k[integration_failed] = np.inf
    result = Influence(
        plan.units.layout.labels_or_positions,
        pareto_k,
        _core.k_threshold(n_draws),
        plan.units.noun,
        unmixed=unless_none(np.concatenate([part["unmixed"] for part in parts])),
        cautions=(*about.cautions, *tails.cautions(n_draws)),
        n_draws=n_draws,
        parameters=np.array(list(columns)),
        mean=np.array(moved.means),
        sd=np.array(moved.sds),
        shift=values[..., 0].copy(),
        sd_ratio=values[..., 1].copy(),
    )
    warn_unreliable(*result.concerns())
    return result


def _columns(name: str, given: Foreign, draws: Draws) -> dict[str, Floats]:
    """Each scalar's name, and its draws in the order of the log-likelihood's."""
    if is_data_tree(given):
        given = (given["posterior"] if "posterior" in given.children else given).to_dataset()
    if isinstance(given, Mapping) or is_pandas_frame(given):
        return {
            element: values
            for key in given
            for element, values in _columns(str(key), given[key], draws).items()
        }
    if is_data_array(given):
        name = str(given.name or name)
        dims = [dim for dim in given.dims if dim not in draw_dimensions(given, name)]
        labels = [given[dim].values for dim in dims]
        scalars = {
            at: given.isel(dict(zip(dims, at, strict=True))) for at in np.ndindex(*map(len, labels))
        }
    else:
        values = given if is_series(given) else np.asarray(given)
        n_draw_axes = 2 if _has_chains(values.shape, draws) else 1
        labels = [np.arange(size) for size in values.shape[n_draw_axes:]]
        scalars = {at: values[..., *at] if at else values for at in np.ndindex(*map(len, labels))}
    columns = {}
    for at, values in scalars.items():
        subscript = ", ".join(str(own[index]) for own, index in zip(labels, at, strict=True))
        element = f"{name}[{subscript}]" if at else name
        columns[element] = finite(element, per_draw(element, values, draws), "draw")
    return columns


def _has_chains(shape: tuple[int, ...], draws: Draws) -> bool:
    return (shape[:2] == draws.shape and len(draws.shape) == 2) or (
        len(shape) > 1 and shape[0] != draws.size and shape[0] * shape[1] == draws.size
    )
