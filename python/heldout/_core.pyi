from collections.abc import Callable, Sequence
from os import PathLike
from typing import Protocol, TypedDict, final, type_check_only

from ._base.core_networks import Check, Diagnostics, Draws, Posterior, StudyDeviance, UnitScores
from ._base.core_networks import Summary as _NetworkSummary
from ._base.core_results import (
    Cloud,
    Conditionals,
    Integration,
    OwnParameters,
    RefitScore,
    Repair,
    Sampled,
    Scores,
    Stacked,
    Summaries,
    Total,
    Uniformity,
    Unseen,
    WeightDiagnostics,
    WeightedDensities,
)
from ._base.types import Array, Flags, Floats, Indices

__all__ = [
    "MAX_DENSE",
    "MAX_DRAWS",
    "MAX_K_THRESHOLD",
    "MAX_OBSERVATIONS",
    "MAX_PARAMETERS",
    "MIN_CHAIN_LEN",
    "REFIT_DRAWS",
    "STATUS_NAMES",
    "STUDY_DESIGN",
    "STUDY_ESTIMATORS",
    "ContinuousNetwork",
    "CountNetwork",
    "Dependence",
    "DrawWeights",
    "Fit",
    "GaussianDraws",
    "GaussianSolver",
    "GaussianUnits",
    "GroupSums",
    "Ladder",
    "MixtureWeights",
    "Parameters",
    "Scorer",
    "TailRule",
    "TextTable",
    "__version__",
    "are_trusted",
    "check_responses",
    "conditional_log_lik",
    "count_stan_rows",
    "effect_imprints",
    "elpd_from_weights",
    "families",
    "integrate_groups",
    "integration_points",
    "is_missing_name",
    "is_missing_number",
    "k_threshold",
    "latent_correlation",
    "log_weights",
    "mean_response",
    "min_effective_draws",
    "parse_stan_rows",
    "pit_uniformity",
    "predict_new_groups",
    "pseudo_bma",
    "read_rows",
    "relative_eff",
    "right_tail_k",
    "sample_each",
    "score_refit",
    "simd_level",
    "simd_levels",
    "stack",
    "staged_log_lik",
    "study_network",
    "study_replicates",
    "subsampled_total",
    "sum_and_se",
    "summarise",
    "thread_count",
    "to_link",
    "unidentified_coefficient",
    "usual_tail_len",
]

__version__: str
STATUS_NAMES: list[str]
MAX_DENSE: int
MAX_DRAWS: int
MAX_K_THRESHOLD: float
MAX_OBSERVATIONS: int
MAX_PARAMETERS: int
MIN_CHAIN_LEN: int
REFIT_DRAWS: int
STUDY_DESIGN: _StudyDesign
STUDY_ESTIMATORS: list[_StudyEstimator]

def simd_level() -> str: ...
def simd_levels() -> list[str]: ...
def thread_count(threads: int | None) -> int: ...
def k_threshold(n_draws: int) -> float: ...
def min_effective_draws(n_draws: int) -> float: ...
def usual_tail_len(n_draws: int) -> int: ...

@final
class DrawWeights:
    def __new__(cls, log_weights: Floats, is_smoothed: bool) -> DrawWeights: ...
    @property
    def pareto_k(self) -> float: ...

@final
class MixtureWeights:
    def __new__(cls, n_draws: int) -> MixtureWeights: ...
    def push(self, block: Array) -> None: ...
    def log_weights(self) -> Floats: ...

@final
class TailRule:
    def __new__(
        cls,
        n_draws: int,
        n_units: int,
        *,
        r_eff: float | Floats | None,
        n_chains: int,
        tail_len: int | None,
        drop_ties: bool,
        draw_weights: DrawWeights | None,
    ) -> TailRule: ...

@final
class Scorer:
    def __new__(
        cls,
        n_draws: int,
        n_obs: int,
        *,
        group_of: Indices | None,
        tail: TailRule,
        loo: bool,
        waic: bool,
        mean: bool,
        first: int,
    ) -> Scorer: ...
    def push(self, block: Array, threads: int | None) -> None: ...
    def finish(self) -> Scores: ...

@final
class GroupSums:
    def __new__(cls, n_draws: int, group_of: Indices) -> GroupSums: ...
    def push(self, block: Array, first: int, out: Floats, threads: int | None) -> None: ...

