"""`pit_uniformity`: whether LOO-PIT values are as a calibrated model's would be."""

from dataclasses import dataclass

import numpy as np

from .. import _core
from .._base.arguments import floats, require_all, whole_number
from .._base.formats import Versioned, fields_as_json, public
from .._base.text import Part, Summarised, count
from .._base.types import Flags, Floats, Indices, Json, Numbers
from .weighted import Weighted

USUAL_DRAWS = 4000
"""What Stan and PyMC give by default. It is assumed of values that do not say."""


@public
@dataclass(frozen=True, eq=False, repr=False)
class Uniformity(Versioned, Summarised):
    """A test of PIT values, and its band. Each array has an entry for each point of `grid`."""

    p_value: float
    """The chance of so large a departure for a calibrated model. It is never under 0.00025."""
    grid: Floats
    """From 0 to 1, and closer together near both."""
    below: Floats
    """The share of the values at or below each point."""
    lower: Floats
    upper: Floats
    """For 95% of calibrated models, `below` stays between these at every point."""
    n_values: int

    @property
    def outside(self) -> Flags:
        """The points at which `below` leaves the band."""
        return (self.below < self.lower) | (self.below > self.upper)

    @property
    def verdict(self) -> str:
        """The p-value as text, which says if it is only a bound."""
        return "p < 0.001" if self.p_value < 0.001 else f"p = {self.p_value:.2g}"

    def to_dict(self) -> Json:
        """Every field, as values that strict JSON can hold."""
        return fields_as_json(self)

    def summary_parts(self) -> list[Part]:
        heading = f"Uniformity of {count(self.n_values, 'PIT value')}: {self.verdict}."
        if not self.outside.any():
            return [heading, "Their distribution stays inside its 95% band."]
        # In standard deviations, so that the tails count as much as the middle.
        inner = slice(1, -1)
        departures = np.abs(self.below - self.grid)[inner] / np.sqrt(
            (self.grid * (1 - self.grid))[inner]
        )
        worst = 1 + int(np.argmax(np.where(self.outside[inner], departures, 0)))
        point, share = self.grid[worst], self.below[worst]
        side, found, expected = (
            ("at or below", share, point) if point <= 0.5 else ("above", 1 - share, 1 - point)
        )
        return [
            heading,
            f"Their distribution leaves its 95% band: {found * self.n_values:,.0f} are {side} "
            f"{point:.6g}, where {expected * self.n_values:,.2f} are expected.",
        ]


def pit_uniformity(
    pit: Numbers, *, n_draws: int | None = None, threads: int | None = None
) -> Uniformity:
    """Test whether PIT values are uniform, in the far tails as sharply as in the middle.

    Parameters
    ----------
    pit
        A result of `loo_pit`, or the values. If groups were held out, the test allows for how alike
        each group's values are.
    n_draws
        The number of draws behind each value, which is known no better than to one part in that.
        By default the result's own, or 4000.

    Returns
    -------
    Uniformity

    References
    ----------
    Säilynoja, Bürkner and Vehtari (2022). Graphical test for discrete uniformity and its
    applications in goodness-of-fit evaluation and multiple sample comparison. Statistics and
    Computing 32.

    Examples
    --------
    >>> import numpy as np, heldout
    >>> values = np.random.default_rng(0).uniform(size=250)
    >>> values[:10] = 0.999999
    >>> heldout.pit_uniformity(values).p_value
    0.00025
    """
    values = floats("pit", pit).ravel()
    require_all("pit", values, (values >= 0) & (values <= 1), "between 0 and 1")
    if not values.size:
        raise ValueError("pit is empty")
    group_of, own_draws = (pit.unit_of, pit.n_draws) if isinstance(pit, Weighted) else (None, None)
    n_draws = whole_number("n_draws", own_draws or USUAL_DRAWS if n_draws is None else n_draws, 2)
    found = _core.pit_uniformity(
        values, round(_n_independent(values, group_of)), 1 / n_draws, threads
    )
    return Uniformity(**found, n_values=len(values))


def _n_independent(values: Floats, group_of: Indices | None) -> float:
    """How many independent values would give their mean the same variance, and at most all."""
    if group_of is None:
        return len(values)
    deviations = values - values.mean()
    by_group = np.bincount(group_of, deviations)
    if len(by_group) == 1 or not deviations.any():
        return len(by_group)
    if_grouped = (by_group**2).sum() * len(by_group) / (len(by_group) - 1)
    design_effect = float(if_grouped / (deviations**2).sum())
    return len(values) / max(design_effect, 1)
