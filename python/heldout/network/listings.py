"""A fit's tables of results. Each is a mapping that prints itself."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from .._base.extras import import_extra
from .._base.formats import Versioned
from .._base.text import Part, Summarised, Table, listing, number
from .._base.types import Floats, Foreign
from .summaries import NodeSplit, Parameter, Rank, StudyCheck

SURPRISING = 0.05
"""The customary limit for a p-value. It is applied to two decimals, since for counts the third is
Monte Carlo error."""
_SD_DIGITS = 3
"""A table shows its smallest SD to this many significant digits."""
_MAX_DECIMALS = 12
"""More would be rounding error."""
_MAX_LOG_RATIO = 700
"""Its exponential is still finite."""


def decimals_for(parameters: Iterable[Parameter]) -> int:
    smallest_sd = min((own.sd for own in parameters if own.sd > 0), default=1.0)
    return min(max(_SD_DIGITS - 1 - math.floor(math.log10(smallest_sd)), 0), _MAX_DECIMALS)


def parameter_table(parameters: Mapping[str, Parameter], ratio: str | None = None) -> Table:
    # An exact fit has no Monte Carlo error to show.
    has_mcse, decimals = (
        any(own.mcse for own in parameters.values()),
        decimals_for(parameters.values()),
    )
    header = ["mean", "sd", "2.5%", "50%", "97.5%", *(["mcse"] if has_mcse else [])]
    rows = [
        [name, *(number(value, decimals) for value in own[: len(header)])]
        + ([as_ratio(own)] if ratio else [])
        for name, own in parameters.items()
    ]
    return Table(["", *header, *([ratio] if ratio else [])], rows)


def as_ratio(summary: Parameter) -> str:
    """The exponential of the median and of the interval, such as "0.52 (0.31, 0.88)"."""

    def ratio(log: float) -> str:
        value = math.exp(min(log, _MAX_LOG_RATIO))
        return f"{value:.2f}" if 0.095 <= value < 100 else f"{value:.{2 if value < 1 else 3}g}"

    return f"{ratio(summary.median)} ({ratio(summary.lower)}, {ratio(summary.upper)})"


def as_interval(summary: Parameter, decimals: int) -> str:
    median, lower, upper = (
        number(own, decimals) for own in (summary.median, summary.lower, summary.upper)
    )
    return f"{median} ({lower}, {upper})"


def as_p_value(p: float) -> str:
    return "<0.001" if p < 0.001 else number(p, 3)


@dataclass(frozen=True, eq=False, repr=False)
class _Listing[Key: (str, tuple[str, str]), Row: (Parameter, Rank, StudyCheck, NodeSplit)](
    Versioned, Summarised, Mapping[Key, Row]
):
    title: str
    rows: dict[Key, Row]

    def __getitem__(self, key: Key) -> Row:
        # A study or treatment may be asked for by the number that it was given as.
        text: Any = tuple(map(str, key)) if isinstance(key, tuple) else str(key)
        return self.rows[text]

    def __iter__(self) -> Iterator[Key]:
        return iter(self.rows)

    def __len__(self) -> int:
        return len(self.rows)

    def to_frame(self) -> Foreign:
        """A pandas DataFrame with the same rows."""
        pandas = import_extra("pandas", None)
        return pandas.DataFrame.from_dict({key: _flat(row) for key, row in self.items()}, "index")


def _flat(row: Foreign) -> dict[str, float]:
    """A field that is a `Parameter` becomes a column for each of its own."""
    flat: dict[str, float] = {}
    for name, value in row._asdict().items():
        if isinstance(value, Parameter):
            flat |= {f"{name}_{part}": own for part, own in value._asdict().items()}
        else:
            flat[name] = value
    return flat


@dataclass(frozen=True, eq=False, repr=False)
class Effects(_Listing[str, Parameter]):
    """A `Parameter` for each treatment.

    Attributes
    ----------
    ratio
        What the exponential of these values is called, if they are logs.
    draws
        For absolute and marginal effects, each treatment's posterior draws, in one random order.
    """

    ratio: str | None = None
    draws: dict[str, Floats] | None = None

    def summary_parts(self) -> list[Part]:
        return [self.title, parameter_table(self.rows, self.ratio)]


@dataclass(frozen=True, eq=False, repr=False)
class League(_Listing[tuple[str, str], Parameter]):
    """`league[a, b]` is a `Parameter` for the effect of a minus that of b.

    Attributes
    ----------
    treatments
        In the order of the table.
    ratio
        As for `Effects`. The table prints ratios where there are any.
    """

    treatments: list[str]
    ratio: str | None = None

    def summary_parts(self) -> list[Part]:
        decimals = max(decimals_for(self.values()) - 1, 0)

        def cell(a: str, b: str) -> str:
            if a == b:
                return ""
            return as_ratio(self[a, b]) if self.ratio else as_interval(self[a, b], decimals)

        rows = [[a, *(cell(a, b) for b in self.treatments)] for a in self.treatments]
        return [self.title, Table(["", *self.treatments], rows)]


@dataclass(frozen=True, eq=False, repr=False)
class Ranks(_Listing[str, Rank]):
    """A `Rank` for each treatment, best first.

    Attributes
    ----------
    probabilities
        Treatments x ranks, in the same order.
    """

    probabilities: Floats

    def summary_parts(self) -> list[Part]:
        rows = [
            [
                name,
                number(own.mean),
                f"{own.median} ({own.lower}, {own.upper})",
                number(own.best),
                f"{own.sucra:.2f} ({own.sucra_lower:.2f}, {own.sucra_upper:.2f})",
            ]
            for name, own in self.items()
        ]
        header = ["", "mean rank", "median (95%)", "P(first)", "SUCRA (95%)"]
        return [self.title, Table(header, rows)]


@dataclass(frozen=True, eq=False, repr=False)
class Studies(_Listing[str, StudyCheck]):
    """A `StudyCheck` for each study. It prints the most surprising first."""

    @property
    def outlying(self) -> list[str]:
        """The studies whose p-value is 0.05 or less to two decimals, the smallest first."""
        return [name for name in self._by_surprise() if round(self[name].p_value, 2) <= SURPRISING]

    def _by_surprise(self) -> list[str]:
        return sorted(self, key=lambda name: (math.isnan(p := self[name].p_value), p))

    def summary_parts(self) -> list[Part]:
        rows = []
        for name in self._by_surprise():
            p_value, *values, n_data = self[name]
            rows.append([name, as_p_value(p_value), *map(number, values), str(n_data)])
        # A study with no events scores 0, and can never be surprising.
        n_checked = sum(not math.isnan(own.p_value) and own.elpd != 0 for own in self.values())
        verdict = (
            f"With p of {SURPRISING} or less, to two decimals: "
            f"{listing(self.outlying, 20) or 'none'}. Chance alone would "
            f"give about {SURPRISING * n_checked:.1f} of {n_checked}."
        )
        header = ["study", "p", "elpd", "influence", "deviance", "rows"]
        return [self.title, Table(header, rows), verdict]


@dataclass(frozen=True, eq=False, repr=False)
class NodeSplits(_Listing[tuple[str, str], NodeSplit]):
    """A `NodeSplit` for each pair of treatments that has both direct and indirect evidence.

    `splits[a, b]` is for the effect of a minus that of b, in either order.
    """

    def __getitem__(self, key: tuple[str, str]) -> NodeSplit:
        a, b = map(str, key)
        if (a, b) in self.rows or (b, a) not in self.rows:
            return self.rows[a, b]
        direct, indirect, difference, p_value = self.rows[b, a]
        return NodeSplit(negated(direct), negated(indirect), negated(difference), p_value)

    def summary_parts(self) -> list[Part]:
        if not self.rows:
            return ["No comparison has both direct and indirect evidence, so none can be split."]
        decimals = max(decimals_for(own.direct for own in self.values()) - 1, 0)
        rows = [
            [
                f"{a} vs {b}",
                *(
                    f"{number(part.mean, decimals)} ({number(part.sd, decimals)})"
                    for part in own[:3]
                ),
                as_p_value(own.p_value),
            ]
            for (a, b), own in sorted(self.items(), key=lambda item: item[1].p_value)
        ]
        return [self.title, Table(["", "direct", "indirect", "difference", "p"], rows)]


def negated(own: Parameter) -> Parameter:
    return Parameter(-own.mean, own.sd, -own.upper, -own.median, -own.lower, own.mcse)


@dataclass(frozen=True, eq=False, repr=False)
class Deviance(Versioned, Summarised):
    """How closely a model fits, as in the NICE technical support documents.

    Attributes
    ----------
    residual
        The posterior mean of the residual deviance. If the model fits, it is near `n_data`.
    p_d
        The effective number of parameters: `residual`, less the deviance of the mean fitted values.
    n_data
        The number of patients, arms and contrasts.
    """

    residual: float
    p_d: float
    n_data: int

    @property
    def dic(self) -> float:
        """The deviance information criterion, `residual + p_d`. Lower is better."""
        return self.residual + self.p_d

    def summary_parts(self) -> list[Part]:
        return [
            f"Residual deviance {self.residual:.1f} on {self.n_data:,} data points; pD "
            f"{self.p_d:.1f}; DIC {self.dic:.1f}."
        ]


for _kind in (Effects, League, Ranks, Studies, NodeSplits, Deviance):
    _kind.__module__ = __name__.rpartition(".")[0]
