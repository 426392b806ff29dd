"""A contrast as papers give it: a difference or a ratio, with an SE or a 95% interval."""

import numpy as np

from .names import RATIOS
from .rows import Rows

_INTERVAL_WIDTH = 2 * 1.959964
"""In SEs."""
_MAX_OFF_CENTRE = 0.15
"""Of an estimate, as a share of its interval. Rounding and exact intervals give less."""


def load_differences(table: Rows) -> None:
    """Leaves `diff` and `se` among the table's loaded columns."""
    if table.has("diff") and (origin := table.sheet.origins["diff"]) in RATIOS:
        raise ValueError(
            f"the column {origin} of {table.sheet.name} holds ratios, and diff must be their logs; "
            "give it as ratio, with its 95% interval in lower and upper"
        )
    if table.has("diff", "se"):
        table.load(["diff", "se", "baseline_se"])
        return
    estimate = "diff" if table.has("diff") else "ratio"
    if not table.has(estimate, "lower", "upper", "baseline"):
        raise table.needs("baseline, diff and se; or baseline, diff or ratio, lower and upper")
    columns = [estimate, "lower", "upper"]
    table.load([*columns, "baseline_se"])
    middle, lower, upper = (
        np.log(table.positive(name)) if estimate == "ratio" else table.checked(name)
        for name in columns
    )
    scale = " on the log scale" if estimate == "ratio" else ", as a ratio would be"
    table.refuse(upper <= lower, "upper must be greater than lower")
    table.refuse(
        np.abs(middle - (lower + upper) / 2) > _MAX_OFF_CENTRE * (upper - lower),
        f"{estimate} is far from the middle of its interval{scale}",
    )
    table.derive(diff=middle, se=(upper - lower) / _INTERVAL_WIDTH)
