"""The weights of the draws that CmdStan's variational, Laplace and Pathfinder methods write."""

import re
from collections.abc import Callable

from ..._base.types import Floats
from ..weights import Weights, density_ratios, stated_weights, uncorrectable
from .stan_header import Header

_ONE_PATH = re.compile(r".*_path_\d+\..*")
"""The file of a single path has the comments of the whole run, and only its name tells."""


def approximation_weights(header: Header, column: Callable[[str], Floats]) -> Weights | None:
    """`column` gives the draws of one of the file's columns."""
    where = str(header.path)
    if header.method == "laplace" and not header.is_on("jacobian", default=True):
        return uncorrectable(f"{where} was made without the Jacobian")
    if header.method != "pathfinder":
        if {"log_g__", "log_q__"}.isdisjoint(header.columns):
            return uncorrectable(f"{where} comes from method={header.method}, with no log_p__")
        return stated_weights(header.columns, column, where)
    if _is_resampled(header):
        return Weights(
            doubt=f"{where} holds Pathfinder's resampled draws, which only approximate the "
            "posterior, and no longer show how well. Run it with psis_resample=false to have "
            "them weighted and checked."
        )
    if not {"lp__", "lp_approx__"} <= set(header.columns):
        return uncorrectable(f"{where} comes from method=pathfinder, with no lp_approx__")
    return density_ratios(column("lp__"), column("lp_approx__"), where)


def _is_resampled(header: Header) -> bool:
    is_one_path = header.settings.get("num_paths") == "1" or (
        header.is_on("save_single_paths") and _ONE_PATH.fullmatch(header.path.name)
    )
    is_asked = all(header.is_on(name, default=True) for name in ("psis_resample", "calculate_lp"))
    return is_asked and not is_one_path
