"""`conditional_log_lik`: each point or block of a multivariate outcome, given all the others."""

from dataclasses import dataclass

import numpy as np

from ... import _core
from ..._base.arguments import finite, floats, positive, whole_number
from ..._base.extras import is_data_array
from ..._base.progress import progress
from ..._base.types import Array, Floats, Foreign, Indices, Numbers
from ...results.alignment import aligned, aligned_numbers, is_scalar
from ...results.labelled import Labelled, draw_dimensions, values_and_layout
from ...results.labels import Mismatch
from ...results.layout import Layout
from ...sources.description import Description
from ...sources.draws import Draws, numbers_per_draw, pair_draws
from ...sources.inputs import as_source
from ...sources.readers.reader import Reader
from ...sources.roles import LINEAR_PREDICTOR, Request
from ...sources.source import Source
from .matrices import Matrices, MatrixLike

_MEAN = LINEAR_PREDICTOR._replace(argument="mean", meaning="the mean", usual_names="mean|mu")


def conditional_log_lik(
    y: Numbers,
    mean: Numbers,
    *,
    cov: MatrixLike | None = None,
    precision: MatrixLike | None = None,
    df: Numbers | None = None,
    n_draws: int | None = None,
) -> Source:
    """The log density of each point of a multivariate normal or Student t, given all the others.

    Pass it to `loo` or `waic`. With their `group`, each group is scored jointly given the rest,
    which is not the sum of its points' values.

    Parameters
    ----------
    y
        The observed vector, in the order of the matrices' rows.
    mean
        Draws x points, or chains x draws x points; or one vector or number for all draws.
    cov, precision
        Give one: a matrix, a matrix per draw, or a function of the draw's number (from 0, chain by
        chain). Each may be dense or SciPy sparse. For a Student t, the scale matrix or its inverse.
    df
        For a Student t, its degrees of freedom: one value, or one per draw.
    n_draws
        Needed only if no other argument shows it.

    Returns
    -------
    Source

    References
    ----------
    Bürkner, Gabry and Vehtari (2021). Efficient leave-one-out cross-validation for Bayesian
    non-factorized normal and Student-t models. Computational Statistics 36.
    """
    if (cov is None) == (precision is None):
        raise ValueError("give either cov or precision")
    values, layout = values_and_layout(y)
    if len(layout.axes) != 1:
        raise ValueError(f"y must be one vector, got shape {layout.shape}")
    observed = finite("y", values, "observation").copy()
    matrices = Matrices(
        *(("cov", cov) if precision is None else ("precision", precision)), len(observed)
    )

    if _has_draws(mean):
        draws, means = _means_by_draw(mean, layout, matrices)
    else:
        draws = _draws_without_mean(matrices, df, n_draws)
        shared = finite("mean", aligned_numbers("mean", mean, layout, scalar=True), "observation")
        means = np.broadcast_to(shared.copy(), (draws.size, len(observed)))
    degrees = (
        np.empty(0) if df is None else positive("df", numbers_per_draw("df", df, draws), "draw")
    )
    outcome = _Outcome(observed, means, matrices, degrees, draws)
    about = Description("log_lik", draws, layout, observed=observed)
    return Source(_ConditionalReader(outcome, np.arange(len(observed))), about)


def _has_draws(mean: Foreign) -> bool:
    if is_data_array(mean):
        return bool(draw_dimensions(mean, "mean"))
    return isinstance(mean, Source) or np.ndim(mean) > 1


def _means_by_draw(mean: Numbers, layout: Layout, matrices: Matrices) -> tuple[Draws, Floats]:
    """In the order of y, which is that of the matrices."""
    source = as_source(mean, Request(_MEAN))
    draws, columns = source.description.draws, source.description.columns
    if draws.rows is not None:
        raise ValueError(
            "the rows of mean are not in the order of their chains and draws; sort them"
        )
    try:
        pair_draws(Draws(draws.shape), Draws(matrices.draw_shape or draws.shape))
    except Mismatch as mismatch:
        raise ValueError(f"cannot pair the draws of mean and {matrices.name}: {mismatch}") from None
    order = aligned("mean", Labelled(np.arange(columns.size), columns), layout, what="column")
    return draws, finite("mean", np.asarray(source)[:, order], "draw and observation")


def _draws_without_mean(matrices: Matrices, df: Numbers | None, n_draws: int | None) -> Draws:
    if matrices.draw_shape is not None:
        return Draws(matrices.draw_shape)
    if df is not None and not is_scalar(df):
        return Draws(floats("df", df).shape)
    if n_draws is None:
        raise ValueError("no argument shows how many draws there are; pass n_draws")
    return Draws((whole_number("n_draws", n_draws, 0),))


@dataclass(frozen=True)
class _Outcome:
    y: Floats
    means: Floats
    matrices: Matrices
    degrees: Floats
    draws: Draws

    def log_lik(self, block_of: Indices, threads: int | None) -> Floats:
        """Draws x blocks."""
        log_lik = np.empty((self.draws.size, block_of.max() + 1))
        with progress(self.draws.size, "draws") as advance:
            for rows, matrices in self.matrices.batches(self.draws):
                found = _core.conditional_log_lik(
                    self.y - self.means[rows],
                    matrices,
                    kind=self.matrices.name,
                    degrees=self.degrees[rows],
                    block_of=block_of,
                    threads=threads,
                )
                if found["faulty_draw"] is not None:
                    raise ValueError(
                        f"{self.matrices.name} of draw {rows.start + found['faulty_draw']} "
                        f"{found['fault']}"
                    )
                log_lik[rows] = found["log_lik"].reshape(-1, log_lik.shape[1])
                advance(rows.stop - rows.start)
        return log_lik


class _ConditionalReader(Reader):
    """Each draw's matrix gives every column at once, so all are computed on first use, and kept."""

    def __init__(self, outcome: _Outcome, block_of: Indices) -> None:
        super().__init__(outcome.draws.size, int(block_of.max()) + 1, "log_lik")
        self._outcome, self._block_of = outcome, block_of
        self._values: Floats | None = None

    def read(self, columns: slice, threads: int | None) -> Array:
        if self._values is None:
            self._values = self._outcome.log_lik(self._block_of, threads)
        return self._values[None, :, columns]

    def by_unit(self, unit_of: Indices) -> tuple[Reader, Indices]:
        units, block_of = np.unique(unit_of, return_inverse=True)
        return _ConditionalReader(self._outcome, block_of[self._block_of]), units
