"""Whether draws x hold each group's own fitted effect, judged on a sample of the groups.

The weights of an integrated log-likelihood move only the shared parameters. An effect that was
fitted to the held-out group stays in x, and would pass in-sample errors off as a new group's.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from .._base.types import Array, Floats, Indices
from ..models.effects.spread import DRAWS_PER_GROUP, MAX_COMPARED, evenly_spaced, own_variances
from ..sources.description import GroupEffects
from ..sources.readers.reader import BLOCK_CELLS, Reader, selected

MIN_DRAWS = 20
"""With fewer, a Monte Carlo error cannot be estimated, and nothing is checked."""
SAMPLE_SIZES = (128, 512)
"""The observations in the sample: as many as fit in a block, within this range."""
MIN_SAMPLED_GROUPS = 16
"""Where groups are too large for this many to fit, the sample takes some members of each."""
SAMPLE_SEED = 0x5EED_C0DE
"""Fixed, so that the verdict does not depend on the user's seed."""
N_BATCHES = 20
"""For the Monte Carlo error of autocorrelated draws."""
MIN_STANDARD_ERRORS = 5.0
"""By chance, fewer than 1 in 20,000, even on the degrees of freedom of those batches."""
MIN_COSINE = 0.8
"""Fitted effects are the groups' residuals, shrunk. Unequal shrinkage turns them only a little."""
MIN_DEVIANCE = 16.0
"""For a correlation across groups. As a chi-square, it has a chance of 1 in 15,000."""
MIN_OWN_SHARE = 0.01
"""Of a group's variance over draws. Smooth functions of shared parameters leave far less."""
MIN_COPY_CORRELATION = 0.7
"""Within groups, between the means of x and y. At this level, y explains half their variance."""
MATCH_STANDARD_ERRORS = 3.0
MIN_MATCHING_SHARE = 0.8
"""Of two sets of equal means, 99.7% are that many errors apart or less; fewer with heavy tails."""


