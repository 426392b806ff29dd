"""The families that the core has, and the argument that each one needs."""

from collections.abc import Mapping
from typing import NamedTuple

from ... import _core
from ..._base.arguments import one_of


class Family(NamedTuple):
    """A row of the core's table. At most one of the two arguments is named."""

    name: str
    per_observation: str | None
    """The keyword of its known data, such as "trials"."""
    per_draw: str | None
    """The keyword of its positive parameter, such as "sigma"."""

    @property
    def argument(self) -> str | None:
        return self.per_observation or self.per_draw


FAMILIES = {row["name"]: Family(**row) for row in _core.families()}


def family_taking(name: object, arguments: Mapping[str, object]) -> Family:
    """The family called `name`, if its own argument is the only one that is not None."""
    family = FAMILIES[one_of("family", name, list(FAMILIES))]
    for keyword, value in arguments.items():
        if all(keyword != other.argument for other in FAMILIES.values()):
            raise TypeError(f"integrated_log_lik() got an unexpected keyword argument {keyword!r}")
        if value is not None and keyword != family.argument:
            raise ValueError(f"the {family.name} family takes no {keyword}")
    if family.argument is not None and arguments.get(family.argument) is None:
        raise ValueError(f"the {family.name} family needs {family.argument}")
    return family
