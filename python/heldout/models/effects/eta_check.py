"""Whether eta already holds the effects that are to be integrated out. Two signs must agree.

Let s be a group's score for its effect at eta, averaged over draws, I its information, and
B = tau^2 I / (1 + tau^2 I) the share of the effect that the group's data determine.

1. The variance of s / sqrt(I) is 1 / (1 - B) if eta lacks the effect, and 1 - B if it holds it.
   A tau that is too large also makes scores look small.
2. If eta holds the effect, the group's members move together from draw to draw, independently of
   other groups, with the effect's posterior variance tau^2 (1 - B). Covariates and crossed effects
   move many groups at once, or move the members apart as much as together.

Both are judged on a fixed sample of the groups and draws, however eta is stored or read.
"""

import numpy as np

from ... import _core
from ..._base.types import Floats, Indices
from .model import EffectModel, GroupBlock
from .spread import DRAWS_PER_GROUP, MAX_COMPARED, evenly_spaced, own_variances

MIN_GROUPS = 3
"""With fewer, an intercept and one contrast give each group a free level of its own."""
SCORE_DRAWS = 32
"""Enough to average a score. An input with fewer draws is not checked."""
SCORE_MEMBERS = 4096
"""Scores are taken from about this many observations, or from `MAX_COMPARED` groups if more."""
SCORE_NOISE = 2 / SCORE_DRAWS
"""The Monte Carlo variance of s / sqrt(I), over B, if half of those draws are effective."""
MIN_EVIDENCE = 3.0
"""In nats. Scores from a right eta exceed it with a probability of at most exp(-3), or 5%."""
OWN_VARIANCE_RANGE = (0.5, 2.0)
"""Relative to the effect's posterior variance. Covariates that fit each group freely give 4 or
more, and the effect itself from 1 to 1.5, since it also takes up the intercept's uncertainty."""

_MESSAGE = (
    "eta seems to include each group's own effect: it already fits the groups far more closely "
    "than effects with SD tau allow, and each group's level varies over the draws as its effect "
    "would. Integrating would count the effect twice, and the elpd would be too high. Build eta "
    "from the shared parameters only. Bambi's mu includes the effects, unless it comes from "
    "model.predict(..., include_group_specific=False), and needs its log or logit taken if the "
    "model has that link. If eta is right, pass check_eta=False"
)


class _Sample:
    """The core's imprints of some groups under some draws, each as draws x groups."""

    def __init__(self, model: EffectModel, groups: Indices, n_draws: int) -> None:
        self._model, self.groups = model, groups
        self._draws = evenly_spaced(model.eta.n_draws, n_draws)
        self._is_seen = np.zeros(len(groups), bool)
        shape = (len(self._draws), len(groups))
        self.score, self.information = np.empty(shape), np.empty(shape)
        self.level, self.contrast = np.empty(shape), np.empty(shape)

    @property
    def is_complete(self) -> bool:
        return bool(self._is_seen.all())

    def read(self, threads: int | None) -> None:
        self._record(slice(None), self._model.read(self.groups, threads), threads)

    def observe(self, first_group: int, block: GroupBlock, threads: int | None) -> None:
        """Records those of its groups that are in a block of consecutive groups."""
        model, stop = self._model, first_group + len(block.groups.ends)
        present = slice(*np.searchsorted(self.groups, [first_group, stop]))
        if self._is_seen[present].all():
            return
        members = model.member_ranks(self.groups[present]) - model.starts[first_group]
        groups = model.groups(self.groups[present], block.groups.columns[members])
        self._record(present, GroupBlock(block.eta, groups), threads)

    def _record(self, present: slice, block: GroupBlock, threads: int | None) -> None:
        found = _core.effect_imprints(
            self._model.parameters, block.eta, block.groups, draws=self._draws, threads=threads
        )
        shape = (len(self._draws), -1)
        self.score[:, present] = found["score"].reshape(shape)
        self.information[:, present] = found["information"].reshape(shape)
        self.level[:, present] = found["level"].reshape(shape)
        self.contrast[:, present] = found["contrast"].reshape(shape)
        self._is_seen[present] = True

    def tau_squared(self) -> Floats:
        """Draws x 1."""
        return self._model.parameters.tau[self._draws, None] ** 2


class EtaCheck:
    """Raises `ValueError` if eta holds the effects."""

    def __init__(self, model: EffectModel) -> None:
        fitting = SCORE_MEMBERS * model.n_groups // len(model.y)
        scored = evenly_spaced(model.n_groups, max(fitting, MAX_COMPARED))
        n_compared = min(MAX_COMPARED, model.eta.n_draws // DRAWS_PER_GROUP)
        compared = scored[evenly_spaced(len(scored), n_compared)]
        self._scored = _Sample(model, scored, SCORE_DRAWS)
        self._compared = _Sample(model, compared, DRAWS_PER_GROUP * MAX_COMPARED)
        self._has_passed = False

    @staticmethod
    def applies_to(model: EffectModel) -> bool:
        is_large_enough = model.n_groups >= MIN_GROUPS and model.eta.n_draws >= SCORE_DRAWS
        return is_large_enough and bool(model.parameters.tau.any())

    def run(self) -> None:
        """For an eta in memory, which costs nothing to read again. A sample needs no threads."""
        self._scored.read(threads=1)
        if _scores_are_too_small(self._scored):
            self._compared.read(threads=1)
            if _levels_vary_like_effects(self._compared):
                raise ValueError(_MESSAGE)

    def observe(self, first_group: int, block: GroupBlock, threads: int | None) -> None:
        """For a streamed eta: looks at a block, and judges once it has seen its whole sample."""
        if self._has_passed:
            return
        self._scored.observe(first_group, block, threads)
        self._compared.observe(first_group, block, threads)
        if self._scored.is_complete:
            if _scores_are_too_small(self._scored) and _levels_vary_like_effects(self._compared):
                raise ValueError(_MESSAGE)
            self._has_passed = True


@np.errstate(all="ignore")
def _scores_are_too_small(sample: _Sample) -> bool:
    """By the likelihood ratio of the two variances. An eta that is not finite gives False."""
    information = sample.information.mean(axis=0)
    squares = sample.score.mean(axis=0) ** 2 / information
    inflation = 1 + sample.tau_squared() * information
    undetermined = (1 / inflation).mean(axis=0)
    if_held = undetermined + SCORE_NOISE * (1 - undetermined)
    # In a group of one, the second sign cannot tell an effect from any other variation. Its score
    # must then be too small even for data with no effects at all.
    if_right = np.where(np.isnan(sample.contrast[0]), 1, inflation.mean(axis=0))
    log_ratios = 0.5 * (np.log(if_right / if_held) + squares / if_right - squares / if_held)
    return bool(log_ratios[information != 0].sum() > MIN_EVIDENCE)


@np.errstate(all="ignore")
def _levels_vary_like_effects(sample: _Sample) -> bool:
    tau_squared, information = sample.tau_squared(), sample.information.mean(axis=0)
    posterior_variance = (tau_squared / (1 + tau_squared * information)).mean(axis=0)
    is_usable = np.isfinite(sample.level).all(axis=0) & (posterior_variance > 0)
    if is_usable.sum() < MIN_GROUPS:
        return False
    together = own_variances(sample.level[:, is_usable])
    apart = own_variances(np.nan_to_num(sample.contrast[:, is_usable]))
    lowest, highest = OWN_VARIANCE_RANGE
    return bool(lowest < np.median((together - apart) / posterior_variance[is_usable]) < highest)
