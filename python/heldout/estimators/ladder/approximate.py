"""Where weights cannot correct an approximate fit, the model is sampled in its place."""

import numpy as np

from ...models.posterior import Posterior
from .repairs import Effort
from .unseen import refits

_SAMPLED = (
    "The draws only approximate the posterior, and weights could not be trusted to correct them. "
    "The model was therefore sampled by NUTS, and the result is for its exact posterior."
)
_DIVERGED = "That sampling had divergences, so it may have missed a part of the posterior."


def is_approximate(posterior: Posterior) -> bool:
    return posterior.description.draws.weights is not None


def sampled_exactly(posterior: Posterior, effort: Effort) -> Posterior:
    with effort.progress("Sampling", 1, "fits") as advance:
        [refit] = refits(posterior, [np.ones(posterior.n_obs, bool)], [0], effort)
        advance(1)
    cautions = (_SAMPLED, _DIVERGED) if refit.has_diverged else (_SAMPLED,)
    return posterior.with_draws(refit.draws, cautions)