def log_weights(
    block: Array, *, first: int, negate: bool, tail: TailRule, out: Floats, threads: int | None
) -> WeightDiagnostics: ...
def elpd_from_weights(
    log_lik: Array, log_weights: Array, threads: int | None
) -> WeightedDensities: ...
def relative_eff(
    block: Array,
    *,
    n_chains: int,
    threads: int | None,
    first: int = 0,
    order: Indices | None = None,
    arviz_mean: bool = False,
) -> Floats: ...
def score_refit(log_lik: Floats) -> RefitScore: ...
def sum_and_se(values: Floats, overlap: int = 0) -> tuple[float, float]: ...
def subsampled_total(values: Floats, surrogate: Floats) -> tuple[float, float, float]: ...
def stack(elpd: Floats, threads: int | None) -> Stacked: ...
def pseudo_bma(elpd: Floats, replicates: int, seed: int, threads: int | None) -> Floats: ...

@type_check_only
class _GroupColumns(Protocol):
    @property
    def sums(self) -> Floats: ...
    @property
    def group_of(self) -> Indices: ...

def summarise(
    kind: str,
    x: Array,
    log_lik: Array | dict[str, Array] | _GroupColumns,
    *,
    first: int,
    tail: TailRule,
    probabilities: Floats | None,
    y: Floats | None,
    seed: int,
    threads: int | None,
) -> Summaries: ...
def right_tail_k(values: Floats, tail_len: int) -> float | None: ...
def pit_uniformity(
    values: Floats, n_independent: int, resolution: float, threads: int | None
) -> Uniformity: ...

@final
class Parameters:
    def __new__(cls, draws: Floats, tail: TailRule) -> Parameters: ...
    @property
    def means(self) -> list[float]: ...
    @property
    def sds(self) -> list[float]: ...
    def influence(
        self, log_lik: Array, *, first: int, tail: TailRule, threads: int | None
    ) -> Summaries: ...

@final
class Fit:
    def __new__(cls, density: object, draws: Floats, n_chains: int) -> Fit: ...
    def misfit(self, threads: int | None) -> float: ...

@final
class Dependence:
    def __new__(cls, fit: Fit, threads: int | None) -> Dependence: ...

@final
class Ladder:
    def __new__(
        cls, fit: Fit, dependence: Dependence, unit_of: Indices, *, are_fitted: bool, seed: int
    ) -> Ladder: ...
    def own_parameters(self) -> OwnParameters: ...
    def integrate(
        self, units: Indices, *, redraw: bool, advance: Callable[[int], object], threads: int | None
    ) -> Integration: ...
    def total(
        self, elpd: Floats, integrated: Indices, log_lik: Floats, threads: int | None
    ) -> Total: ...
    def score_unseen(self, threads: int | None) -> Unseen: ...
    def forecast(self, horizon: int, threads: int | None) -> tuple[Unseen, Cloud]: ...
    def disagrees_with(
        self, points: Floats, log_weights: Floats, n_unweighted: int, threads: int | None
    ) -> bool: ...
    def match_moments(self, unit: int, threads: int | None) -> Repair | None: ...
    def refit(self, unit: int, threads: int | None) -> Repair | None: ...

def sample_each(
    fit: Fit,
    dependence: Dependence,
    weights: Floats,
    seeds: Sequence[int],
    n_together: int,
    threads: int | None,
) -> list[Sampled]: ...
def are_trusted(pareto_k: Floats, share: Floats, n_draws: int) -> Flags: ...
def conditional_log_lik(
    residuals: Floats,
    matrices: Floats | Sequence[object],
    *,
    kind: str,
    degrees: Floats,
    block_of: Indices,
    threads: int | None,
) -> Conditionals: ...
def staged_log_lik(
    residuals: Floats, roots: Floats, *, degrees: Floats, block_of: Indices, stage_of: Indices
) -> Floats: ...

@final
class GaussianUnits: ...

@final
class GaussianDraws:
    def __new__(cls, draws: Floats) -> GaussianDraws: ...

@final
class GaussianSolver:
    def __new__(
        cls,
        design: Floats,
        y: Floats,
        noise_var: Floats,
        noise_blocks: Sequence[tuple[Indices, Floats]],
        prior_mean: Floats,
        prior_spread: Floats,
        threads: int | None,
    ) -> GaussianSolver: ...
    def mean(self) -> Floats: ...
    def covariance(self) -> Floats: ...
    def sample(self, seed: int, out: Floats, threads: int | None) -> None: ...
    def units(self, unit_of: Indices | None, rows: Indices | None) -> GaussianUnits: ...
    def leave_out(self, units: GaussianUnits, score_mean: bool, threads: int | None) -> Floats: ...
    def log_lik(
        self,
        draws: GaussianDraws,
        units: GaussianUnits,
        first: int,
        out: Floats,
        threads: int | None,
    ) -> None: ...

