"""What an `EffectModel` computes a block at a time: its log-likelihood, and its predictions."""

from collections.abc import Iterator

import numpy as np

from ... import _core
from ..._base.types import Array, Indices
from ...sources.readers.blocks import side_by_side
from ...sources.readers.reader import BLOCK_CELLS, Reader
from .eta_check import EtaCheck
from .model import EffectModel, NewMembers


class IntegratedLogLik(Reader):
    """Draws x groups. A `check` is shown each block of eta on its way to the core."""

    read_through, is_costly = 1, True

    def __init__(self, model: EffectModel, check: EtaCheck | None) -> None:
        super().__init__(model.eta.n_draws, model.n_groups, "log_lik")
        self._model, self._check = model, check

    def read(self, columns: slice, threads: int | None) -> Array:
        return side_by_side([self._integrate(batch, threads) for batch in self._batches(columns)])

    def _batches(self, groups: slice) -> Iterator[Indices]:
        """A streamed eta is copied a few whole groups at a time; an array is read where it lies."""
        eta, starts = self._model.eta, self._model.starts
        max_members = max(eta.block_width(), BLOCK_CELLS // self.n_draws)
        if eta.is_in_place:
            max_members = eta.n_columns
        first = groups.start
        while first < groups.stop:
            past_last_that_fits = np.searchsorted(starts, starts[first] + max_members, "right") - 1
            stop = min(max(int(past_last_that_fits), first + 1), groups.stop)
            yield np.arange(first, stop)
            first = stop

    def _integrate(self, groups: Indices, threads: int | None) -> Array:
        block = self._model.read(groups, threads)
        log_lik = np.empty((self.n_draws, len(groups)))
        parameters = self._model.parameters
        _core.integrate_groups(parameters, block.eta, block.groups, out=log_lik, threads=threads)
        if self._check is not None:
            self._check.observe(int(groups[0]), block, threads)
        return log_lik[None]


class NewGroupPredictions(Reader):
    """Draws x observations of the response, with a new effect for each group in each draw.

    Random streams are numbered from `first`, so that variables side by side do not share any.
    """

    def __init__(self, model: EffectModel, seed: int, first: int) -> None:
        super().__init__(model.eta.n_draws, model.eta.n_columns, "x")
        self._model, self._seed, self._first = model, seed, first
        self.read_through = model.eta.read_through

    def read(self, columns: slice, threads: int | None) -> Array:
        return self.take(np.arange(columns.start, columns.stop), threads)[0]

    def take(self, columns: Indices, threads: int | None) -> tuple[Array, Indices]:
        model = self._model
        eta, positions = model.eta.take(columns, threads)
        members = NewMembers(
            columns=positions,
            observations=self._first + columns,
            groups=self._first + model.group_of[columns],
            trials=model.trials[columns],
            slopes=model.slopes[columns],
        )
        drawn = np.empty((len(columns), self.n_draws))
        _core.predict_new_groups(
            model.parameters, eta, members, seed=self._seed, out=drawn, threads=threads
        )
        return drawn.T[None], np.arange(len(columns))
