"""`criteria`: WAIC, PSIS-LOO, CPO, LPML and DIC from one pass over a source."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from . import _core, _summary
from ._base.arguments import finite, one_of, one_per
from ._base.formats import FORMAT_VERSION, Versioned, jsonable
from ._base.text import Part, Summarised, Table, number
from ._base.types import Array, Floats
from ._engine import Tails, score
from .elpd import Elpd, warn_unreliable
from .sources import VarName, as_source

ALL_CRITERIA = ("waic", "loo", "cpo", "lpml", "dic")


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

    def to_dict(self) -> dict[str, Any]:
        """The criteria as values that strict JSON can hold."""
        names = [field.name for field in fields(self) if not field.name.endswith("_result")]
        return {
            "format_version": FORMAT_VERSION,
            **jsonable({name: getattr(self, name) for name in names}),
        }

    def summary_parts(self) -> list[Part]:
        names = ("elpd_loo", "p_loo", "looic", "lpml", "lppd", "elpd_waic", "p_waic", "waic")
        rows = [
            [
                name,
                number(value),
                number(se) if (se := getattr(self, f"se_{name}", None)) is not None else "",
            ]
            for name in (*names, "dbar", "dhat", "p_dic", "dic")
            if (value := getattr(self, name)) is not None
        ]
        leading = self.loo_result or self.waic_result
        parts: list[Part] = (
            _summary.heading("Criteria", leading)
            if leading
            else [f"DIC from {_summary.size(self.n_draws, self.n_obs)}."]
        )
        parts.append(Table(["", "Estimate", "SE"], rows))
        if self.dic is not None and math.isnan(self.dic):
            parts.append("DIC needs loglik_at_mean, the log-likelihood at the posterior mean.")
        if self.loo_result:
            parts += _summary.diagnostics(self.loo_result)
        if self.waic_result:
            parts += [text for text in _summary.concerns(self.waic_result) if text not in parts]
        return parts


def criteria(
    log_lik: Any,
    criteria: str | Iterable[str] = ALL_CRITERIA,
    *,
    loglik_at_mean: Any = None,
    group: Any = None,
    chunk_size: int | None = None,
    pointwise: bool = False,
    r_eff: Any = 1.0,
    var_name: VarName = None,
    tail_len: int | None = None,
    threads: int | None = None,
) -> Criteria:
    """Any of "waic", "loo", "cpo", "lpml" and "dic", reading each block of the source once.

    CPO is exp(elpd_loo) of each unit, and LPML is elpd_loo; neither is a harmonic mean.

    Parameters
    ----------
    loglik_at_mean
        For DIC, each observation's log-likelihood at the posterior mean. DIC ignores `group`.
    pointwise
        Also return the per-unit arrays, in `Criteria.pointwise`.

    The other arguments are as for `loo`.
    """
    wanted = {
        one_of("criteria", name, ALL_CRITERIA)
        for name in ([criteria] if isinstance(criteria, str) else criteria)
    }
    if not wanted:
        raise ValueError(f"criteria is empty; choose from {', '.join(ALL_CRITERIA)}")
    source = as_source(log_lik, var_name)
    dhat = math.nan
    if loglik_at_mean is not None:
        at_mean = finite("loglik_at_mean", source.aligned(loglik_at_mean), "observation")
        dhat = (
            -2
            * _core.sum_and_se(
                one_per("loglik_at_mean", at_mean, source.n_obs, "observation", scalar=False)
            )[0]
        )
    tails = Tails.of(source, r_eff, tail_len) if wanted & {"loo", "cpo", "lpml"} else None
    scores = score(
        source,
        group,
        tails,
        waic="waic" in wanted,
        mean="dic" in wanted,
        chunk_size=chunk_size,
        threads=threads,
    )

    found: dict[str, Any] = {}
    per_unit: dict[str, Any] = {}
    if "waic" in wanted:
        found["waic_result"] = waic = scores.waic()
        found |= _totals(waic, "waic", "waic")
        found |= {
            "lppd": _core.sum_and_se(scores.fields["lppd"])[0],
            "n_high_p_waic": int(waic.flagged.sum()),
        }
        per_unit |= {"lppd": scores.fields["lppd"], "elpd_waic": waic.elpd_i, "p_waic": waic.p_i}
    if tails is not None:
        found["loo_result"] = loo = scores.loo()
        if "loo" in wanted:
            found |= _totals(loo, "loo", "looic")
            found |= {"pareto_k": loo.pareto_k, "n_high_k": int(loo.flagged.sum())}
            per_unit |= {"elpd_loo": loo.elpd_i, "p_loo": loo.p_i, "pareto_k": loo.pareto_k}
        if wanted & {"cpo", "lpml"}:
            with np.errstate(over="ignore", under="ignore"):
                found["cpo"] = per_unit["cpo"] = np.exp(loo.elpd_i)
            found["lpml"] = loo.elpd
    if "dic" in wanted:
        dbar = -2 * _core.sum_and_se(scores.fields["mean"])[0]
        found |= {"dbar": dbar, "dhat": dhat, "p_dic": dbar - dhat, "dic": dbar + (dbar - dhat)}
    if pointwise:
        labels = scores.units.labels
        found["pointwise"] = {
            "label": np.arange(source.n_obs) if labels is None else labels,
            **per_unit,
        }
    results = (found[name] for name in ("loo_result", "waic_result") if name in found)
    warn_unreliable(
        *dict.fromkeys(text for result in results for text in _summary.concerns(result))
    )
    return Criteria(source.n_draws, scores.units.n_obs, len(scores.units), **found)


def _totals(result: Elpd, suffix: str, deviance: str) -> dict[str, float | None]:
    return {
        f"elpd_{suffix}": result.elpd,
        f"se_elpd_{suffix}": result.se,
        f"p_{suffix}": result.p,
        f"se_p_{suffix}": result.se_p,
        deviance: -2 * result.elpd,
        f"se_{deviance}": 2 * result.se,
    }