class _FamilyRow(TypedDict):
    name: str
    per_observation: str | None
    per_draw: str | None

class _Imprints(TypedDict):
    score: Floats
    information: Floats
    level: Floats
    contrast: Floats

class _EffectParameters(Protocol):
    @property
    def family(self) -> str: ...
    @property
    def tau(self) -> Floats: ...
    @property
    def dispersion(self) -> Floats: ...

class _Members(Protocol):
    @property
    def columns(self) -> Indices: ...
    @property
    def observations(self) -> Indices: ...
    @property
    def trials(self) -> Floats: ...
    @property
    def slopes(self) -> Floats: ...

class _WholeGroups(_Members, Protocol):
    @property
    def ends(self) -> Indices: ...
    @property
    def y(self) -> Floats: ...

class _NewMembers(_Members, Protocol):
    @property
    def groups(self) -> Indices: ...

def families() -> list[_FamilyRow]: ...
def check_responses(family: str, y: Floats, trials: Floats) -> None: ...
def integrate_groups(
    parameters: _EffectParameters,
    eta: Array,
    groups: _WholeGroups,
    *,
    out: Floats,
    threads: int | None,
) -> None: ...
def predict_new_groups(
    parameters: _EffectParameters,
    eta: Array,
    members: _NewMembers,
    *,
    seed: int,
    out: Floats,
    threads: int | None,
) -> None: ...
def effect_imprints(
    parameters: _EffectParameters,
    eta: Array,
    groups: _WholeGroups,
    *,
    draws: Indices,
    threads: int | None,
) -> _Imprints: ...

class _StudyCell(Protocol):
    @property
    def ipd_studies(self) -> int: ...
    @property
    def tau(self) -> float: ...
    @property
    def has_leverage(self) -> bool: ...

class _StudyComparison(TypedDict):
    baseline: str
    other: str
    covariate_mean: float

class _StudyDesign(TypedDict):
    studies: list[_StudyComparison]
    ipd_order: list[int]
    patients_per_arm: int
    leverage_study: int
    leverage_patients_per_arm: int
    leverage_covariate_mean: float
    slope: float
    effect_b: float
    effect_c: float
    interaction: float
    baseline_sd: float
    covariate_sd: float
    residual_sd: float
    prior_sd: float
    high_k: float

class _StudyEstimator(TypedDict):
    unit: str
    method: str

class _StudyTotals(TypedDict):
    terms: Floats
    elpd_exact: Floats
    elpd: Floats
    n_high_k: Floats
    error_flagged: Floats
    error_unflagged: Floats

class _StudyTerms(TypedDict):
    error: Floats
    pareto_k: Floats

class _StudyReplicates(TypedDict):
    totals: _StudyTotals
    studies: _StudyTerms
    failures: dict[int, str]

class _StudyArm(TypedDict):
    study: int
    treatment: str
    n_patients: int
    x: list[float]
    y: list[float]

class _StudyNetwork(TypedDict):
    arms: list[_StudyArm]
    sampler_seeds: list[int]

def study_network(cell: _StudyCell, seed: int, index: int) -> _StudyNetwork: ...
def study_replicates(
    cell: _StudyCell, seed: int, start: int, stop: int, n_draws: int, threads: int | None
) -> _StudyReplicates: ...

@type_check_only
class _Patients(Protocol):
    @property
    def arm(self) -> int: ...
    @property
    def outcome(self) -> Floats: ...
    @property
    def covariates(self) -> Sequence[Floats]: ...
    @property
    def coefficients(self) -> Sequence[Sequence[int]]: ...
    @property
    def offsets(self) -> Floats | None: ...

@type_check_only
class _Design(Protocol):
    @property
    def ends(self) -> Sequence[int]: ...
    @property
    def rows(self) -> Floats: ...
    @property
    def y(self) -> Sequence[float]: ...
    @property
    def sizes(self) -> Sequence[float]: ...
    @property
    def covariances(self) -> Sequence[Sequence[float]]: ...
    @property
    def has_levels(self) -> Sequence[bool]: ...
    @property
    def patients(self) -> Sequence[_Patients]: ...
    @property
    def offsets(self) -> Sequence[float]: ...
    @property
    def averaged(self) -> Sequence[_Patients]: ...

