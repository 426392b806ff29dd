"""`lfo`: an elpd for forecasts, each given only what came before it."""

from datetime import UTC
from typing import Any, NamedTuple

import numpy as np

from .. import _core
from .._base.arguments import whole_number
from .._base.extras import import_extra
from .._base.text import count
from .._base.types import Array, Floats, Group, Indices, Numbers
from ..models.posterior import Posterior
from ..models.posterior.readers import SLAB_CELLS
from ..results.elpd import Elpd, warned
from ..results.fingerprint import Fingerprint
from ..results.layout import Layout
from ..results.units import Units
from ..sources.description import Description
from ..sources.roles import VarName
from .jacobian import Jacobian
from .ladder.approximate import is_approximate
from .ladder.repairs import Effort
from .ladder.resuming import resumed
from .ladder.unseen import ABSENT, GIVEN, Progress, Refit, as_posterior, refits, task_name

LEAST_STEPS_AHEAD = 64
"""One refit serves until the data have doubled, or for this many steps if that is more. By then
the posterior may have mass that its draws never saw."""
_N_COMPARED = 16
"""Two fits are compared on this many of the latest steps, which a new mode explains."""
_DISAGREEMENT = (
    "Two fits to the same past disagree, so its posterior may have several modes, as after a "
    "change of level. The forecasts that rest on them are flagged."
)


def lfo(
    posterior: Posterior,
    *,
    start: object,
    horizon: int = 1,
    time: Group = None,
    log_jacobian: Numbers | None = None,
    seed: int = 0,
    max_refits: int | None = None,
    progress: bool = True,
    var_name: VarName = None,
    threads: int | None = None,
) -> Elpd:
    """Leave-future-out: the joint density of `horizon` steps from each time, given all before it.

    The model is refitted to the data before `start`. Later times are reached by importance
    sampling and moment matching, and it is refitted again where those fail or the data have
    doubled. Arguments that are not listed are as for `loo`.

    Parameters
    ----------
    posterior
        The model, with its fit to all the data, from which the refits start.
    start
        The first time to forecast; without `time`, its row number from 0.
    horizon
        The number of successive times that are scored together.
    time
        A number or date per observation, given as `group` is. Rows may share a time, and be in any
        order. By default each row is the step after the one above it.
    max_refits
        The most refits for repairs, beyond those that move the fit forward in time.

    Returns
    -------
    Elpd
        With a unit for each window, labelled by its first time. Its `se` allows for their overlap,
        and `fitted_at` lists the refits.

    References
    ----------
    Bürkner, Gabry and Vehtari (2020). Approximate leave-future-out cross-validation for Bayesian
    time series models. Journal of Statistical Computation and Simulation 90.
    """
    posterior, effort = (
        as_posterior(posterior, var_name, "lfo"),
        Effort(seed, max_refits, progress, threads),
    )
    about = posterior.description
    jacobian, series = Jacobian.of(log_jacobian, about), _Series.of(about, time, start, horizon)
    units, staged = series.units(about), posterior.for_units(series.step_of, series.step_of)
    task = task_name("Forecasts", posterior.density)
    with (
        resumed(posterior, ("lfo", units, seed), lambda: _Forecasts(len(units))) as done,
        effort.progress(task, len(units) - done.n_done, "steps") as advance,
    ):
        while done.n_done < len(units):
            step = series.first + done.n_done
            [refit] = refits(staged, [series.step_of < step], [step], effort)
            if done.flag_disagreement(refit, series, step, effort):
                refit = refit._replace(has_diverged=True)
            n_scored = _score_from(refit, series, step, done, effort)
            done.fitted.append(step)
            done.n_done += n_scored
            advance(n_scored)
        if not is_approximate(posterior):
            done.flag_disagreement(Refit.of_all(staged, threads), series, len(series.times), effort)
    fields, cautions = done.ledger.fields("lfo"), (*about.cautions, *done.cautions)
    result = Elpd(units, **fields, fitted_at=series.times[done.fitted], cautions=cautions)
    return warned(jacobian.of_some(series.scored).applied(result))


class _Carried(NamedTuple):
    """Weighted draws, and the forecasts that were scored from them."""

    points: Floats
    log_weights: Floats
    n_steps: int
    """The number of first steps that the weights allow for."""
    units: slice


class _Forecasts(Progress):
    def __init__(self, n_units: int) -> None:
        super().__init__(n_units, "lfo")
        self.carried: _Carried | None = None
        """The draws that scored the latest forecasts."""
        self.cautions: tuple[str, ...] = ()

    def flag_disagreement(self, fit: Refit, series: _Series, n_steps: int, effort: Effort) -> bool:
        """Whether a fit to the first `n_steps` disagrees with the latest draws, whose forecasts it
        then flags."""
        if self.carried is None:
            return False
        points, log_weights, n_weighted, units = self.carried
        first = min(max(n_steps - _N_COMPARED, 0), n_weighted)
        ladder = fit.ladder(series.steps_from(first, n_steps - first), effort)
        if not ladder.disagrees_with(points, log_weights, n_steps - n_weighted, effort.threads):
            return False
        self.ledger.unmixed[units], self.cautions = True, (_DISAGREEMENT,)
        return True


