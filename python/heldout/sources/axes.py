"""What the values of an unlabelled log-likelihood say about which of its axes are draws.

Draws are exchangeable and observations are not: an observation that is badly predicted is so in
every draw. An axis along which the means differ far more than chance allows holds observations.
"""

from typing import NamedTuple

import numpy as np

from .._base.types import Floats
from ..results.refit import MAX_LIKELY_CHAINS
from .source import Source

_SAMPLE = 128
"""Of rows and of columns: enough for a ratio of variances to be good to about 20%."""
_MIN_SIDE = 4
"""With fewer rows or columns, their means say too little."""
_FAR_ABOVE_CHANCE = 20
"""A ratio of mean squares that is 1 by chance, and several times that for a sticky sampler."""
_MIN_SHARE = 0.1
"""Of the variance. Among very many values, even a trifling difference is far above chance."""


class _MeanSquares(NamedTuple):
    rows: float
    columns: float
    residual: float


def _mean_squares(matrix: Floats) -> _MeanSquares:
    """Of a two-way analysis of variance."""
    with np.errstate(all="ignore"):
        by_row, by_column = matrix.mean(axis=1, keepdims=True), matrix.mean(axis=0)
        n_rows, n_columns = matrix.shape
        squares = float(((matrix - by_row - by_column + matrix.mean()) ** 2).sum())
        return _MeanSquares(
            n_columns * float(by_row.var(ddof=1)),
            n_rows * float(by_column.var(ddof=1)),
            squares / ((n_rows - 1) * (n_columns - 1)),
        )


def _first_columns(source: Source, count: int) -> Floats:
    block = source.reader.block(slice(0, min(count, source.n_obs)), 1)
    return block.reshape(source.n_draws, -1).astype(np.float64, copy=False)


def transposition_cautions(source: Source) -> tuple[str, ...]:
    """If the rows differ as observations do, while the columns are as alike as draws."""
    if min(source.n_draws, source.n_obs) < _MIN_SIDE:
        return ()
    width = _SAMPLE if source.n_draws < _SAMPLE**2 else _MIN_SIDE**2
    squares = _mean_squares(_first_columns(source, width))
    # Identical columns leave no residual. They are what identical observations give.
    is_varied = squares.residual > 1e-12 * squares.rows
    if not (
        is_varied and squares.rows > _FAR_ABOVE_CHANCE * max(squares.columns, squares.residual)
    ):
        return ()
    return (
        f"The values suggest that the log-likelihood is transposed: its {source.n_draws} rows "
        f"differ as observations do, and its {source.n_obs} columns are as alike as draws. Draws "
        "must come first.",
    )


def require_plausible_chains(source: Source) -> None:
    """Refuses draws x rows x columns, which the convention reads as chains x draws x columns."""
    shape = source.description.draws.shape
    if len(shape) < 2 or shape[1] < 2 or shape[0] <= min(MAX_LIKELY_CHAINS, shape[1]):
        return
    for column in _first_columns(source, _MIN_SIDE).T:
        squares = _mean_squares(column.reshape(shape))
        # In chains, the draws at one iteration have nothing in common.
        if squares.columns > squares.residual * max(_FAR_ABOVE_CHANCE, _MIN_SHARE * shape[0]):
            raise ValueError(
                f"{source.description.name} has shape {source.shape}, which would mean {shape[0]} "
                "chains, but its second axis varies as observations do. If the first axis is "
                "draws, add a chain axis, as in log_lik[None]"
            )
