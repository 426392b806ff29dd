"""A log-likelihood that is computed on demand."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._base.arguments import whole_number
from .._base.types import Array
from ..units import label_array
from .base import Source


class LogLik(Source):
    """A log-likelihood too large to hold, computed one block of observations at a time.

    `fn(columns)` gets a slice of the observations and returns draws x those observations. Each
    block is requested once, in order, on the calling thread.

    Parameters
    ----------
    n_draws
        The number of draws in all chains together.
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

    read_through = 1

    def __init__(
        self,
        fn: Callable[[slice], Any],
        *,
        n_draws: int,
        n_obs: int,
        n_chains: int | None = None,
        labels: Any = None,
    ) -> None:
        if not callable(fn):
            raise TypeError(
                f"fn must be a function of a slice of observations, got {type(fn).__name__}"
            )
        draw_shape: tuple[int, ...] = (whole_number("n_draws", n_draws, 0),)
        if n_chains is not None:
            if n_draws % whole_number("n_chains", n_chains, 1):
                raise ValueError(
                    f"n_draws ({n_draws}) counts all chains, so it must be a multiple of n_chains "
                    f"({n_chains})"
                )
            draw_shape = (int(n_chains), int(n_draws // n_chains))
        super().__init__(draw_shape, (whole_number("n_obs", n_obs, 0),))
        self.fn = fn
        if labels is not None:
            self.labels = label_array(labels)
            if len(self.labels) != self.n_obs:
                raise ValueError(
                    f"labels has {len(self.labels)} entries for {self.n_obs} observations"
                )

    def read(self, columns: slice, threads: int | None) -> Array:
        block: Array = np.asanyarray(self.fn(columns))
        width = columns.stop - columns.start
        if block.shape == (self.n_draws, width):
            return np.asarray(block)[None] if isinstance(block, np.matrix) else block[None]
        if block.shape == (*self.draw_shape, width):
            return block
        raise ValueError(
            f"the function returned a block of shape {block.shape} for observations "
            f"{columns.start}:{columns.stop}; expected {(self.n_draws, width)}, draws x "
            "observations"
        )