@type_check_only
class _Part(Protocol):
    @property
    def study(self) -> int: ...
    @property
    def scored(self) -> Sequence[int]: ...
    @property
    def kept(self) -> Sequence[int]: ...

@type_check_only
class _Marginal(Protocol):
    @property
    def kind(self) -> str: ...
    @property
    def first(self) -> float: ...
    @property
    def second(self) -> float: ...
    @property
    def latent(self) -> int: ...

@type_check_only
class _Spread(Protocol):
    @property
    def known(self) -> float | None: ...
    @property
    def prior_sd(self) -> float: ...
    @property
    def log_normal(self) -> tuple[float, float] | None: ...

@type_check_only
class _Priors(Protocol):
    @property
    def baseline_mean(self) -> float: ...
    @property
    def baseline_sd(self) -> float: ...
    @property
    def coefficient_sds(self) -> Sequence[float]: ...
    @property
    def tau(self) -> _Spread: ...
    @property
    def sigma(self) -> _Spread: ...

def integration_points(
    arms: Sequence[Sequence[_Marginal]], correlation: Floats, count: int, threads: int | None
) -> list[list[Floats]]: ...
def latent_correlation(studies: Sequence[Floats]) -> Floats: ...
def mean_response(
    link: str, intercepts: Floats, slopes: Floats, covariates: Floats, threads: int | None
) -> Floats: ...
def to_link(link: str, responses: Floats) -> Floats: ...
def unidentified_coefficient(design: _Design, threads: int | None) -> int | None: ...

@final
class ContinuousNetwork:
    def __new__(
        cls, design: _Design, priors: _Priors, threads: int | None
    ) -> ContinuousNetwork: ...
    def posterior(self, threads: int | None) -> Posterior: ...
    def leave_out(
        self, arms: Sequence[int] | None, tau_sds: Sequence[float], threads: int | None
    ) -> Floats: ...
    def leave_comparisons_out(
        self, units: Sequence[Sequence[_Part]], tau_sds: Sequence[float], threads: int | None
    ) -> Floats: ...
    def leave_patients_out(self, threads: int | None) -> Floats: ...
    def checks(self, tau_sds: Sequence[float], threads: int | None) -> list[Check]: ...
    def draws(self, count: int, study: int | None, seed: int, threads: int | None) -> Draws: ...
    def combinations(
        self, rows: Floats, in_new_study: bool, threads: int | None
    ) -> list[_NetworkSummary]: ...
    def deviance(self, threads: int | None) -> list[StudyDeviance]: ...

@final
class CountNetwork:
    def __new__(
        cls,
        design: _Design,
        priors: _Priors,
        *,
        link: str,
        n_draws: int,
        seed: int,
        similar: CountNetwork | None,
        threads: int | None,
    ) -> CountNetwork: ...
    def posterior(self, threads: int | None) -> Posterior: ...
    def diagnostics(self) -> Diagnostics: ...
    def leave_out(self, units: Sequence[Sequence[_Part]], threads: int | None) -> UnitScores: ...
    def leave_patients_out(self, study: int, position: int, threads: int | None) -> UnitScores: ...
    def checks(self, studies: Sequence[int], threads: int | None) -> list[Check]: ...
    def draws(self, count: int, study: int | None, threads: int | None) -> Draws: ...
    def combinations(
        self, rows: Floats, in_new_study: bool, threads: int | None
    ) -> list[_NetworkSummary]: ...
    def deviance(self, threads: int | None) -> list[StudyDeviance]: ...

def read_rows(path: PathLike[str], offset: int, step: int, out: Array) -> None: ...
def count_stan_rows(file: Array) -> int: ...
def parse_stan_rows(
    file: Array, n_columns: int, columns: Indices, out: Floats, threads: int | None
) -> None: ...
def is_missing_name(text: str) -> bool: ...
def is_missing_number(text: str) -> bool: ...

@type_check_only
class _NumberColumn(Protocol):
    @property
    def position(self) -> int: ...
    @property
    def name(self) -> str: ...
    @property
    def is_count(self) -> bool: ...

@final
class TextTable:
    def __new__(cls, text: str, delimiter: int, max_rows: int | None) -> TextTable: ...
    def run_on_line(self) -> int | None: ...
    def lines(self) -> Indices: ...
    def widths(self) -> Indices: ...
    def row(self, row: int) -> list[str]: ...
    def kinds(self, row: int) -> list[str]: ...
    def texts(self, rows: Indices, column: int) -> tuple[list[str], Indices]: ...
    def numbers(self, rows: Indices, columns: Sequence[_NumberColumn]) -> Floats: ...
