"""`criteria`: WAIC, PSIS-LOO, CPO, LPML and DIC from one pass over a source."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from .. import _core
from .._base.arguments import finite, one_of
from .._base.formats import FORMAT_VERSION, Versioned, jsonable, public
from .._base.text import Part, Summarised, Table, number
from .._base.types import Array, Floats, Group, Json, Numbers
from ..engine.job import Job
from ..engine.scan import Scan, scan, score_columns
from ..engine.tails import REff, Tails
from ..results import summary
from ..results.alignment import aligned_numbers
from ..results.elpd import Elpd
from ..results.labels import plain_values
from ..results.reliability import warn_unreliable
from ..sources.inputs import DrawsLike, as_source
from ..sources.roles import LOG_LIK, Request, VarName
from ..sources.source import Source, held_out, weighted

ALL_CRITERIA = ("waic", "loo", "cpo", "lpml", "dic")
_SHOWN = (
    *("elpd_loo", "p_loo", "looic", "lpml"),
    *("lppd", "elpd_waic", "p_waic", "waic"),
    *("dbar", "dhat", "p_dic", "dic"),
)


@public
@dataclass(frozen=True, eq=False, repr=False)
class Criteria(Versioned, Summarised):
    """Several criteria for the same held-out units. Fields that were not asked for are None."""

    n_draws: int
    n_obs: int
    n_groups: int
    """The number of held-out units; without `group`, each observation is its own."""
    lppd: float | None = None
    elpd_waic: float | None = None
    p_waic: float | None = None
    waic: float | None = None
    se_elpd_waic: float | None = None
    se_p_waic: float | None = None
    se_waic: float | None = None
    n_high_p_waic: int | None = None
    elpd_loo: float | None = None
    p_loo: float | None = None
    looic: float | None = None
    se_elpd_loo: float | None = None
    se_p_loo: float | None = None
    se_looic: float | None = None
    pareto_k: Floats | None = None
    n_high_k: int | None = None
    cpo: Floats | None = None
    lpml: float | None = None
    dbar: float | None = None
    dhat: float | None = None
    p_dic: float | None = None
    dic: float | None = None
    pointwise: dict[str, Array] | None = None
    loo_result: Elpd | None = None
    """The PSIS pass behind loo, cpo and lpml, with its diagnostics, ready for `compare`."""
    waic_result: Elpd | None = None

    def to_dict(self) -> Json:
        """The criteria as values that strict JSON can hold."""
        names = [field.name for field in fields(self) if not field.name.endswith("_result")]
        record = {name: getattr(self, name) for name in names}
        if self.pointwise is not None:
            record["pointwise"] = self.pointwise | {"label": plain_values(self.pointwise["label"])}
        return {"format_version": FORMAT_VERSION, **jsonable(record)}

    def summary_parts(self) -> list[Part]:
        rows = []
        for name in _SHOWN:
            value, se = getattr(self, name), getattr(self, f"se_{name}", None)
            if value is not None:
                rows.append([name, number(value), "" if se is None else number(se)])
        heading = f"DIC from {summary.size(self.n_draws, self.n_obs)}."
        if leading := self.loo_result or self.waic_result:
            heading = summary.heading("Criteria", leading)
        parts: list[Part] = [heading, Table(["", "Estimate", "SE"], rows)]
        if self.dic is not None and math.isnan(self.dic):
            parts.append("DIC needs loglik_at_mean, the log-likelihood at the posterior mean.")
        if self.loo_result:
            parts += summary.diagnostics(self.loo_result)
        if self.waic_result:
            parts += [text for text in summary.concerns(self.waic_result) if text not in parts]
        return parts


def criteria(
    log_lik: DrawsLike,
    criteria: str | Iterable[str] = ALL_CRITERIA,
    *,
    loglik_at_mean: Numbers | None = None,
    group: Group = None,
    log_weights: Numbers | None = None,
    chunk_size: int | None = None,
    pointwise: bool = False,
    r_eff: REff = 1.0,
    var_name: VarName = None,
    tail_len: int | None = None,
    threads: int | None = None,
) -> Criteria:
    """Any of "waic", "loo", "cpo", "lpml" and "dic", reading each block of the source once.

    The conditional predictive ordinate (CPO) is exp(elpd_loo) of each unit, and the log
    pseudo-marginal likelihood (LPML) is elpd_loo; neither is a harmonic mean. Arguments that are
    not listed are as for `loo`.

    Parameters
    ----------
    criteria
        Which to compute.
    loglik_at_mean
        For the deviance information criterion (DIC), each observation's log-likelihood at the
        posterior mean. DIC ignores `group`.
    pointwise
        Also return the per-unit arrays, in `Criteria.pointwise`.

    Returns
    -------
    Criteria

    References
    ----------
    Spiegelhalter, Best, Carlin and van der Linde (2002). Bayesian measures of model complexity and
    fit. Journal of the Royal Statistical Society B 64.
    """
    names = [criteria] if isinstance(criteria, str) else criteria
    wanted = {one_of("criteria", name, ALL_CRITERIA) for name in names}
    if not wanted:
        raise ValueError(f"criteria is empty; choose from {', '.join(ALL_CRITERIA)}")
    source = as_source(log_lik, Request(LOG_LIK, var_name, threads=threads))
    source = weighted(source, log_weights)
    dhat = _deviance_at_mean(loglik_at_mean, source)
    plan, needs_loo = held_out(source, group), not wanted.isdisjoint({"loo", "cpo", "lpml"})
    tails = Tails.of(source.description, plan.units.layout, r_eff if needs_loo else 1.0, tail_len)
    job = Job(tails, loo=needs_loo, waic="waic" in wanted, mean="dic" in wanted)
    scanned = scan(source, plan, job, chunk_size, threads)

    found = _Findings()
    if job.waic:
        found.add_waic(scanned)
    if job.loo:
        found.add_loo(scanned.loo(), wanted)
    if job.mean:
        dbar = _mean_deviance(scanned, threads)
        found.fields |= {
            "dbar": dbar,
            "dhat": dhat,
            "p_dic": dbar - dhat,
            "dic": dbar + (dbar - dhat),
        }
    if pointwise:
        found.fields["pointwise"] = {
            "label": plan.units.layout.labels_or_positions
        } | found.per_unit
    warn_unreliable(
        *dict.fromkeys(
            [*source.description.cautions, *tails.cautions(source.n_draws), *found.concerns]
        )
    )
    return Criteria(source.n_draws, plan.units.n_obs, len(plan.units), **found.fields)


def _deviance_at_mean(loglik_at_mean: Numbers | None, source: Source) -> float:
    if loglik_at_mean is None:
        return math.nan
    values = aligned_numbers("loglik_at_mean", loglik_at_mean, source.description.columns)
    finite("loglik_at_mean", values, "observation")
    total, _ = _core.sum_and_se(values)
    return -2 * total


def _mean_deviance(scanned: Scan, threads: int | None) -> float:
    means, reader = scanned.scores["mean"], scanned.source.reader
    joint, group_of = reader.by_unit(np.zeros(reader.n_columns, np.intp))
    if joint is not reader:
        # Each column is a density given the others, and those do not add up to the likelihood.
        job = Job(Tails(weights=scanned.job.tails.weights), mean=True)
        means = score_columns(joint, group_of, job, None, threads)["mean"]
    total, _ = _core.sum_and_se(means)
    return -2 * total


class _Findings:
    """The fields of a `Criteria`, as they are gathered."""

    def __init__(self) -> None:
        self.fields: dict[str, Any] = {}
        self.per_unit: dict[str, Array | None] = {}
        self.concerns: list[str] = []

    def _add_totals(self, result: Elpd, suffix: str, deviance: str) -> None:
        self.fields |= {
            f"elpd_{suffix}": result.elpd,
            f"se_elpd_{suffix}": result.se,
            f"p_{suffix}": result.p,
            f"se_p_{suffix}": result.se_p,
            deviance: -2 * result.elpd,
            f"se_{deviance}": 2 * result.se,
        }

    def add_waic(self, scanned: Scan) -> None:
        waic, lppd = scanned.waic(), scanned.scores["lppd"]
        total_lppd, _ = _core.sum_and_se(lppd)
        n_high = int(np.sum(waic.failures.get("waic", 0)))
        self._add_totals(waic, "waic", "waic")
        self.fields |= {"waic_result": waic, "lppd": total_lppd, "n_high_p_waic": n_high}
        self.per_unit |= {"lppd": lppd, "elpd_waic": waic.elpd_i, "p_waic": waic.p_i}
        self.concerns += summary.concerns(waic)

    def add_loo(self, loo: Elpd, wanted: set[str]) -> None:
        self.fields["loo_result"] = loo
        self.concerns = summary.concerns(loo) + self.concerns
        if "loo" in wanted:
            n_high = sum(int(failed.sum()) for failed in loo.failures.values())
            self._add_totals(loo, "loo", "looic")
            self.fields |= {"pareto_k": loo.pareto_k, "n_high_k": n_high}
            self.per_unit |= {"elpd_loo": loo.elpd_i, "p_loo": loo.p_i, "pareto_k": loo.pareto_k}
        if wanted & {"cpo", "lpml"}:
            with np.errstate(over="ignore", under="ignore"):
                self.fields["cpo"] = self.per_unit["cpo"] = np.exp(loo.elpd_i)
            self.fields["lpml"] = loo.elpd
