"""What a fit reports of one parameter, treatment, study or comparison."""

from typing import NamedTuple

import numpy as np

from .._base.types import Floats


class Scale(NamedTuple):
    """What things are called under one link."""

    response: str
    difference: str
    ratio: str | None = None
    """The exponential of a difference, where that means something."""


SCALES = {
    "identity": Scale("mean", "difference"),
    "logit": Scale("probability", "log odds ratio", "odds ratio"),
    "probit": Scale("probability", "probit difference"),
    "cloglog": Scale("probability", "log hazard ratio", "hazard ratio"),
    "log": Scale("rate", "log rate ratio", "rate ratio"),
}
QUANTILES = (0.025, 0.5, 0.975)


class Parameter(NamedTuple):
    """A posterior summary, with a central 95% interval.

    Attributes
    ----------
    mean, sd
        The posterior mean and standard deviation.
    lower, median, upper
        The 2.5%, 50% and 97.5% quantiles.
    mcse
        The Monte Carlo standard error of the mean; zero where no draws are involved.
    """

    mean: float
    sd: float
    lower: float
    median: float
    upper: float
    mcse: float

    @classmethod
    def known(cls, value: float) -> Parameter:
        """The summary of a parameter that was given, and not estimated."""
        return cls(mean=value, sd=0.0, lower=value, median=value, upper=value, mcse=0.0)

    @classmethod
    def of_draws(cls, draws: Floats, n_eff: float) -> Parameter:
        """The summary of equally weighted draws, which are worth `n_eff` independent ones."""
        if not np.ptp(draws):
            return cls.known(float(draws[0]))
        sd = float(draws.std())
        lower, median, upper = np.quantile(draws, QUANTILES).tolist()
        return cls(float(draws.mean()), sd, lower, median, upper, mcse=sd / n_eff**0.5)


class Contrast(tuple[float, float]):
    """A difference between two treatments. It unpacks as its mean and SD.

    Attributes
    ----------
    mean, sd, lower, median, upper, mcse
        As for a `Parameter`.
    """

    mean: float
    sd: float
    lower: float
    median: float
    upper: float
    mcse: float

    def __new__(cls, summary: Parameter) -> Contrast:
        contrast = super().__new__(cls, (summary.mean, summary.sd))
        vars(contrast).update(summary._asdict())
        return contrast

    def __getnewargs__(self) -> tuple[Parameter]:
        return (Parameter(**vars(self)),)

    def __repr__(self) -> str:
        return f"Contrast({', '.join(f'{name}={value:.4g}' for name, value in vars(self).items())})"


class Forecast(NamedTuple):
    """An arm's difference from its baseline arm, and what the other studies predict for it.

    Attributes
    ----------
    study, treatment, baseline
        The arm's study and treatment, and the treatment of that study's baseline arm.
    observed
        A mean difference, log odds ratio or log rate ratio.
    mean, sd
        Of the prediction, which includes the random effect and the sampling error.
    """

    study: str
    treatment: str
    baseline: str
    observed: float
    mean: float
    sd: float


class Rank(NamedTuple):
    """A treatment's place among all of them, where 1 is the best.

    Attributes
    ----------
    mean, lower, median, upper
        Of its rank: the mean, and the 2.5%, 50% and 97.5% quantiles.
    best
        The probability that it is first.
    sucra, sucra_lower, sucra_upper
        The mean share of the other treatments that it beats, and that share's 95% interval.
    """

    mean: float
    lower: int
    median: int
    upper: int
    best: float
    sucra: float
    sucra_lower: float
    sucra_upper: float


class StudyCheck(NamedTuple):
    """One study against the others. What they cannot predict is NaN.

    Attributes
    ----------
    p_value
        Two-sided, under the predictive distribution of the other studies. For counts it is the
        mid-p of the split of events. A multi-arm study has its most extreme arm's, times its number
        of arms.
    elpd
        Its leave-out log predictive density.
    influence
        The most that any combination of the coefficients moves without it, in posterior SDs.
    deviance, n_data
        Its residual deviance, and its number of rows, which that should be near.
    """

    p_value: float
    elpd: float
    influence: float
    deviance: float
    n_data: int


class NodeSplit(NamedTuple):
    """The direct evidence on a comparison against the indirect.

    Attributes
    ----------
    direct, indirect, difference
        The two estimates, and the first minus the second.
    p_value
        Twice the posterior probability that the difference has the other sign.
    """

    direct: Parameter
    indirect: Parameter
    difference: Parameter
    p_value: float


# Pickles then name these by their public path, so that this file is free to move.
for _kind in (Parameter, Contrast, Forecast, Rank, StudyCheck, NodeSplit):
    _kind.__module__ = __name__.rpartition(".")[0]
