"""`Network`: trial tables checked and joined, ready to fit."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import combinations
from typing import Any

from .. import _core
from .._base.arguments import finite, one_of, positive, require_all, seed_value, whole_number
from .._base.text import Part, Summarised, count, listing
from ..sources.files.names import canonical, key
from . import design, priors
from .fit import NetworkFit
from .rows import Rows
from .studies import Study, family_of, from_arms, from_contrasts, from_patients

_READERS = {"ipd": from_patients, "arms": from_arms, "contrasts": from_contrasts}


class Network(Summarised):
    """A connected network of trials, from paths to CSV files, data frames or dicts of columns.

    Every table has `study` and `treatment`, and may have covariates. A study's first row is its
    baseline arm.

    Parameters
    ----------
    ipd
        A row per patient, with `y`. An `arm` column separates two arms of one treatment.
    arms
        A row per arm: `y` with `se`, or with `sd` and `n`; `r` and `n` (binomial); or `r` and
        `exposure` (Poisson).
    contrasts
        A row per comparison, with `baseline`, `diff` and `se`. A multi-arm trial also needs
        `baseline_se`, or a row for every pair.
    reference
        The treatment that effects are relative to; by default the first study's baseline.

    Examples
    --------
    >>> import heldout
    >>> arms = {"study": [1, 1, 2, 2, 3, 3], "treatment": list("ABABAB"),
    ...         "y": [0.0, -0.5, 0.3, -0.1, 0.1, -0.6], "se": [0.2] * 6}
    >>> fit = heldout.Network(arms=arms).fit("fixed")
    >>> round(fit.parameters["d[B]"].mean, 2), fit.leave_out().n_units
    (-0.53, 3)
    """

    def __init__(
        self, ipd: Any = None, arms: Any = None, contrasts: Any = None, reference: Any = None
    ) -> None:
        given = zip(_READERS, (ipd, arms, contrasts), strict=True)
        tables = {kind: Rows(table, kind) for kind, table in given if table is not None}
        if not tables:
            raise ValueError("a network needs at least one table: ipd, arms or contrasts")
        self.family = family_of(tables["arms"]) if "arms" in tables else "normal"
        """"normal", "binomial" or "poisson"."""
        if self.family != "normal" and len(tables) > 1:
            raise ValueError(
                f"{self.family} arms cannot be combined with patient rows or contrasts; give "
                "every study as arms"
            )
        self._studies = [study for kind, table in tables.items() for study in _READERS[kind](table)]
        self.studies = canonical([study.name for study in self._studies], "studies")
        first_seen: dict[str, Study] = {}
        for study in self._studies:
            if (earlier := first_seen.setdefault(study.name, study)) is not study:
                raise study.error(
                    f"it is in both {earlier.table.kind} and {study.table.kind}; keep it in one "
                    "table"
                )
        met = canonical(
            list(dict.fromkeys(name for study in self._studies for name in study.treatments)),
            "treatments",
        )
        self.reference = (
            met[0] if reference is None else canonical([str(reference)], "reference")[0]
        )
        if self.reference not in met:
            raise ValueError(
                f"the reference {reference!r} is not one of the treatments: {listing(met, 30)}"
            )
        self.treatments = [self.reference, *(name for name in met if name != self.reference)]
        """With the reference first."""
        if len(met) < 2:
            raise ValueError(
                f"every arm has the treatment {met[0]}, so there is nothing to compare"
            )
        self._require_connected()

    def comparisons(self) -> dict[tuple[str, str], int]:
        """The number of studies that compare each pair of treatments directly."""
        return dict(
            Counter(
                pair
                for study in self._studies
                for pair in combinations(sorted(set(study.treatments)), 2)
            )
        )

    def _require_connected(self) -> None:
        neighbours = defaultdict(set)
        for a, b in self.comparisons():
            neighbours[a].add(b)
            neighbours[b].add(a)
        reached, frontier = set(), {self.reference}
        while frontier:
            reached |= frontier
            frontier = {other for name in frontier for other in neighbours[name]} - reached
        if apart := [name for name in self.treatments if name not in reached]:
            study = next(study for study in self._studies if study.treatments[0] in apart)
            raise study.error(
                f"the network is disconnected: no chain of trials links {listing(apart)} to "
                f"{self.reference}"
            )

    def summary_parts(self) -> list[Part]:
        kinds = ", ".join(
            f"{amount} in {kind}"
            for kind, amount in Counter(study.table.kind for study in self._studies).items()
        )
        return [
            f"Network of {count(len(self.studies), 'study')} ({kinds}) and "
            f"{count(len(self.treatments), 'treatment')}, "
            f"with a {self.family} outcome. Reference: {self.reference}."
        ]

    def fit(
        self,
        effects: str = "random",
        tau: float | None = None,
        sigma: float | None = None,
        covariates: str | Sequence[str] = (),
        modifiers: str | Sequence[str] = (),
        prior_sd: float | None = None,
        tau_prior_sd: float | None = None,
        *,
        interactions: str = "by_treatment",
        n_draws: int = 10_000,
        seed: int = 0,
        threads: int | None = None,
    ) -> NetworkFit:
        """The posterior of a fixed- or random-effects model.

        Parameters
        ----------
        tau, sigma
            The between-study SD and the patients' residual SD. If None, they are integrated out.
        covariates, modifiers
            Columns that are prognostic, and columns that also interact with treatment. They are
            centred at their mean over studies, which is where the effects `d[...]` apply.
        interactions
            "by_treatment", or "shared" by every treatment but the reference.
        prior_sd, tau_prior_sd
            Of the normal prior on baselines and coefficients, and of tau's half-normal prior. For
            counts they default to 100 and 5, and otherwise to as many times the outcome's scale.
        n_draws, seed
            For the importance sampling that count networks use.
        """
        effects = one_of("effects", effects, ("fixed", "random"))
        shared = one_of("interactions", interactions, ("by_treatment", "shared")) == "shared"
        if effects == "fixed" and tau:
            raise ValueError(f'effects="fixed" means tau = 0, but tau={tau} was given')
        if sigma is not None and not any(study.table.kind == "ipd" for study in self._studies):
            raise ValueError("sigma is the residual SD of patient rows, and this network has none")
        if tau is not None:
            require_all("tau", known := finite("tau", tau), known >= 0, "zero or positive")
        spreads = {"sigma": sigma, "prior_sd": prior_sd, "tau_prior_sd": tau_prior_sd}
        sigma, prior_sd, tau_prior_sd = (
            None if value is None else float(positive(name, value))
            for name, value in spreads.items()
        )
        built = design.build(
            self._studies, self.treatments, _columns(covariates), _columns(modifiers), shared
        )
        if (
            built.centres
            and (position := _core.unidentified_coefficient(built, threads)) is not None
        ):
            raise ValueError(_unidentified(built.coefficients[position]))
        chosen = priors.choose(
            self._studies,
            built,
            0.0 if effects == "fixed" else None if tau is None else float(tau),
            sigma,
            prior_sd,
            tau_prior_sd,
        )
        return NetworkFit.of(
            self,
            effects,
            built,
            chosen,
            whole_number("n_draws", n_draws, 100, 10**6),
            seed_value(seed),
            threads,
        )


def _columns(names: str | Sequence[str]) -> list[str]:
    columns = list(dict.fromkeys(map(key, [names] if isinstance(names, str) else names)))
    if reserved := {"study", "treatment", "baseline", "y", "r", "diff"}.intersection(columns):
        raise ValueError(f"{min(reserved)} cannot be a covariate")
    return columns


def _unidentified(coefficient: design.Coefficient) -> str:
    if coefficient.treatment is None and not coefficient.shared:
        return (
            f"the covariate {coefficient.covariate} is not identified: within studies it varies "
            "only with treatment or other covariates; drop it"
        )
    remedy = "" if coefficient.shared else 'pass interactions="shared", '
    return (
        f"the modifier {coefficient.covariate} is not identified for "
        f"{coefficient.treatment or 'the treatments'}: that "
        f"needs patient rows, or trials of that treatment at different values of it; {remedy}add "
        "such data or drop it"
    )
