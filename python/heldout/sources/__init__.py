"""Whatever holds a log-likelihood, turned into blocks of observations."""

from collections.abc import Sequence
from typing import Any, TypeAlias

from .array import ArraySource
from .base import Source
from .function import LogLik

__all__ = ["LogLik", "Source", "VarName", "as_source"]

VarName: TypeAlias = str | Sequence[str] | None


def as_source(
    value: Any, var_name: VarName = None, name: str = "log_lik", allow_vector: bool = False
) -> Source:
    return value if isinstance(value, Source) else ArraySource.of(value, name, allow_vector)
