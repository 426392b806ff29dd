"""`Network`: trial tables checked and joined, ready to fit."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from itertools import combinations

from .. import _core
from .._base.arguments import finite, one_of, positive, require_all, seed_value, whole_number
from .._base.text import Part, Summarised, count, listing
from ..sources.files.names import canonical, key
from ..sources.files.sheet import TableLike
from .fitted import NetworkFit, fit_model
from .prior import Given, choose_priors
from .regression import Design
from .solver import Solver
from .tables.arms import family_of, from_arms
from .tables.contrasts import from_contrasts
from .tables.patients import from_patients
from .tables.rows import Rows
from .tables.study import Study
from .terms import Terms, build_design

MIN_DRAWS = 100
"""Fewer leave too short a tail to diagnose."""
MAX_DRAWS = 10**6
"""By then the Monte Carlo error is near the quadrature's own, which more draws cannot cut."""

_READERS: dict[str, Callable[[Rows], list[Study]]] = {
    "ipd": from_patients,
    "arms": from_arms,
    "contrasts": from_contrasts,
}
"""In the order of the studies. The design needs those with patients first."""
_NOT_COVARIATES = frozenset({"study", "treatment", "baseline", "y", "r", "diff"})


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

    Attributes
    ----------
    family
        "normal", "binomial" or "poisson".
    studies
        Their names: those in `ipd`, then in `arms`, then in `contrasts`.
    treatments
        Their names, with the reference first.
    reference
        Its name.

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
        self,
        ipd: TableLike | None = None,
        arms: TableLike | None = None,
        contrasts: TableLike | None = None,
        reference: str | int | None = None,
    ) -> None:
        given = zip(_READERS, (ipd, arms, contrasts), strict=True)
        tables = {kind: Rows(table, kind) for kind, table in given if table is not None}
        self.family = _family(tables)
        self._studies = [study for kind, table in tables.items() for study in _READERS[kind](table)]
        self.studies = _study_names(self._studies)
        self.treatments = _treatments(self._studies, reference)
        self.reference = self.treatments[0]
        self._require_connected()

    def comparisons(self) -> dict[tuple[str, str], int]:
        """The direct evidence in the network.

        Returns
        -------
        dict
            For each pair of treatments that a study compares, in alphabetical order, the number of
            such studies.
        """
        n_studies: Counter[tuple[str, str]] = Counter()
        for study in self._studies:
            n_studies.update(combinations(sorted(set(study.treatments)), 2))
        return dict(n_studies)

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
        effects
            "fixed", or "random" for effects that vary between studies with SD tau.
        tau, sigma
            The between-study SD and the patients' residual SD. If None, they are integrated out.
        covariates, modifiers
            Columns that are prognostic, and columns that also interact with treatment. They are
            centred at their mean over studies, which is where the effects `d[...]` apply.
        prior_sd, tau_prior_sd
            Of the normal prior on baselines and coefficients, and of tau's half-normal prior. For
            counts they default to 100 and 5, and otherwise to as many times the outcome's scale.
        interactions
            "by_treatment", or "shared" by every treatment but the reference.
        n_draws, seed
            For the importance sampling that count networks use.
        threads
            By default, every core. The result does not depend on it.

        Returns
        -------
        NetworkFit
            The parameters' summaries, with `leave_out` to cross-validate the model.

        References
        ----------
        Dias, Sutton, Ades and Welton (2013). Evidence synthesis for decision making 2: a
        generalized linear modeling framework for pairwise and network meta-analysis of randomized
        controlled trials. Medical Decision Making 33, 607-617.

        Phillippo and others (2020). Multilevel network meta-regression for population-adjusted
        treatment comparisons. Journal of the Royal Statistical Society A 183, 1189-1210.
        """
        effects = one_of("effects", effects, ("fixed", "random"))
        interactions = one_of("interactions", interactions, ("by_treatment", "shared"))
        if sigma is not None and not any(study.has_patients for study in self._studies):
            raise ValueError("sigma is the residual SD of patient rows, and this network has none")
        given = Given(
            tau=_known_tau(effects, tau),
            sigma=_positive_or_none("sigma", sigma),
            prior_sd=_positive_or_none("prior_sd", prior_sd),
            tau_prior_sd=_positive_or_none("tau_prior_sd", tau_prior_sd),
        )
        shared = interactions == "shared"
        terms = Terms(self.treatments, _columns(covariates), _columns(modifiers), shared)
        design = build_design(self._studies, terms)
        # Without covariates, being connected is enough.
        if terms.columns:
            _require_identified(design, threads)
        solver = Solver(
            self.family,
            design,
            choose_priors(self._studies, design, given),
            whole_number("n_draws", n_draws, MIN_DRAWS, MAX_DRAWS),
            seed_value(seed),
        )
        return fit_model(
            solver,
            effects=effects,
            reference=self.reference,
            arms=[(study.name, name) for study in self._studies for name in study.treatments],
            description=repr(self).replace("\n", " "),
            threads=threads,
        )

    def summary_parts(self) -> list[Part]:
        n_by_kind = Counter(study.table.kind for study in self._studies)
        kinds = ", ".join(f"{amount} in {kind}" for kind, amount in n_by_kind.items())
        return [
            f"Network of {count(len(self.studies), 'study')} ({kinds}) and "
            f"{count(len(self.treatments), 'treatment')}, "
            f"with a {self.family} outcome. Reference: {self.reference}."
        ]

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


def _family(tables: dict[str, Rows]) -> str:
    if not tables:
        raise ValueError("a network needs at least one table: ipd, arms or contrasts")
    family = family_of(tables["arms"]) if "arms" in tables else "normal"
    if family != "normal" and len(tables) > 1:
        raise ValueError(
            f"{family} arms cannot be combined with patient rows or contrasts; give every study "
            "as arms"
        )
    return family


def _study_names(studies: Sequence[Study]) -> list[str]:
    names = canonical([study.name for study in studies], "studies")
    kind_of: dict[str, str] = {}
    for study in studies:
        if study.name in kind_of:
            raise study.error(
                f"it is in both {kind_of[study.name]} and {study.table.kind}; keep it in one table"
            )
        kind_of[study.name] = study.table.kind
    return names


def _treatments(studies: Sequence[Study], reference: str | int | None) -> list[str]:
    """The reference, and then the others as they first appear."""
    distinct = dict.fromkeys(name for study in studies for name in study.treatments)
    names = canonical(list(distinct), "treatments")
    first = names[0] if reference is None else canonical([str(reference)], "reference")[0]
    if first not in names:
        raise ValueError(
            f"the reference {reference!r} is not one of the treatments: {listing(names, 30)}"
        )
    if len(names) < 2:
        raise ValueError(f"every arm has the treatment {first}, so there is nothing to compare")
    return [first, *(name for name in names if name != first)]


def _known_tau(effects: str, tau: float | None) -> float | None:
    if effects == "fixed" and tau:
        raise ValueError(f'effects="fixed" means tau = 0, but tau={tau} was given')
    if tau is None:
        return 0.0 if effects == "fixed" else None
    known = finite("tau", tau)
    require_all("tau", known, known >= 0, "zero or positive")
    return float(known)


def _positive_or_none(name: str, value: float | None) -> float | None:
    return None if value is None else float(positive(name, value))


def _columns(names: str | Sequence[str]) -> list[str]:
    """The distinct column names, as a table's header is read."""
    listed = [names] if isinstance(names, str) else names
    columns = list(dict.fromkeys(key(name) for name in listed))
    if reserved := _NOT_COVARIATES.intersection(columns):
        raise ValueError(f"{min(reserved)} cannot be a covariate")
    return columns


def _require_identified(design: Design, threads: int | None) -> None:
    position = _core.unidentified_coefficient(design, threads)
    if position is None:
        return
    treatment, covariate, shared = design.coefficients[position]
    if treatment is None and not shared:
        raise ValueError(
            f"the covariate {covariate} is not identified: within studies it varies only with "
            "treatment or other covariates; drop it"
        )
    remedy = "" if shared else 'pass interactions="shared", '
    raise ValueError(
        f"the modifier {covariate} is not identified for {treatment or 'the treatments'}: that "
        f"needs patient rows, or trials of that treatment at different values of it; {remedy}add "
        "such data or drop it"
    )
