"""Gaussian linear models, whose leave-unit-out density has a closed form."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from . import _core
from ._base.arguments import floats, one_of, one_per, seed_value, whole_number
from ._base.text import count
from ._base.types import Array, Floats, Indices
from .elpd import Elpd, exact_result
from .sources import Source
from .sources.array import split_shape
from .units import Units, grouped

MAX_BLOCK_ROWS = 5000
"""A noise block is a dense matrix."""


class GaussianModel:
    """y ~ N(design @ theta, noise), with a normal prior on theta and known variances.

    Parameters
    ----------
    design
        Rows x parameters. A random effect is a column whose prior variance is tau^2.
    noise_var
        One variance, or one per row. Not needed if `noise_blocks` covers every row.
    prior_var
        One variance, or one per parameter; `inf` is a flat prior.
    prior_precision
        Parameters x parameters, in place of `prior_var`. It may be singular.
    noise_blocks
        Pairs of row indices and their covariance matrix, which replaces those rows' `noise_var`.

    Examples
    --------
    >>> import heldout
    >>> y = [0.1, -0.3, 0.4, 1.0]
    >>> model = heldout.GaussianModel([[1.0]] * 4, y, noise_var=1, prior_var=100)
    >>> result = model.leave_out(["a", "a", "b", "b"])
    >>> result.method, result.labels.tolist(), round(result.elpd, 2)
    ('exact', ['a', 'b'], -5.13)
    """

    def __init__(
        self,
        design: Any,
        y: Any,
        *,
        noise_var: Any = None,
        prior_var: Any = None,
        prior_mean: Any = 0.0,
        prior_precision: Any = None,
        noise_blocks: Iterable[tuple[Any, Any]] = (),
        threads: int | None = None,
    ) -> None:
        if np.ndim(design) != 2 or 0 in np.shape(design):
            raise ValueError(
                "design must be rows x parameters, with at least one of each; got shape "
                f"{np.shape(design)}"
            )
        self.n_rows, self.n_parameters = n, p = np.shape(design)
        if p > _core.MAX_PARAMETERS:
            raise ValueError(
                f"design has {p:,} parameters, over the limit of {_core.MAX_PARAMETERS:,}; is it "
                "rows x parameters?"
            )
        blocks = [_noise_block(number, *block, n) for number, block in enumerate(noise_blocks)]
        if noise_var is None and sum(len(rows) for rows, _ in blocks) < n:
            raise TypeError("noise_var is needed, unless noise_blocks covers every row")
        if (prior_var is None) == (prior_precision is None):
            raise TypeError("give either prior_var or prior_precision")
        if prior_precision is None:
            spread = one_per("prior_var", floats("prior_var", prior_var), p, "parameter")
        elif (spread := floats("prior_precision", prior_precision)).shape != (p, p):
            raise ValueError(f"prior_precision must be {p} x {p}, got shape {spread.shape}")
        self._is_correlated = bool(blocks)
        self._solver = _core.GaussianSolver(
            floats("design", design),
            one_per("y", floats("y", y), n, "row of design", scalar=False),
            one_per(
                "noise_var", floats("noise_var", 1.0 if noise_var is None else noise_var), n, "row"
            ),
            blocks,
            one_per("prior_mean", floats("prior_mean", prior_mean), p, "parameter"),
            spread,
            threads,
        )

    def __repr__(self) -> str:
        return (
            f"<GaussianModel: {count(self.n_rows, 'row')}, {count(self.n_parameters, 'parameter')}>"
        )

    @cached_property
    def mean(self) -> Floats:
        """The posterior mean."""
        return self._solver.mean()

    @cached_property
    def cov(self) -> Floats:
        """The posterior covariance."""
        return self._solver.covariance().reshape(self.n_parameters, self.n_parameters)

    def sample(self, n_draws: int, seed: int = 0, *, threads: int | None = None) -> Floats:
        """Independent posterior draws, as draws x parameters."""
        draws = np.empty((whole_number("n_draws", n_draws, 1, _core.MAX_DRAWS), self.n_parameters))
        self._solver.sample(seed_value(seed), draws, threads)
        return draws

    def log_lik(self, draws: Any) -> Source:
        """The rows' log-likelihood under draws x parameters, computed block by block on demand.

        With correlated noise, a row's or group's value is its density given the rest of its block,
        which is what leaving it out needs.
        """
        values = floats("draws", draws)
        if values.ndim not in (2, 3) or values.shape[-1] != self.n_parameters:
            raise ValueError(
                f"draws must be draws x {self.n_parameters} parameters, got shape {values.shape}"
            )
        stored = _core.GaussianDraws(values.reshape(-1, self.n_parameters))
        return _LogLik(
            self, stored, split_shape(values.shape, "draws")[0], Units("observation", self.n_rows)
        )

    def leave_out(
        self, units: Any = None, *, target: str = "joint", threads: int | None = None
    ) -> Elpd:
        """The exact log density of each unit, given all other rows.

        Parameters
        ----------
        units
            None for each row, a label per row, or a list of index arrays. These may overlap and
            need not cover the rows.
        target
            "joint" scores the unit's rows together, and "mean" scores their mean.
        """
        score_mean = one_of("target", target, ("joint", "mean")) == "mean"
        held_out = self._units(units)
        densities = self._solver.leave_out(
            self._solver.units(held_out.unit_of, held_out.rows), score_mean, threads
        )
        if score_mean and held_out.unit_of is not None:
            held_out = replace(held_out, target="mean")
        return exact_result(held_out, densities)

    def _units(self, units: Any) -> Units:
        n = self.n_rows
        if units is None:
            return Units("observation", n)
        is_nested = isinstance(units, list | tuple) and any(
            map(partial(_is_index_set, len(units) != n), units)
        )
        if not (
            is_nested
            or (isinstance(units, np.ndarray) and units.ndim == 2 and units.shape != (n, 1))
        ):
            return grouped(units, n, argument="units")
        sets = [_row_indices(f"unit {number}", rows, n) for number, rows in enumerate(units)]
        labels, rows = np.arange(len(sets)), np.concatenate(sets)
        return Units("group", n, labels, labels.repeat([len(own) for own in sets]), rows)


def _is_index_set(tuples_too: bool, item: Any) -> bool:
    # One tuple per row is a composite label.
    return isinstance(item, list | range | np.ndarray) or (tuples_too and isinstance(item, tuple))


def _row_indices(name: str, rows: Any, n_rows: int) -> Indices:
    indices = np.asarray(rows)
    if indices.dtype == bool and indices.shape == (n_rows,):
        indices = np.flatnonzero(indices)
    if not indices.size:
        raise ValueError(f"{name} is empty")
    if indices.ndim != 1 or indices.dtype.kind not in "iu":
        raise TypeError(
            f"{name} must be a vector of whole row numbers, got {indices.dtype} of shape "
            f"{indices.shape}"
        )
    indices = indices.astype(np.intp)
    # As unsigned numbers, negative ones are huge.
    if not 0 <= (extreme := indices[indices.view(np.uintp).argmax()]) < n_rows:
        raise ValueError(f"{name} has row {extreme}, but rows run from 0 to {n_rows - 1}")
    return indices


def _noise_block(number: int, rows: Any, covariance: Any, n_rows: int) -> tuple[Indices, Floats]:
    name = f"noise block {number}"
    indices = _row_indices(name, rows, n_rows)
    if len(indices) > MAX_BLOCK_ROWS:
        raise ValueError(
            f"{name} has {len(indices):,} rows, over the limit of {MAX_BLOCK_ROWS:,}; write "
            "shared noise as a random effect"
        )
    matrix = floats(name, covariance)
    if matrix.shape != (len(indices),) * 2:
        raise ValueError(
            f"{name} has {len(indices)} rows, so its covariance cannot have shape {matrix.shape}"
        )
    return indices, matrix


class _LogLik(Source):
    def __init__(
        self,
        model: GaussianModel,
        draws: _core.GaussianDraws,
        draw_shape: tuple[int, ...],
        units: Units,
    ) -> None:
        super().__init__(draw_shape, (len(units),))
        self._model, self._draws = model, draws
        self._units = model._solver.units(units.unit_of, units.rows)

    def read(self, columns: slice, threads: int | None) -> Array:
        by_unit = np.empty((columns.stop - columns.start, self.n_draws))
        self._model._solver.log_lik(self._draws, self._units, columns.start, by_unit, threads)
        return by_unit.T[None]

    def by_unit(self, units: Units) -> Source | None:
        return (
            _LogLik(self._model, self._draws, self.draw_shape, units)
            if self._model._is_correlated
            else None
        )
