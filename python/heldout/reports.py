"""A network meta-analysis as one HTML page: effects, ranks, fit, outliers and inconsistency."""

import io
import math
import warnings
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from ._base.document import Block, Heading, Image, as_page
from ._base.formats import write_atomically
from ._base.text import Table, number
from ._base.types import FilePath
from .comparison import compare
from .network import Network, NetworkFit
from .network.outcomes import Baseline
from .network.populations import Population
from .network.summaries import SCALES
from .plots import plot_forecasts, plot_forest, plot_network
from .plots.canvas import Axes
from .results.reliability import ReliabilityWarning

PLOT_DPI = 150
"""Enough for the smallest labels to be read on a screen."""
_MAX_LEAGUE = 60
"""With more treatments the table has thousands of cells, and is of use only to a program."""


def network_report(
    path: FilePath,
    network: Network,
    fits: NetworkFit | Mapping[str, NetworkFit],
    *,
    better: str | None = None,
    population: Population | None = None,
    baseline: Baseline | None = None,
    threads: int | None = None,
) -> list[str]:
    """Writes everything that can be read from some fits as one self-contained HTML page.

    Parameters
    ----------
    path
        The file to write.
    network
        The trials.
    fits
        One of its fits, or several by name, which are then compared.
    better
        Whether a "lower" or a "higher" outcome is better. Without it, ranks are given both ways.
    population, baseline
        As for `NetworkFit.absolute`. Without either, absolute effects are for the population of the
        fit's `fullest_study`, and the page says so.
    threads
        By default, every core.

    Returns
    -------
    list of str
        The cautions that the page opens with.
    """
    named = dict(fits) if isinstance(fits, Mapping) else {f"{fits.effects} effects": fits}
    if not Path(path).parent.is_dir():
        raise ValueError(f"there is no folder {Path(path).parent} for the report")
    for name, fit in named.items():
        if {study for study, _ in fit.arms} != set(network.studies):
            raise ValueError(f"the fit {name!r} is of other studies than the network")
    blocks: list[Block] = list(_evidence(network))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ReliabilityWarning)
        if len(named) > 1:
            blocks += _choice(named, threads)
        for name, fit in named.items():
            blocks += [Heading(2, f"Model: {name}"), *fit.summary_parts()]
            if fit.is_consistent:
                blocks += _effects(fit, population, threads)
                blocks += _ranks(fit, better, population, threads)
                blocks += _absolute(fit, population, baseline, threads)
            blocks += _checks(fit, threads)
    concerns = dict.fromkeys(
        str(own.message) for own in caught if own.category is ReliabilityWarning
    )
    opening: list[Block] = [Heading(2, "Cautions"), *concerns] if concerns else []
    write_atomically(Path(path), as_page([Heading(1, "Network meta-analysis"), *opening, *blocks]))
    return list(concerns)


def as_png(axes: Axes) -> bytes:
    """The figure of these axes, which is then closed."""
    from matplotlib import pyplot

    image = io.BytesIO()
    axes.figure.savefig(image, format="png", dpi=PLOT_DPI)
    pyplot.close(axes.figure)
    return image.getvalue()


def _figure(draw: Callable[[], Axes], caption: str) -> Block:
    try:
        return Image("", caption, caption, as_png(draw()))
    except ImportError as error:
        return f"A figure is left out, since {error}."


def _evidence(network: Network) -> Iterator[Block]:
    yield Heading(2, "Evidence")
    yield from network.summary_parts()
    yield _figure(lambda: plot_network(network), "Lines widen with the number of trials.")
    rows = [[a, b, str(count)] for (a, b), count in sorted(network.comparisons().items())]
    yield Table(["treatment", "against", "trials"], rows, text_columns=2)


def _choice(fits: Mapping[str, NetworkFit], threads: int | None) -> Iterator[Block]:
    yield Heading(2, "Choice of model")
    deviances = {name: fit.deviance(threads=threads) for name, fit in fits.items()}
    yield Table(
        ["model", "residual deviance", "data points", "pD", "DIC"],
        [
            [name, number(own.residual, 1), str(own.n_data), number(own.p_d, 1), number(own.dic, 1)]
            for name, own in deviances.items()
        ],
    )
    try:
        yield from compare(fits, threads=threads).summary_parts()
    except ValueError as error:
        yield f"There is no comparison by leave-study-out: {error}."


def _effects(fit: NetworkFit, at: Population | None, threads: int | None) -> Iterator[Block]:
    yield Heading(3, "Relative effects")
    yield from fit.relative(at=at, threads=threads).summary_parts()
    yield _figure(lambda: plot_forest(fit, at=at), f"Each treatment against {fit.reference}.")
    if fit.effects == "random":
        yield from fit.relative(at=at, new_study=True, threads=threads).summary_parts()
    yield Heading(3, "League table")
    if len({treatment for _, treatment in fit.arms}) > _MAX_LEAGUE:
        yield f"It is left out for more than {_MAX_LEAGUE} treatments; fit.league() gives it."
    else:
        yield from fit.league(at, threads=threads).summary_parts()


def _ranks(
    fit: NetworkFit, better: str | None, at: Population | None, threads: int | None
) -> Iterator[Block]:
    yield Heading(3, "Ranks")
    if better is None:
        yield "The data do not say which way is better, so both are shown. Choose with --better."
    for direction in ("lower", "higher") if better is None else (better,):
        yield from fit.ranks(direction, at, threads=threads).summary_parts()


def _absolute(
    fit: NetworkFit, population: Population | None, baseline: Baseline | None, threads: int | None
) -> Iterator[Block]:
    yield Heading(3, "Absolute and population-average effects")
    if population is None and baseline is None:
        population = fit.fullest_study
        if population is None:
            yield "No study reports its arms' own outcomes. To add these, give --baseline."
            return
        yield (
            f"No population was chosen, so these are for that of {population}, the largest of the "
            "studies with the most arms. Choose with --population or --baseline."
        )
    if baseline is None and str(population) not in {study for study, _ in fit.arms}:
        yield "This population is no study, and so has no baseline. To add these, give --baseline."
        return
    yield from fit.absolute(population, baseline, threads=threads).summary_parts()
    for measure in ("link",) if fit.family == "normal" else ("link", "difference"):
        yield from fit.marginal(
            population, baseline, measure=measure, threads=threads
        ).summary_parts()


def _checks(fit: NetworkFit, threads: int | None) -> Iterator[Block]:
    yield Heading(3, "Fit and cross-validation")
    yield from fit.deviance(threads=threads).summary_parts()
    yield from fit.leave_out(threads=threads).summary_parts()
    yield Heading(3, "Studies")
    studies = fit.studies(threads=threads)
    yield from studies.summary_parts()
    if not all(math.isnan(own.p_value) for own in studies.values()):
        caption = f"Each {SCALES[fit.link].difference} against what the other studies predict."
        yield _figure(lambda: plot_forecasts(fit), caption)
    if fit.is_consistent:
        yield Heading(3, "Inconsistency")
        yield from fit.node_splits(threads=threads).summary_parts()
