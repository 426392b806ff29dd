"""`EffectModel`: the checked inputs of `integrated_log_lik`, in the forms that the core reads."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..._base.types import Array, Floats, Indices
from ...sources.readers.reader import Reader


class Parameters(NamedTuple):
    """The family, and a value per draw of its parameters other than eta."""

    family: str
    tau: Floats
    dispersion: Floats
    """The family's own parameter, such as sigma. Ones if it has none."""


class Groups(NamedTuple):
    """Whole groups. All but `ends` have an entry per member, with a group's members adjacent."""

    ends: Indices
    """One past each group's last member."""
    columns: Indices
    """Where each member is in the block of eta that goes with these."""
    observations: Indices
    y: Floats
    trials: Floats
    slopes: Floats


class NewMembers(NamedTuple):
    """Observations to predict, from any groups and in any order."""

    columns: Indices
    """Where each one is in the block of eta that goes with these."""
    observations: Indices
    groups: Indices
    trials: Floats
    slopes: Floats


class GroupBlock(NamedTuple):
    """Whole groups, with their columns of eta."""

    eta: Array
    groups: Groups


@dataclass(frozen=True, eq=False)
class EffectModel:
    """Each array has an entry per observation."""

    parameters: Parameters
    eta: Reader
    y: Floats
    trials: Floats
    """The family's own data. Zeros if it has none."""
    slopes: Floats
    group_of: Indices

    @cached_property
    def starts(self) -> Indices:
        """The number of observations in the groups before each one, and then in all groups."""
        return np.concatenate([[0], np.bincount(self.group_of).cumsum()])

    @property
    def n_groups(self) -> int:
        return len(self.starts) - 1

    @cached_property
    def _by_group(self) -> Indices:
        return np.argsort(self.group_of, kind="stable")

    def member_ranks(self, groups: Indices) -> Indices:
        """Where the members of these groups come, among all observations sorted by group."""
        sizes = self.starts[groups + 1] - self.starts[groups]
        offsets = self.starts[groups] - (sizes.cumsum() - sizes)
        ranks: Indices = np.repeat(offsets, sizes) + np.arange(sizes.sum())
        return ranks

    def read(self, groups: Indices, threads: int | None) -> GroupBlock:
        """Asks eta once for each member of these groups."""
        block, columns = self.eta.take(self._by_group[self.member_ranks(groups)], threads)
        return GroupBlock(block, self.groups(groups, columns))

    def groups(self, groups: Indices, columns: Indices) -> Groups:
        """For a block of eta that holds their members at `columns`."""
        members = self._by_group[self.member_ranks(groups)]
        return Groups(
            ends=np.cumsum(self.starts[groups + 1] - self.starts[groups]),
            columns=columns,
            observations=members,
            y=self.y[members],
            trials=self.trials[members],
            slopes=self.slopes[members],
        )
