"""`LeaveOut`: the ladder for units that the posterior was fitted to, one left out at a time."""

from typing import NamedTuple

import numpy as np

from ... import _core
from ..._base.text import count, listing
from ..._base.types import Flags, Floats, Group, Indices
from ...engine.job import Job
from ...engine.scan import score_columns
from ...engine.tails import REff, Tails
from ...models.posterior import Posterior
from ...results.elpd import Elpd
from ...results.units import Units
from ...sources.readers.memory import MemoryReader
from ...sources.source import HeldOut, held_out
from ..subsample import Subsample
from .approximate import is_approximate, sampled_exactly
from .ledger import Ledger
from .repairs import Effort, Repairs
from .resuming import resumed
from .unseen import GIVEN


class Integrated(NamedTuple):
    """The units that have parameters of their own."""

    units: Indices
    log_lik: Floats
    """Those units x draws, with the parameters integrated out."""
    is_sound: Flags
    redrawn: Floats | None
    """If asked for, the draws with those parameters drawn anew."""


def tails_for(
    posterior: Posterior, units: Units, r_eff: REff | None, tail_len: int | None
) -> Tails:
    """By default the estimates are those of independent draws, and their MCSEs are the chains'."""
    about, n_draws, n_chains = posterior.description, posterior.n_draws, posterior.n_chains
    if r_eff is None and n_chains and n_draws // n_chains >= max(n_chains, _core.MIN_CHAIN_LEN):
        r_eff, tail_len = "auto", _core.usual_tail_len(n_draws) if tail_len is None else tail_len
    return Tails.of(about, units.layout, 1.0 if r_eff is None else r_eff, tail_len)


class LeaveOut:
    def __init__(self, posterior: Posterior, plan: HeldOut, tails: Tails, effort: Effort) -> None:
        self._posterior, self.plan, self._tails, self._effort = posterior, plan, tails, effort
        self.unit_of = np.arange(len(plan.units)) if plan.group_of is None else plan.group_of
        if plan.columns is not None:
            self.unit_of, of_sampled = np.full(posterior.n_obs, GIVEN), self.unit_of
            self.unit_of[plan.columns] = of_sampled
        dependence = posterior.dependence(effort.threads)
        self.ladder = _core.Ladder(
            posterior.fit,
            dependence,
            self.unit_of.astype(np.intp),
            are_fitted=True,
            seed=effort.seed,
        )
        self._own = self.ladder.own_parameters()
        self.ledger = Ledger(len(plan.units), posterior.n_draws)
        self.repairs = Repairs(self.ladder, self.ledger)

    @property
    def has_own_parameters(self) -> bool:
        return bool(self._own["count"].any())

    def require_estimable(self) -> None:
        if (are_improper := self._own["are_improper"]).any():
            raise ValueError(
                f"{listing(self.plan.units.layout.labels_or_positions[are_improper])} cannot be "
                "predicted from the other data, since each has a parameter of its own with no prior"
            )

    def integrate(self, *, redraw: bool) -> Integrated:
        units = np.flatnonzero((self._own["count"] > 0) & ~self._own["are_improper"])
        n_draws = self._posterior.n_draws
        if not len(units):
            return Integrated(units, np.empty((0, n_draws)), np.empty(0, bool), None)
        with self._effort.progress("Integrating", n_draws, "draws") as advance:
            found = self.ladder.integrate(
                units, redraw=redraw, advance=advance, threads=self._effort.threads
            )
        return Integrated(
            units, found["log_lik"].reshape(-1, n_draws), found["is_sound"], found["redrawn"]
        )

    def weigh(self, integrated: Integrated, chunk_size: int | None) -> None:
        """PSIS for every unit."""
        job, threads = Job(self._tails, loo=True), self._effort.threads
        if not self._own["count"].all():
            scores = score_columns(self.plan.reader, self.plan.group_of, job, chunk_size, threads)
            self.ledger.enter_psis(slice(None), scores, job.tails.r_eff, "psis")
        if len(integrated.units):
            job, reader = (
                job.of_units(integrated.units),
                MemoryReader(integrated.log_lik.T, 1, "log_lik"),
            )
            scores = score_columns(reader, None, job, None, threads)
            self.ledger.enter_psis(integrated.units, scores, job.tails.r_eff, "integrated")
            self.ledger.doubt(integrated.units[~integrated.is_sound])
        self.ledger.give_up(np.flatnonzero(self._own["are_improper"]))
        # That takes every observation at many draws, and would refine far less than a sample errs.
        if self.plan.columns is None and not is_approximate(self._posterior):
            self.ledger.enter_total(
                lambda elpd: self.ladder.total(elpd, integrated.units, integrated.log_lik, threads)
            )

    def report_on(self, error: BaseException) -> None:
        vars(error)["partial"] = self.result()
        error.add_note(
            f"heldout kept {count(int(self.ledger.is_settled.sum()), 'finished unit')}: make the "
            "same call to go on, or use this exception's `partial`."
        )

    def result(self) -> Elpd:
        ledger, tails, is_estimated = self.ledger, self._tails, self._tails.r_eff is None
        return Elpd(
            self.plan.units,
            **ledger.fields("integrated" if self._own["count"].all() else "psis"),
            p_i=ledger.lppd - ledger.elpd,
            r_eff=ledger.r_eff if is_estimated else tails.r_eff,
            r_eff_estimated=is_estimated,
            approximation_k=tails.approximation_k,
            cautions=(*self._posterior.description.cautions, *tails.cautions(ledger.n_draws)),
        )


def repaired_loo(
    posterior: Posterior,
    group: Group,
    sample: Subsample | None,
    r_eff: REff | None,
    tail_len: int | None,
    effort: Effort,
    chunk_size: int | None,
) -> Elpd:
    """With `sample`, the result has its units alone."""
    plan = held_out(posterior, group)
    regrouped, tails = (
        posterior.for_units(plan.group_of),
        tails_for(posterior, plan.units, r_eff, tail_len),
    )
    if sample is not None:
        plan, tails = sample.narrowed(plan, tails)

    def weighed() -> LeaveOut:
        leave_out = LeaveOut(regrouped, plan, tails, effort)
        leave_out.weigh(leave_out.integrate(redraw=False), chunk_size)
        return leave_out

    if is_approximate(posterior):
        # The later steps need draws from the posterior itself.
        can_refit = effort.max_refits != 0
        result = None if tails.approximation_k is None and can_refit else weighed().result()
        if result is not None and not (can_refit and result.flagged.any()):
            return result
        exact = sampled_exactly(posterior, effort)
        return repaired_loo(exact, group, sample, None, tail_len, effort, chunk_size)
    with resumed(posterior, ("loo", plan.units, tails, effort.seed), weighed) as leave_out:
        leave_out.repairs.finish(effort)
    return leave_out.result()
