"""One trial, whichever kind of table it came from."""

from dataclasses import dataclass

import numpy as np

from ..._base.types import Floats, Indices
from .rows import Rows

MAX_ARMS = 50
"""More than any trial has. Such a study is nearly always patient rows in the wrong table."""


@dataclass(frozen=True)
class Study:
    """One trial. Its baseline arm comes first."""

    name: str
    table: Rows
    treatments: list[str]
    rows: list[Indices]
    """Each arm's rows of the table."""
    y: Floats
    """Each arm's mean, its difference from the baseline, or its events."""
    covariance: Floats
    """The known sampling covariance of `y`."""
    sizes: Floats | None = None
    """Trials or exposures for counts, and the numbers of patients in `ipd`."""

    def __post_init__(self) -> None:
        if self.n_arms < 2:
            raise self.error("it has only one arm, and so compares nothing")
        if self.n_arms > MAX_ARMS:
            raise self.error(
                f"it has {self.n_arms} arms, over the limit of {MAX_ARMS}; patient rows belong "
                "in ipd"
            )

    @property
    def n_arms(self) -> int:
        return len(self.treatments)

    @property
    def has_patients(self) -> bool:
        return self.table.kind == "ipd"

    @property
    def has_arms(self) -> bool:
        """Whether it reports each arm's own outcome, and not only differences."""
        return self.table.kind != "contrasts"

    def error(self, problem: str) -> ValueError:
        """An error that names this study and its first row."""
        return self.table.error(int(self.rows[0][0]), problem)


def independent(variances: Floats) -> Floats:
    """The covariance of independent arms."""
    # A study with too many arms is refused, and its matrix could fill the memory before then.
    return np.diag(variances[: MAX_ARMS + 1])


def mean(values: Floats) -> float:
    """Exact if the values are all equal."""
    return float(values[0] + (values - values[0]).mean())
