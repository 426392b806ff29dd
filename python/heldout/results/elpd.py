"""`Elpd`: the result of every estimator, which knows its held-out unit and its method."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from .._base.arguments import floats, require_all
from .._base.extras import import_extra
from .._base.formats import public
from .._base.text import Part, Summarised
from .._base.types import Floats, Foreign, Json, Labels, Numbers
from . import records, summary
from .estimates import NOT_ESTIMABLE, Estimates
from .labelled import values_and_layout
from .labels import label_array
from .layout import Layout
from .refit import refit
from .reliability import warn_unreliable
from .to_arviz import to_arviz
from .units import ALL_OTHERS, Units


@public
class Elpd(Estimates, Summarised):
    """The expected log predictive density (elpd) of held-out units. Higher is better.

    Per-unit arrays have one entry for each of `labels`, and are None where the method has no such
    quantity.
    """

    def summary_parts(self) -> list[Part]:
        return summary.of_estimates(self)

    def to_frame(self) -> Foreign:
        """A pandas DataFrame with one row per unit."""
        columns = {name: getattr(self, name) for name in (*records.PER_UNIT, "fold_i")}
        present = {name: values for name, values in columns.items() if values is not None}
        return import_extra("pandas", None).DataFrame({"label": self.labels, **present})

    def to_dict(self) -> Json:
        """Everything, as values that strict JSON can hold. `from_dict` reads it back."""
        return records.to_json(self)

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Elpd:
        """The result that `to_dict` gave, in this or any earlier version.

        Labels that JSON has no type for, such as dates, come back as text and still pair by value.
        """
        return records.from_json(cls, stored)

    @classmethod
    def from_pointwise(
        cls,
        elpd_i: Numbers,
        *,
        labels: Labels | None = None,
        unit: str = "observation",
        method: str = "external",
        given: str = ALL_OTHERS,
    ) -> Elpd:
        """Wrap per-unit values from another tool, such as K-fold results, for `compare`.

        Parameters
        ----------
        elpd_i
            One log density per unit. A Series or DataArray brings its own labels.
        labels
            One per unit, by which `compare` pairs them.
        unit
            The kind of unit, such as "observation", "group" or "study".
        method
            What summaries call the method.
        given
            What each unit was predicted from, such as "the past". Results compare only if this is
            the same.
        """
        values = floats("elpd_i", elpd_i).copy()
        _, layout = values_and_layout(elpd_i if hasattr(elpd_i, "__array__") else values)
        has_named_axes = bool(layout.axes) and all(axis.name for axis in layout.axes)
        if not values.size or not (values.ndim == 1 or has_named_axes):
            raise ValueError(
                f"elpd_i must be a vector with one value per unit, got shape {values.shape}"
            )
        require_all("elpd_i", values, values < np.inf, "finite or -inf", "observation")
        if labels is not None:
            layout = Layout.of_labels(label_array(labels))
        if layout.size != values.size:
            raise ValueError(f"labels has {layout.size} entries for {values.size} values")
        return cls(Units(unit, layout, given=given), method, values.ravel())

    def to_arviz(self) -> Foreign:
        """The `ELPDData` of the installed ArviZ, for its `compare` and `plot_khat`.

        A WAIC result has the kind "waic", which ArviZ will not compare with LOO.
        """
        return to_arviz(self)

    def refit(self, fn: Callable[[Any], Numbers], units: Labels | None = None) -> Elpd:
        """A new result in which some units are scored from fits without them.

        Each refit gets a Pareto k of its own, for the tail of the likelihoods that it averages, and
        is flagged if that is high.

        Parameters
        ----------
        fn
            `fn(label)` fits the model without that unit, and returns the unit's log-likelihood
            under the new draws: draws, or chains x draws, with or without a last axis over the
            unit's observations. If it fails, finished refits are kept: calling `refit` again with
            the same `fn` resumes, and the exception's `partial` is an `Elpd` that holds them.
        units
            The labels of the units to refit, or a flag per unit. By default, the flagged ones.

        Returns
        -------
        Elpd
            Its `method_i` is "refit" for those units.
        """
        return warned(refit(self, fn, units))


def warned(result: Elpd) -> Elpd:
    """The result, after one warning if it has any concerns."""
    warn_unreliable(*summary.concerns(result))
    return result


def exact_result(units: Units, densities: Floats) -> Elpd:
    """NaN marks a unit that the other data cannot predict."""
    missing = np.isnan(densities)
    status_codes = missing * np.uint8(NOT_ESTIMABLE) if missing.any() else None
    return Elpd(units, "exact", densities, status_codes=status_codes)
