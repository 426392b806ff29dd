"""`integrated_log_lik`: the log-likelihood of each group with its own effect integrated out."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from ... import _core
from ..._base.arguments import finite, positive, require_all
from ..._base.types import Floats, Group, Numbers
from ...results.alignment import aligned_numbers, labelled_layouts, require_one_order
from ...sources.description import Description, GroupEffects
from ...sources.draws import Draws, numbers_per_draw
from ...sources.inputs import DrawsLike, ObservedLike, as_source, observed_in
from ...sources.readers.spooled import for_groups
from ...sources.roles import LINEAR_PREDICTOR, Request
from ...sources.source import Source
from .eta_check import EtaCheck
from .families import Family, family_taking
from .model import EffectModel, Parameters
from .readers import IntegratedLogLik, NewGroupPredictions


def integrated_log_lik(
    family: str,
    y: ObservedLike,
    eta: DrawsLike,
    *,
    tau: Numbers,
    group: Group = None,
    slope: Numbers | None = None,
    trials: Numbers | None = None,
    sigma: Numbers | None = None,
    dispersion: Numbers | None = None,
    check_eta: bool = True,
    **family_argument: Numbers,
) -> Source:
    """Draws x groups of log p(y_group | shared parameters), for leave-one-group-out.

    Observation i of a group has linear predictor eta_i + slope_i u, where u ~ N(0, tau^2) is
    integrated out to within 1e-6.

    Parameters
    ----------
    family
        "normal", "bernoulli" or "binomial" (logit link), "poisson" or "negative_binomial" (log
        link).
    y
        The responses, in the shape of the observations, or an input that holds them.
    eta
        The linear predictor without the group effect, with any offset: draws x observations,
        chains x draws x observation axes, or any other source.
    tau, sigma, dispersion
        One value, or one per draw. `sigma` is the normal family's SD. The negative binomial's
        variance is mean + mean^2 / `dispersion`.
    group
        A label per observation, or the name of a coordinate of `eta`. Without it, each observation
        has its own effect.
    slope, trials
        One value, or one per observation.
    check_eta
        Whether to refuse an `eta` whose values show that it includes the group effect. An array in
        memory is checked now, and any other source as it is read.
    **family_argument
        The family's own argument, if it is not one of those above.

    Returns
    -------
    Source
        Draws x groups, with the groups in sorted order, computed when it is used. Pass it to `loo`,
        or with `x=None` to `predictive_error`, `loo_pit` or `expectation`. `np.asarray` gives the
        values.

    References
    ----------
    Merkle, Furr and Rabe-Hesketh (2019). Bayesian comparison of latent variable models: conditional
    versus marginal likelihoods. Psychometrika 84.

    Trefethen and Weideman (2014). The exponentially convergent trapezoidal rule. SIAM Review 56.

    Examples
    --------
    >>> import numpy as np, heldout
    >>> eta = np.random.default_rng(0).normal(0, 0.1, size=(1000, 1)) + np.zeros(6)
    >>> y, group = [0, 2, 1, 3, 0, 1], list("aabbcc")
    >>> source = heldout.integrated_log_lik("poisson", y, eta, tau=0.5, group=group)
    >>> result = heldout.loo(source)
    >>> result.method, result.labels.tolist()
    ('integrated', ['a', 'b', 'c'])
    """
    arguments = {"sigma": sigma, "trials": trials, "dispersion": dispersion, **family_argument}
    chosen = family_taking(family, arguments)
    source = as_source(eta, Request(LINEAR_PREDICTOR))
    about = source.description

    labelled = labelled_layouts(y=y, group=group, slope=slope, trials=trials)
    require_one_order(about.observations, labelled)
    responses = _responses(y, about)
    own_data = _family_data(chosen, arguments, about)
    _core.check_responses(chosen.name, responses, own_data)
    parameters = _parameters(chosen, tau, arguments, about.draws)
    slopes = _per_observation("slope", 1.0 if slope is None else slope, about)
    about = replace(about, groups=None if group is None else about.grouped(group))

    by_group = for_groups(source.reader, about.column_of)
    model = EffectModel(parameters, by_group, responses, own_data, slopes, about.column_of)
    reader = IntegratedLogLik(model, _check_or_defer(model) if check_eta else None)
    return Source(reader, _integrated(about, model))


def _responses(y: ObservedLike, about: Description) -> Floats:
    values = aligned_numbers("y", _observed_beside_eta(y, about), about.observations)
    return finite("y", values, "observation").copy()


def _observed_beside_eta(y: ObservedLike, about: Description) -> object:
    """Eta may be named after its outcome, but is more often called something like mu."""
    names, n_obs = about.variables, about.observations.size
    if len(names) > 1:
        return observed_in(y, names, n_obs)
    with suppress(ValueError):
        return observed_in(y, names, n_obs)
    return observed_in(y, (), n_obs)


def _per_observation(name: str, given: object, about: Description) -> Floats:
    values = aligned_numbers(name, given, about.observations, scalar=True)
    return finite(name, values, "observation").copy()


def _family_data(family: Family, arguments: Mapping[str, object], about: Description) -> Floats:
    if family.per_observation is None:
        return np.zeros(about.observations.size)
    return _per_observation(family.per_observation, arguments[family.per_observation], about)


def _parameters(
    family: Family, tau: Numbers, arguments: Mapping[str, object], draws: Draws
) -> Parameters:
    effect_sd = finite("tau", numbers_per_draw("tau", tau, draws), "draw")
    require_all("tau", effect_sd, effect_sd >= 0, "zero or positive", "draw")
    if family.per_draw is None:
        return Parameters(family.name, effect_sd, np.ones(draws.size))
    dispersion = numbers_per_draw(family.per_draw, arguments[family.per_draw], draws)
    return Parameters(family.name, effect_sd, positive(family.per_draw, dispersion, "draw"))


def _check_or_defer(model: EffectModel) -> EtaCheck | None:
    """Checks an eta in memory now. Any other is read only once, so its check is left for then."""
    if not EtaCheck.applies_to(model):
        return None
    check = EtaCheck(model)
    if not model.eta.is_in_place:
        return check
    check.run()
    return None


def _integrated(about: Description, model: EffectModel) -> Description:
    """From the description of eta, that of the log-likelihood."""
    predictor = partial(NewGroupPredictions, model)
    return replace(
        about,
        method="integrated",
        # The name of one linear predictor does not say which outcome's predictions go with it.
        variables=about.variables if len(about.variables) > 1 else (),
        observed=model.y,
        effects=(GroupEffects(predictor, model.y, model.slopes, model.group_of),),
        may_be_transposed=False,
    )
