"""A log-likelihood that is computed on demand."""

from collections.abc import Callable

import numpy as np

from .._base.arguments import whole_number
from .._base.types import Array, Labels, Numbers
from ..results.labels import label_array
from ..results.layout import Layout
from .description import Description
from .draws import Draws
from .readers.reader import Reader
from .source import Source


class LogLik(Source):
    """A log-likelihood too large to hold, computed one block of observations at a time.

    Parameters
    ----------
    fn
        Gets a slice of the observations and returns draws x those observations. Each block is
        requested once, in order, on the calling thread.
    n_draws
        The number of draws in all chains together.
    n_obs
        The number of observations.
    n_chains
        If the draws are this many equal chains end to end, `r_eff="auto"` can be used.
    labels
        A label per observation.

    Examples
    --------
    >>> import numpy as np, heldout
    >>> rng = np.random.default_rng(0)
    >>> y, mean = rng.normal(size=5000), rng.normal(0, 0.01, size=(400, 1))
    >>> source = heldout.LogLik(lambda at: -0.5 * (y[at] - mean) ** 2, n_draws=400, n_obs=5000)
    >>> heldout.waic(source).n_units
    5000
    """

    def __init__(
        self,
        fn: Callable[[slice], Numbers],
        *,
        n_draws: int,
        n_obs: int,
        n_chains: int | None = None,
        labels: Labels | None = None,
    ) -> None:
        if not callable(fn):
            raise TypeError(
                f"fn must be a function of a slice of observations, got {type(fn).__name__}"
            )
        draws, n_obs = _draws(n_draws, n_chains), whole_number("n_obs", n_obs, 0)
        layout = Layout.of_shape((n_obs,))
        if labels is not None:
            layout = Layout.of_labels(label_array(labels))
        if layout.size != n_obs:
            raise ValueError(f"labels has {layout.size} entries for {n_obs} observations")
        super().__init__(_FunctionReader(fn, draws, n_obs), Description("log_lik", draws, layout))


def _draws(n_draws: int, n_chains: int | None) -> Draws:
    n_draws = whole_number("n_draws", n_draws, 0)
    if n_chains is None:
        return Draws((n_draws,))
    n_chains = whole_number("n_chains", n_chains, 1)
    if n_draws % n_chains:
        raise ValueError(
            f"n_draws ({n_draws}) counts all chains, so it must be a multiple of n_chains "
            f"({n_chains})"
        )
    return Draws((n_chains, n_draws // n_chains))


class _FunctionReader(Reader):
    read_through, is_costly = 1, True

    def __init__(self, fn: Callable[[slice], Numbers], draws: Draws, n_obs: int) -> None:
        super().__init__(draws.size, n_obs, "log_lik")
        self._fn, self._draw_shape = fn, draws.shape

    def read(self, columns: slice, threads: int | None) -> Array:
        block: Array = np.asanyarray(self._fn(columns))
        width = columns.stop - columns.start
        if block.shape == (self.n_draws, width):
            return np.asarray(block)[None] if isinstance(block, np.matrix) else block[None]
        if block.shape == (*self._draw_shape, width):
            return block
        raise ValueError(
            f"the function returned a block of shape {block.shape} for observations "
            f"{columns.start}:{columns.stop}; expected {(self.n_draws, width)}, draws x "
            "observations"
        )
