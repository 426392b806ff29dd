"""`kfold`: an elpd from refits that each leave out a share of the units."""

import math

import numpy as np

from .. import _core
from .._base.types import Group, Numbers
from ..models.posterior import Posterior
from ..models.posterior.model import Density
from ..results.elpd import Elpd, warned
from ..sources.roles import VarName
from ..sources.source import held_out
from .folds import folds_of
from .jacobian import Jacobian
from .ladder.repairs import Effort
from .ladder.resuming import resumed
from .ladder.unseen import GIVEN, Progress, as_posterior, refits, task_name

_POINTS_PER_FOLD = 8
"""A refit asks for the gradient of all its chains at once."""
_MOST_TOGETHER = 5
"""More would save little on each call, and leave ten folds no work for a second thread."""


def kfold(
    posterior: Posterior,
    folds: int | Group = 10,
    *,
    group: Group = None,
    stratify: Group = None,
    log_jacobian: Numbers | None = None,
    seed: int = 0,
    max_refits: int | None = None,
    progress: bool = True,
    var_name: VarName = None,
    threads: int | None = None,
) -> Elpd:
    """K-fold cross-validation: the model is refitted without each fold, and scores its units.

    A held-out unit's own parameters are integrated out, and one that lies far in the tail of its
    prediction is repaired as in `loo`. Arguments that are not listed are as for `loo`.

    Parameters
    ----------
    posterior
        The model, with its fit to all the data, from which the refits start.
    folds
        The number of random folds, or each observation's fold, given as `group` is.
    group
        Random folds are then made of whole groups, and each group is scored jointly. To hold out
        groups but score single observations, pass the groups as `folds`.
    stratify
        Labels, given as `group` is, whose units are spread evenly over the random folds.
    seed
        For the folds and the refits. With one seed, models of the same units get the same folds.
    max_refits
        The most refits for repairs, beyond the one for each fold.

    Returns
    -------
    Elpd
        Its `fold_i` is each unit's fold.

    References
    ----------
    Vehtari, Gelman and Gabry (2017). Practical Bayesian model evaluation using leave-one-out
    cross-validation and WAIC. Statistics and Computing 27.
    """
    posterior, effort = (
        as_posterior(posterior, var_name, "kfold"),
        Effort(seed, max_refits, progress, threads),
    )
    about, units = posterior.description, held_out(posterior, group).units
    jacobian = Jacobian.of(log_jacobian, about)
    labels, fold_of = folds_of(folds, stratify, units, about, seed)
    unit_of = np.arange(units.n_obs) if units.unit_of is None else units.unit_of

    asked = ("kfold", units, fold_of, seed)
    density = posterior.density
    n_together = _n_together(density, len(labels))
    can_share_out = density.is_additive and density.is_thread_safe
    at_once = n_together * (_core.thread_count(threads) if can_share_out else 1)
    with (
        resumed(posterior, asked, lambda: Progress(len(units), "kfold")) as done,
        effort.progress(task_name("Folds", density), len(labels) - done.n_done, "folds") as advance,
    ):
        while next_folds := range(done.n_done, min(done.n_done + at_once, len(labels))):
            kept = [fold_of[unit_of] != fold for fold in next_folds]
            staged = posterior.for_units(np.where(kept[0], GIVEN, unit_of), np.where(kept[0], 0, 1))
            for fold, refit in zip(
                next_folds, refits(staged, kept, next_folds, effort, n_together), strict=True
            ):
                is_held_out = fold_of == fold
                number = np.where(is_held_out, np.cumsum(is_held_out) - 1, GIVEN)
                done.score(refit, number[unit_of], np.flatnonzero(is_held_out), effort)
                done.fitted.append(fold)
                done.n_done += 1
                advance(1)
    result = Elpd(
        units, **done.ledger.fields("kfold"), fold_i=labels[fold_of], cautions=about.cautions
    )
    return warned(jacobian.applied(result))


def _n_together(density: Density, n_folds: int) -> int:
    """How many folds share each call into the model, whatever the number of threads."""
    if not density.is_additive:
        return 1  # A multivariate outcome has other terms for each fold.
    if not density.has_gradient:
        return 1  # One fold's differences already fill a call.
    most = min(max(density.batch // _POINTS_PER_FOLD, 1), _MOST_TOGETHER)
    return math.ceil(n_folds / math.ceil(n_folds / most))