@dataclass(frozen=True)
class Sample:
    """Some members of some groups, with a group's members adjacent."""

    observations: Indices
    starts: Indices
    """The position of each group's first member."""
    slopes: Floats
    y: Floats
    new: Floats
    """Draws x members of the source's own predictions for new groups."""

    @classmethod
    def of(cls, effects: GroupEffects, threads: int | None) -> Sample | None:
        """None if there are too few draws, or if the effects touch no observation."""
        reader = effects.predictions(SAMPLE_SEED)
        if reader.n_draws < MIN_DRAWS or not effects.slopes.any():
            return None
        members = _sampled_members(effects, np.clip(BLOCK_CELLS // reader.n_draws, *SAMPLE_SIZES))
        _, starts = np.unique(effects.group_of[members], return_index=True)
        new = draws_at(reader, members, threads)
        return cls(members, starts, effects.slopes[members], effects.observed[members], new)

    def levels(self, values: Floats) -> Floats:
        """Each group's coefficient on its slopes, or mean if they are 1, along the last axis."""
        totals = np.add.reduceat(values * self.slopes, self.starts, axis=-1)
        levels: Floats = totals / np.add.reduceat(self.slopes**2, self.starts)
        return levels

    def within_groups(self, values: Floats) -> Floats:
        """What the levels leave of a value per member."""
        sizes = np.diff(self.starts, append=len(self.y))
        return values - self.slopes * np.repeat(self.levels(values), sizes)


def _sampled_members(effects: GroupEffects, size: int) -> Indices:
    affected = np.flatnonzero(effects.slopes)
    affected = affected[np.argsort(effects.group_of[affected], kind="stable")]
    _, starts, sizes = np.unique(effects.group_of[affected], return_index=True, return_counts=True)
    n_whole_groups = size * len(sizes) // len(affected)
    groups = evenly_spaced(len(sizes), max(n_whole_groups, MIN_SAMPLED_GROUPS))
    share = min(size / sizes[groups].sum(), 1)
    chosen = [
        start + evenly_spaced(n_members, math.ceil(share * n_members))
        for start, n_members in zip(starts[groups], sizes[groups], strict=True)
    ]
    members: Indices = affected[np.concatenate(chosen)]
    return members


def draws_at(reader: Reader, columns: Indices, threads: int | None) -> Floats:
    """Draws x these distinct columns."""
    chosen = selected(reader, None, columns).block(slice(0, len(columns)), threads)
    return np.ascontiguousarray(chosen, np.float64).reshape(reader.n_draws, -1)


def predictions_hold_effects(x: Floats, sample: Sample) -> bool:
    """For draws x members of predictions of the source's own y."""
    if _departs_towards_y(x, sample):
        return True
    # Under a log link a new group's mean can be too noisy to tell. Which side of y a draw falls on
    # never is, but compares only draws of the response, as whole numbers are, and not its means.
    is_counts = np.array_equal(x, np.round(x))
    return is_counts and rescaled_predictions_hold_effects(x, sample.y, sample)


@np.errstate(all="ignore")
def _departs_towards_y(x: Floats, sample: Sample) -> bool:
    """Whether its group means are nearer y than a new group's, by more than Monte Carlo error."""
    given, new, y = sample.levels(x), sample.levels(sample.new), sample.levels(sample.y)
    scale = _spread(new)
    is_nearer = _length((y - given.mean(axis=0)) / scale) < _length((y - new.mean(axis=0)) / scale)
    # Odd draws set the direction for even ones and the reverse, so that no noise meets itself.
    advance = np.empty(len(x))
    for half, other in ((np.s_[0::2], np.s_[1::2]), (np.s_[1::2], np.s_[0::2])):
        direction = (y - new[other].mean(axis=0)) / _spread(new[other]) ** 2
        advance[half] = ((given[half] - new[half]) * direction).sum(axis=1)
    return is_nearer and bool(advance.mean() > MIN_STANDARD_ERRORS * _monte_carlo_error(advance))


def rescaled_predictions_hold_effects(x: Floats, y: Floats, sample: Sample) -> bool:
    """For predictions of a monotone function `y` of the source's responses.

    The side of y on which a draw falls is the same on either scale, so the sides are compared.
    """
    is_decreasing = _correlation(y, sample.y) < 0
    sides = np.sign(y - x) if is_decreasing else np.sign(x - y)
    as_sides = replace(sample, y=np.zeros_like(y), new=np.sign(sample.new - sample.y))
    return _departs_towards_y(sides, as_sides)


@np.errstate(all="ignore")
def quantity_holds_effects(x: Floats, sample: Sample) -> bool:
    """For draws x members of anything, on any scale.

    A right quantity may be nearer y by chance, or be computed from y, so this asks for more.
    """
    levels = sample.levels(x)
    if not _varies_by_group(levels) or _compares_y_with_new_groups(x, sample):
        return False
    if predictions_hold_effects(x, sample) and _departs_along_residuals(levels, sample):
        return True
    return _follows_effects(levels, sample) and not _copies_y_within_groups(x, sample)


@np.errstate(all="ignore")
def group_quantity_holds_effects(x: Floats, sample: Sample) -> bool:
    """For draws x groups of anything, on any scale."""
    return _varies_by_group(x) and _follows_effects(x, sample)


def _varies_by_group(levels: Floats) -> bool:
    """Whether each group has randomness of its own, as a function of shared parameters has not."""
    n_draws, n_groups = levels.shape
    compared = levels[:, evenly_spaced(n_groups, min(MAX_COMPARED, n_draws // DRAWS_PER_GROUP))]
    variances = compared.var(axis=0)
    if not np.isfinite(variances).all():
        return False
    shares = own_variances(compared) / np.where(variances > 0, variances, np.inf)
    return bool(np.median(shares) > MIN_OWN_SHARE)


def _copies_y_within_groups(x: Floats, sample: Sample) -> bool:
    """As y minus a prediction does. An effect moves a group's members only together."""
    if len(sample.y) - len(sample.starts) < 2:
        return False
    expected = sample.within_groups(sample.new.mean(axis=0))[:, None]
    of_x = _residuals(sample.within_groups(x.mean(axis=0)), expected)
    of_y = _residuals(sample.within_groups(sample.y), expected)
    return abs(_correlation(of_x, of_y)) > MIN_COPY_CORRELATION


def _compares_y_with_new_groups(x: Floats, sample: Sample) -> bool:
    """Whether it has the means of a new group's error, or of an indicator such as x <= y."""
    # The error is that of x alone, since a candidate with a heavy tail would match anything.
    mean, error = x.mean(axis=0), x.std(axis=0) * math.sqrt(2 / len(x))
    for own in _comparisons(sample.new - sample.y):
        agrees = np.abs(mean - own.mean(axis=0)) <= MATCH_STANDARD_ERRORS * error
        if agrees.mean() > MIN_MATCHING_SHARE:
            return True
    return False


def _comparisons(errors: Floats) -> Iterator[Array]:
    yield np.abs(errors)
    yield errors**2
    for signed in (errors, -errors):
        yield signed
        yield signed < 0
        yield signed <= 0


def _departs_along_residuals(levels: Floats, sample: Sample) -> bool:
    new = sample.levels(sample.new)
    expected, scale = new.mean(axis=0), _spread(new)
    departures = (levels.mean(axis=0) - expected) / scale
    residuals = (sample.levels(sample.y) - expected) / scale
    cosine = departures @ residuals / (_length(departures) * _length(residuals))
    # A skewed response can put every residual on one side, where any shift would have that cosine.
    return bool(cosine > MIN_COSINE) and _correlation(departures, residuals) > MIN_COSINE


def _follows_effects(levels: Floats, sample: Sample) -> bool:
    """Whether, beyond what shared parameters predict, its means rise or fall with the groups' y."""
    new, y = sample.levels(sample.new), sample.levels(sample.y)
    # The logit of y's rank among a new group's draws is nearly linear in the effect, on any link.
    below = ((new < y).sum(axis=0) + 0.5 * (new == y).sum(axis=0) + 0.5) / (len(new) + 1)
    effects = np.log(below / (1 - below))
    expected = new.mean(axis=0)
    controls = np.column_stack([np.ones_like(expected), expected])
    degrees_of_freedom = len(y) - controls.shape[1] - 1
    if degrees_of_freedom < 1:
        return False
    means = levels.mean(axis=0)
    correlation = _correlation(_residuals(means, controls), _residuals(effects, controls))
    return bool(1 - correlation**2 < math.exp(-MIN_DEVIANCE / degrees_of_freedom))


def _monte_carlo_error(values: Floats) -> float:
    """Of their mean: by batch means, but no less than for independent draws."""
    batch_means = [batch.mean() for batch in np.array_split(values, N_BATCHES)]
    variance = max(np.var(batch_means, ddof=1) / N_BATCHES, values.var(ddof=1) / len(values))
    return float(np.sqrt(variance))


def _spread(draws: Floats) -> Floats:
    """Each column's SD. A constant column gets an infinite one, and so no weight."""
    sd = draws.std(axis=0)
    return np.where(sd > 0, sd, np.inf)


def _length(values: Floats) -> float:
    return float(np.linalg.norm(values))


def _residuals(values: Floats, controls: Floats) -> Floats:
    if not (np.isfinite(values).all() and np.isfinite(controls).all()):
        return np.zeros_like(values)
    return values - controls @ np.linalg.lstsq(controls, values, rcond=None)[0]


def _correlation(first: Floats, second: Floats) -> float:
    """Zero if either is constant."""
    first, second = first - first.mean(), second - second.mean()
    lengths = _length(first) * _length(second)
    return float(first @ second) / lengths if lengths > 0 else 0.0
