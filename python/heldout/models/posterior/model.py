"""The protocol between a `Posterior` and a model's library, which only evaluates densities.

A *point* is a vector of unconstrained parameters, and functions take points as rows.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np

from ..._base.batches import for_batches
from ..._base.types import Array, Floats, Indices
from ...results.layout import Layout

BATCH_CELLS = 2**18
"""A batch has about this many terms: enough to hide the cost of a call, and still in the cache."""
MAX_BATCH = 1024
"""A larger one would leave the usual 4000 draws too few batches to share among threads."""
_LARGEST_HEAP_BLOCK = 30 * 2**20
"""glibc's own limit is 32 MB."""

type OfPoints = Callable[[Floats], Array]
type Slices = Callable[[Indices, int | None], Array]
"""From positions along an axis of an outcome, and a number of threads: draws x that part of it."""


class Vector(NamedTuple):
    """An outcome that is one draw of a multivariate normal or Student t."""

    y: Floats
    moments: Callable[[Floats], Sequence[Array]]
    """For some points: the means, the lower Cholesky factors of the covariance or scale, and for a
    t its degrees."""


@dataclass(frozen=True)
class Outcome:
    """A variable whose terms can be held out."""

    layout: Layout
    """Of its log density, with any entries that are missing or masked."""
    kept: Indices | None = None
    """The entries that are observed. None if all are."""
    values: Floats | None = None
    """One for each of those, if it is a number."""
    groupings: Mapping[str, Callable[[], object]] = field(default_factory=dict)
    """What `group` can name. Each gives labels that pair with `layout`, or one per entry kept."""
    is_potential: bool = False
    """Whether it is a bare term of the density, which is part of the prior unless it is named."""
    is_covariate: bool = False
    """Whether another observed variable depends on it. It too is scored only if it is named."""
    vector: Vector | None = None
    """If the library scores all the entries as one term."""

    @property
    def n_obs(self) -> int:
        return self.layout.size if self.kept is None else len(self.kept)


class Density:
    """A model's terms, with some outcomes as the likelihood and all else as the prior.

    The core calls it with at most `batch` points, and takes NaN for a density of zero.
    """

    is_thread_safe = True
    has_gradient = True
    is_additive = True
    """Whether any set of observations is left out just by dropping its terms."""

    def __init__(
        self, n_parameters: int, n_obs: int, n_prior_terms: int, outcomes: Iterable[Outcome] = ()
    ) -> None:
        self.n_obs, self.n_prior_terms = n_obs, n_prior_terms
        for_vectors = (batch_for(own.n_obs**2) for own in outcomes if own.vector)
        self.batch = min([batch_for(n_parameters + n_obs + n_prior_terms), *for_vectors])

    def log_lik(self, points: Floats) -> Array:
        """Points x observations."""
        raise NotImplementedError

    def log_prior(self, points: Floats) -> Array:
        """Points x terms, with the Jacobian. The finer the terms, the faster the integration."""
        raise NotImplementedError

    def gradient(self, weights: Floats) -> OfPoints | None:
        """Gives points x (1 + parameters): the log density with these weights on the observations,
        and its gradient. With None, the core takes differences.

        `weights` is sets x observations, and the points come in equal runs, one for each set. A
        vector has a weight of 0 or 1 for each of its points, and the density of those with 1.
        """
        return None

    def predict(self, points: Floats, seed: Sequence[int]) -> Array:
        """Points x observations: a new value of each."""
        raise NotImplementedError

    def for_units(self, unit_of: Indices, stage_of: Indices | None = None) -> Density:
        """The density in which each of these units is left out by dropping its terms.

        With a stage for each observation, a unit's terms are given the earlier stages alone, and
        so all later ones can be dropped too.
        """
        return self

    def in_batches(
        self, function: Callable[[slice], object], count: int, threads: int | None
    ) -> None:
        """Calls `function` with the rows of each batch of `count` points."""
        for_batches(function, count, self.batch, threads if self.is_thread_safe else 1)


class Model(Protocol):
    """What an adapter gives."""

    @property
    def outcomes(self) -> Mapping[str, Outcome]: ...

    def density(self, names: Sequence[str]) -> Density:
        """With these outcomes, one after another, as the likelihood."""

    def slices(self, name: str, axis: int, points: Floats) -> Slices | None:
        """A way to compute part of an outcome's log density for less than the whole costs."""


def batch_for(n_cells: int) -> int:
    """A power of two, so that a compiled model sees one shape."""
    wanted = min(max(BATCH_CELLS // n_cells, 4), MAX_BATCH)
    return 1 << (wanted.bit_length() - 1)


def keep_batches_on_the_heap() -> None:
    """Stops glibc from returning each large array to the system, and having the next one cleared.

    That can double the time of a model's arithmetic. glibc keeps any block that is smaller than
    one it has seen freed: see the dynamic threshold in mallopt(3).
    """
    np.empty(_LARGEST_HEAP_BLOCK, np.uint8)


def is_worth_slicing(n_held: int, n_parameters: int, n_obs: int) -> bool:
    """Whether the values per draw that slices share are few beside the draws or the outcome."""
    return n_held <= 3 * n_parameters + n_obs // 16


def offsets(sizes: Sequence[int]) -> list[slice]:
    """Where each of some runs lies, if they are put end to end."""
    ends = np.cumsum(sizes, dtype=np.intp).tolist()
    return [slice(end - size, end) for end, size in zip(ends, sizes, strict=True)]