class _Series(NamedTuple):
    times: Array
    """Distinct, and in order."""
    step_of: Indices
    """Each observation's position among them."""
    first: int
    horizon: int

    @classmethod
    def of(cls, about: Description, time: Group, start: Any, horizon: int) -> _Series:
        times, step_of = _row_numbers(about) if time is None else _times(about, time)
        horizon = whole_number("horizon", horizon, 1)
        if time is None:
            whole_number("start, which without time is a row number,", start, 0)
        try:
            first = int(
                np.searchsorted(
                    times, _as_date(start, time) if times.dtype.kind == "M" else start + 0
                )
            )
        except TypeError, ValueError:
            raise TypeError(f"start must be a time like {times[0]}, got {start!r}") from None
        if start != start or first + horizon > len(times):
            raise ValueError(
                f"start={start} leaves no {count(horizon, 'step')} to forecast, since the times "
                f"run from {times[0]} to {times[-1]}"
            )
        if not first:
            raise ValueError(
                f"start={start} leaves no data to fit, since the first time is {times[0]}"
            )
        return cls(times, step_of, first, horizon)

    @property
    def scored(self) -> Indices:
        """The observations from the first forecast on."""
        return np.flatnonzero(self.step_of >= self.first)

    def units(self, about: Description) -> Units:
        """They hold only what is forecast, so models that drop different lags still compare."""
        n_windows, scored = len(self.times) - self.first - self.horizon + 1, self.scored
        windows = (self.step_of[scored] - self.first)[:, None] - np.arange(self.horizon)
        rows, lags = np.nonzero((windows >= 0) & (windows < n_windows))
        observations = Layout.of_shape(scored.shape)
        if about.observations.is_labelled:
            observations = Layout.of_labels(about.observations.labels_or_positions[scored])
        observed = None
        if about.observed is not None and len(about.observed) == len(self.step_of):
            observed = Fingerprint.of(about.observed[scored])
        return Units(
            "forecast",
            observations,
            group_labels=self.times[self.first :][:n_windows],
            unit_of=windows[rows, lags],
            rows=rows,
            given=f"the past, {count(self.horizon, 'step')} at a time",
            fingerprint=observed,
            overlap=self.horizon - 1,
        )

    def steps_from(self, step: int, n_steps: int) -> Indices:
        """For each observation, its number among these steps, or else what it is to them."""
        ahead = self.step_of - step
        return np.where(ahead < 0, GIVEN, np.where(ahead < n_steps, ahead, ABSENT))


def _row_numbers(about: Description) -> tuple[Array, Indices]:
    whole = about.observations if about.gaps is None else about.gaps.whole
    if whole.parts or sum(size > 1 for size in whole.shape) > 1:
        raise ValueError(
            "the observations are not one series of rows, so pass time, with each one's"
        )
    if whole.size == 1:
        raise ValueError(
            "the model scores its series as one term. Write it with a term for each step, such as "
            "a regression on its lags"
        )
    rows = np.arange(about.observations.size)
    return rows if about.gaps is None else about.gaps.kept, rows


def _times(about: Description, time: Group) -> tuple[Array, Indices]:
    steps = about.grouped(time, "time")
    assert steps.group_labels is not None
    assert steps.unit_of is not None
    times = steps.group_labels
    if times.dtype.kind == "O" and all(hasattr(own, "start_time") for own in times):
        times = np.array([own.start_time for own in times])  # They are pandas' periods.
    if times.dtype.kind == "O" and all(hasattr(own, "isoformat") for own in times):
        times = np.array([_as_date(own, None) for own in times], "datetime64[us]")
    if times.dtype.kind not in "iufM":
        raise TypeError(f"time must hold numbers or dates, whose order is known; got {times[0]!r}")
    return times, steps.unit_of


def _as_date(date: Any, times: Any) -> np.datetime64:
    """In UTC, if it has a zone. One without is taken to be in the zone of `times`, as pandas
    does."""
    date = getattr(date, "start_time", date)
    zone = getattr(getattr(times, "dtype", None), "tz", None)
    if zone is not None:
        stamp = import_extra("pandas", None).Timestamp(date)
        date = stamp if stamp.tzinfo else stamp.tz_localize(zone)
    if getattr(date, "tzinfo", None) is not None:
        date = date.astimezone(UTC).replace(tzinfo=None)
    converted: np.datetime64 = np.datetime64(date)
    return converted


def _score_from(refit: Refit, series: _Series, step: int, done: _Forecasts, effort: Effort) -> int:
    """Scores as many windows from `step` as this refit can, and returns their number."""
    n_ahead = min(max(step, LEAST_STEPS_AHEAD), SLAB_CELLS // _core.REFIT_DRAWS) + series.horizon
    ladder = refit.ladder(series.steps_from(step, n_ahead), effort)
    found, cloud = ladder.forecast(series.horizon, effort.threads)
    if n_scored := len(found["elpd"]):
        units, end = slice(done.n_done, done.n_done + n_scored), step + n_scored
        done.ledger.enter_unseen(units, found, "lfo", refit.has_diverged)
        done.carried = _Carried(**cloud, n_steps=end, units=units)
        return n_scored
    # Even the first window is too far in the tail for a plain mean, so it climbs the ladder.
    in_window = np.minimum(series.steps_from(step, series.horizon), 0)
    done.score(refit, in_window, np.array([done.n_done]), effort)
    done.carried = None
    return 1
