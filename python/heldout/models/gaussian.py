"""Gaussian linear models, whose leave-unit-out density has a closed form."""

import copy
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from .. import _core
from .._base.arguments import floats, one_of, seed_value, whole_number
from .._base.extras import is_data_array, is_pandas_frame, is_series
from .._base.text import count
from .._base.types import Array, Floats, Foreign, Indices, Labels, Numbers
from ..results.alignment import aligned_numbers
from ..results.axis_pairing import Rules
from ..results.elpd import Elpd, exact_result
from ..results.fingerprint import Fingerprint
from ..results.labelled import layout_of
from ..results.labels import Mismatch
from ..results.layout import Axis, Layout
from ..results.pairing import pair
from ..results.units import Units, grouped
from ..sources.description import Description
from ..sources.draws import Draws
from ..sources.readers.reader import Reader
from ..sources.source import Source

MAX_BLOCK_ROWS = 5000
"""A noise block is a dense matrix."""


class GaussianModel:
    """y ~ N(design @ theta, noise), with a normal prior on theta and known variances.

    Parameters
    ----------
    design
        Rows x parameters. A random effect is a column whose prior variance is tau^2.
    y
        One value per row. Like the other arguments, a Series is paired with a frame by its index.
    noise_var
        One variance, or one per row. Not needed if `noise_blocks` covers every row.
    prior_var
        One variance, or one per parameter; `inf` is a flat prior.
    prior_mean
        One value, or one per parameter.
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
        design: Numbers,
        y: Numbers,
        *,
        noise_var: Numbers | None = None,
        prior_var: Numbers | None = None,
        prior_mean: Numbers = 0.0,
        prior_precision: Numbers | None = None,
        noise_blocks: Iterable[tuple[Numbers, Numbers]] | None = None,
        threads: int | None = None,
    ) -> None:
        rows, self._parameters = _axes(design, y)
        self.n_rows, self.n_parameters = rows.size, self._parameters.size
        blocks = [
            _noise_block(at, *block, self.n_rows)
            for at, block in enumerate(() if noise_blocks is None else noise_blocks)
        ]
        if noise_var is None and sum(len(members) for members, _ in blocks) < self.n_rows:
            raise TypeError("noise_var is needed, unless noise_blocks covers every row")
        if (prior_var is None) == (prior_precision is None):
            raise TypeError("give either prior_var or prior_precision")
        self._rows, self._is_correlated = rows, bool(blocks)
        self._y = aligned_numbers("y", y, rows, "row of design").copy()
        noise_var = 1.0 if noise_var is None else noise_var
        if prior_precision is None:
            prior_spread = self._per_parameter("prior_var", prior_var)
        else:
            prior_spread = self._precision(prior_precision)
        # A copy, from which a pickle solves the same model again whatever became of the caller's.
        self._inputs: dict[str, Any] = copy.deepcopy(
            {
                "design": floats("design", design),
                "noise_var": aligned_numbers("noise_var", noise_var, rows, "row", scalar=True),
                "noise_blocks": blocks,
                "prior_mean": self._per_parameter("prior_mean", prior_mean),
                "prior_spread": prior_spread,
            }
        )
        self._solver = _core.GaussianSolver(y=self._y, threads=threads, **self._inputs)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_solver"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._solver = _core.GaussianSolver(y=self._y, threads=None, **self._inputs)

    def _per_parameter(self, name: str, given: Numbers | None) -> Floats:
        return aligned_numbers(name, given, self._parameters, "parameter", scalar=True)

    def _precision(self, given: Foreign) -> Floats:
        size, [axis] = self.n_parameters, self._parameters.axes
        if np.shape(given) != (size, size):
            raise ValueError(
                f"prior_precision must be {size} x {size}, got shape {np.shape(given)}"
            )
        both = Layout((replace(axis, name=None),) * 2)
        return aligned_numbers("prior_precision", given, both, "entry").reshape(size, size)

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

    def log_lik(self, draws: Numbers) -> Source:
        """The rows' log-likelihood, computed block by block on demand.

        With correlated noise, a row's or group's value is its density given the rest of its block,
        which is what leaving it out needs.

        Parameters
        ----------
        draws
            Draws x parameters, or chains x draws x parameters.

        Returns
        -------
        Source
            Draws x rows.
        """
        values = floats("draws", draws)
        if values.ndim not in (2, 3) or values.shape[-1] != self.n_parameters:
            raise ValueError(
                f"draws must be draws x {self.n_parameters} parameters, got shape {values.shape}"
            )
        by_draw = values.reshape(-1, self.n_parameters)
        if is_pandas_frame(draws):
            positions = layout_of(draws).axes[1]
            by_draw = by_draw[:, _order_of(self._parameters, positions)]
        reader_type = _CorrelatedReader if self._is_correlated else _LogLikReader
        reader = reader_type(self._solver, _core.GaussianDraws(by_draw), len(by_draw), self.n_rows)
        about = Description("log_lik", Draws(values.shape[:-1]), self._rows, observed=self._y)
        return Source(reader, about)

    def leave_out(
        self,
        units: Labels | None = None,
        *,
        target: Literal["joint", "mean"] = "joint",
        threads: int | None = None,
    ) -> Elpd:
        """The exact log density of each unit, given all other rows.

        Parameters
        ----------
        units
            None for each row, a label per row, or a list of index arrays. These may overlap and
            need not cover the rows.
        target
            "joint" scores the unit's rows together, and "mean" scores their mean.

        Returns
        -------
        Elpd
            With no `p`, k or MCSE. A unit without which the model is singular is not estimable.

        References
        ----------
        Bürkner, Gabry and Vehtari (2021). Efficient leave-one-out cross-validation for Bayesian
        non-factorized normal and Student-t models. Computational Statistics 36.
        """
        score_mean = one_of("target", target, ("joint", "mean")) == "mean"
        held_out = self._units(units)
        members = self._solver.units(held_out.unit_of, held_out.rows)
        densities = self._solver.leave_out(members, score_mean, threads)
        if score_mean and held_out.unit_of is not None:
            held_out = replace(held_out, target="mean")
        return exact_result(held_out, densities)

    @cached_property
    def _each_row(self) -> Units:
        return Units("observation", self._rows, fingerprint=Fingerprint.of(self._y))

    def _units(self, units: Foreign) -> Units:
        if units is None:
            return self._each_row
        if not _are_index_sets(units, self.n_rows):
            return grouped(self._each_row, units, argument="units")
        sets = [_row_indices(f"unit {at}", rows, self.n_rows) for at, rows in enumerate(units)]
        labels = np.arange(len(sets), dtype=np.intp)
        unit_of, rows = labels.repeat([len(own) for own in sets]), np.concatenate(sets)
        return replace(
            self._each_row, kind="group", group_labels=labels, unit_of=unit_of, rows=rows
        )


def _axes(design: Foreign, y: Foreign) -> tuple[Layout, Layout]:
    """The layouts of the rows and of the parameters."""
    shape = np.shape(design)
    if len(shape) != 2 or 0 in shape:
        raise ValueError(
            f"design must be rows x parameters, with at least one of each; got shape {shape}"
        )
    if shape[1] > _core.MAX_PARAMETERS:
        raise ValueError(
            f"design has {shape[1]:,} parameters, over the limit of {_core.MAX_PARAMETERS:,}; is "
            "it rows x parameters?"
        )
    rows, parameters = Axis(shape[0]), Axis(shape[1])
    if is_pandas_frame(design) or is_data_array(design):
        rows, parameters = layout_of(design).axes
    elif (is_series(y) or is_data_array(y)) and np.shape(y) == shape[:1]:
        [rows] = layout_of(y).axes
    # Labels pair the arguments, but results call a row by its number.
    numbers = None if rows.labels is None else np.arange(rows.size)
    return Layout((rows,), names=numbers), Layout((parameters,))


def _order_of(parameters: Layout, columns: Axis) -> Indices | slice:
    """Where each parameter is among the columns of a frame of draws."""
    try:
        order = pair(parameters, Layout((columns,)), Rules("parameter")).order
    except Mismatch as mismatch:
        raise ValueError(f"cannot pair the columns of design and draws: {mismatch}") from None
    return slice(None) if order is None else order


def _are_index_sets(units: Foreign, n_rows: int) -> bool:
    if isinstance(units, np.ndarray):
        return units.ndim == 2 and units.shape != (n_rows, 1)
    if not isinstance(units, list | tuple):
        return False
    # One tuple per row is a label of several parts.
    kinds = (list, range, np.ndarray) if len(units) == n_rows else (list, range, np.ndarray, tuple)
    return any(isinstance(item, kinds) for item in units)


def _row_indices(name: str, rows: Foreign, n_rows: int) -> Indices:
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
    for extreme in (indices.min(), indices.max()):
        if not 0 <= extreme < n_rows:
            raise ValueError(f"{name} has row {extreme}, but rows run from 0 to {n_rows - 1}")
    return indices


def _noise_block(
    number: int, rows: Numbers, covariance: Numbers, n_rows: int
) -> tuple[Indices, Floats]:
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


class _LogLikReader(Reader):
    def __init__(
        self,
        solver: _core.GaussianSolver,
        draws: _core.GaussianDraws,
        n_draws: int,
        n_columns: int,
        column_of: Indices | None = None,
    ) -> None:
        """With `column_of`, each column is a set of rows."""
        super().__init__(n_draws, n_columns, "log_lik")
        self._solver, self._draws, self._units = solver, draws, solver.units(column_of, None)

    def read(self, columns: slice, threads: int | None) -> Array:
        by_unit = np.empty((columns.stop - columns.start, self.n_draws))
        self._solver.log_lik(self._draws, self._units, columns.start, by_unit, threads)
        return by_unit.T[None]


class _CorrelatedReader(_LogLikReader):
    """Rows' densities given the rest of their block do not add up to that of a set of them."""

    def by_unit(self, unit_of: Indices) -> tuple[Reader, Indices]:
        units, column_of = np.unique(unit_of, return_inverse=True)
        return _LogLikReader(self._solver, self._draws, self.n_draws, len(units), column_of), units
