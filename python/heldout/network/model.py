"""`Network`: trial tables checked and joined, ready to fit."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

from .._base.arguments import one_of, seed_value, whole_number
from .._base.formats import FORMAT_VERSION, check_version, public
from .._base.text import Part, Summarised, count, listing
from ..results.reliability import warn_unreliable
from ..sources.files.names import canonical
from ..sources.files.sheet import StorableSheet, TableLike, open_sheet, sheet_from_record
from . import options
from .evidence import reachable
from .fitted import MAX_DRAWS, NetworkFit
from .fitting import Options, fit_model
from .tables.names import ColumnNames, Names
from .tables.study import Study
from .tables.trials import FAMILIES, KINDS, read_trials
from .tables.view import TrialSheet
from .terms import Formula, read_classes

MIN_DRAWS = 100
"""Fewer leave too short a tail to diagnose."""


@public
class Network(Summarised):
    """A connected network of trials, from CSV files, workbooks, data frames or dicts of columns.

    Every table has `study` and `treatment`, and may have covariates. The usual names of multinma,
    netmeta, gemtc and MetaInsight are known too.

    Parameters
    ----------
    ipd
        A row per patient, with `y`. An `arm` column separates two arms of one treatment.
    arms
        A row per arm: `y` with `se`, or with `sd` and `n`; `r` and `n` (binomial); or `r` and
        `exposure` (Poisson). Or a row per study, with those columns numbered by arm.
    contrasts
        A row per comparison, with `baseline`, `diff` and `se`. A multi-arm trial also needs
        `baseline_se`, or a row for every pair. Or a row per arm, with no `diff` in the baseline's.
    reference
        The treatment that effects are relative to; by default the first study's baseline.
    columns
        The tables' own names for those columns, such as `{"study": "author", "r": "deaths"}`.
    family
        "normal" fits patient rows of 0 and 1 as continuous. By default they are binomial. For
        contrasts alone, "binomial" or "poisson" says that they are on the scale of a link.
    complete_cases
        Columns of `ipd`. A patient with no value in one of them is left out, with a warning.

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
    cautions
        What the tables gave reason to doubt, or what was left out.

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
        *,
        columns: ColumnNames | None = None,
        family: str | None = None,
        complete_cases: str | Sequence[str] = (),
    ) -> None:
        columns = options.column_names(columns)
        sheets = {
            kind: open_sheet(table, kind, Names(kind, columns).expected)
            for kind, table in zip(KINDS, (ipd, arms, contrasts), strict=True)
            if table is not None
        }
        needed = [complete_cases] if isinstance(complete_cases, str) else list(complete_cases)
        self._read(sheets, None if reference is None else str(reference), columns, family, needed)
        warn_unreliable(*self.cautions)

    def _read(
        self,
        sheets: Mapping[str, StorableSheet],
        reference: str | None,
        columns: ColumnNames,
        family: str | None,
        complete_cases: list[str],
    ) -> None:
        family = None if family is None else one_of("family", family, FAMILIES)
        self._sheets = sheets
        self._given = {
            "reference": reference,
            "columns": columns,
            "family": family,
            "complete_cases": complete_cases,
        }
        views = {kind: TrialSheet(sheet, Names(kind, columns)) for kind, sheet in sheets.items()}
        self.family, self._studies, self.cautions = read_trials(
            views, columns, family, complete_cases
        )
        self.studies = [study.name for study in self._studies]
        self.treatments = _treatments(self._studies, reference)
        self.reference = self.treatments[0]
        self._require_connected()

    def __getstate__(self) -> dict[str, Any]:
        tables = {kind: sheet.to_record() for kind, sheet in self._sheets.items()}
        return {"format_version": FORMAT_VERSION, "tables": tables, "given": self._given}

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_version(state, "this pickled Network")
        sheets = {
            kind: sheet_from_record(record, Names(kind, state["given"]["columns"]).expected)
            for kind, record in state["tables"].items()
        }
        self._read(sheets, **state["given"])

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
        link: str | None = None,
        interactions: str = "by_treatment",
        classes: Mapping[str, str] | str | None = None,
        distributions: Mapping[str, str] | None = None,
        consistency: bool = True,
        tau2_log_normal: tuple[float, float] | None = None,
        baseline_prior: tuple[float, float] | None = None,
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
            Columns that are prognostic, and columns that also interact with treatment. Numbers are
            centred at their mean over studies, which is where the effects `d[...]` apply. A column
            of words is categorical, and they apply at its first level in alphabetical order.
        prior_sd, tau_prior_sd
            Of the normal prior on effects and slopes, and of tau's half-normal prior. For counts
            they default to 100 and 5, and otherwise to as many times the outcome's scale.
        link
            For a binomial outcome: "logit" (the default), "probit", or "cloglog", which takes each
            row's follow-up from a column `time`.
        interactions
            "by_treatment", or "shared" by every treatment but the reference.
        classes
            Each treatment's class, or the column that holds it. A class shares its interactions.
        distributions
            For a covariate, its distribution in aggregate binomial arms: "normal", "gamma",
            "logit-normal" or "bernoulli". By default, one that suits the patient rows.
            "categorical" reads numbers as codes.
        consistency
            False gives each comparison its own, unrelated mean effect.
        tau2_log_normal
            The mean and SD of a normal prior on log tau^2, in place of the half-normal.
        baseline_prior
            The mean and SD of a normal prior on each study's baseline. By default it is flat.
        n_draws, seed
            For the importance sampling that count networks use.
        threads
            By default, every core. The result does not depend on it.

        Returns
        -------
        NetworkFit
            The parameters' summaries, with methods for effects, checks and cross-validation.

        References
        ----------
        Dias, Sutton, Ades and Welton (2013). Evidence synthesis for decision making 2: a
        generalized linear modeling framework for pairwise and network meta-analysis of randomized
        controlled trials. Medical Decision Making 33, 607-617.

        Phillippo and others (2020). Multilevel network meta-regression for population-adjusted
        treatment comparisons. Journal of the Royal Statistical Society A 183, 1189-1210.
        """
        effects = one_of("effects", effects, ("fixed", "random"))
        is_shared = one_of("interactions", interactions, ("by_treatment", "shared")) == "shared"
        has_sigma = self.family == "normal" and self._studies[0].has_patients
        if sigma is not None and not has_sigma:
            raise ValueError(
                "sigma is the residual SD of continuous patient rows, and this network has none"
            )
        modifying = options.covariate_names(modifiers)
        names = list(dict.fromkeys([*options.covariate_names(covariates), *modifying]))
        if classes is not None and (is_shared or not modifying):
            raise ValueError('classes share interactions: they need modifiers, and not "shared"')
        if is_shared and modifying:
            self._require_known_comparator()
        class_of = {} if classes is None else read_classes(classes, self._studies, self.treatments)
        chosen = Options(
            effects,
            options.link_for(self.family, link),
            is_link_given=link is not None,
            is_reference_given=self._given["reference"] is not None,
            covariates=names,
            distributions=options.distributions(distributions, names),
            formula=Formula(self.reference, modifying, is_shared, class_of, bool(consistency)),
            given=options.priors(
                effects, tau, sigma, prior_sd, tau_prior_sd, tau2_log_normal, baseline_prior
            ),
            n_draws=whole_number("n_draws", n_draws, MIN_DRAWS, MAX_DRAWS),
            seed=seed_value(seed),
            threads=threads,
        )
        return fit_model(self._studies, self.family, chosen, [self._description(), *self.cautions])

    def summary_parts(self) -> list[Part]:
        return [self._description(), *self.cautions]

    def _description(self) -> str:
        n_by_kind = Counter(study.table.kind for study in self._studies)
        kinds = ", ".join(f"{amount} in {kind}" for kind, amount in n_by_kind.items())
        return (
            f"Network of {count(len(self.studies), 'study')} ({kinds}) and "
            f"{count(len(self.treatments), 'treatment')}, "
            f"with a {self.family} outcome. Reference: {self.reference}."
        )

    def _require_connected(self) -> None:
        steps = [step for a, b in self.comparisons() for step in ((a, b), (b, a))]
        reached = reachable(self.reference, steps)
        if apart := [name for name in self.treatments if name not in reached]:
            study = next(study for study in self._studies if study.treatments[0] in apart)
            raise study.error(
                f"the network is disconnected: no chain of trials links {listing(apart)} to "
                f"{self.reference}"
            )

    def _require_known_comparator(self) -> None:
        """Shared interactions set the reference apart, so the order of rows must not choose it."""
        in_every_study = set.intersection(*(set(study.treatments) for study in self._studies))
        is_plain = len(self.treatments) == 2 or in_every_study == {self.reference}
        if self._given["reference"] is None and not is_plain:
            raise ValueError(
                'interactions="shared" gives one interaction to every treatment but the reference, '
                "so pass the control as reference to Network"
            )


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
