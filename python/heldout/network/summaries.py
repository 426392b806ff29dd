"""What a fit reports of one parameter, and of one held-out arm."""

from typing import NamedTuple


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
    def known(cls, value: float) -> "Parameter":
        """The summary of a parameter that was given, and not estimated."""
        return cls(mean=value, sd=0.0, lower=value, median=value, upper=value, mcse=0.0)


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


# Pickles then name these by their public path, so that this file is free to move.
Parameter.__module__ = Forecast.__module__ = __name__.rpartition(".")[0]
