"""Which column plays each role: the one that the user names, or one that other packages use."""

import re
from collections.abc import Collection, Mapping, Sequence

from ...sources.files.heading import Expected
from ...sources.files.names import exact_key, key

type ColumnNames = Mapping[str, str | Sequence[str]]
"""For each role, the name of its column, or one name for each table."""
type _Usual = dict[str, list[str]]
"""For each role, groups of names in order of preference. Two of one group are ambiguous."""

_LABELS: _Usual = {
    "study": ["studyc studlab study_name trial", "studyn studyid study_id"],
    "treatment": ["trtc", "trt treat", "trtn", "t"],
}
_TIME: _Usual = {"time": ["followup follow_up"]}
RATIOS = ("hr", "or", "rr")
_SE = ["std.err sete"]
_USUAL: dict[str, _Usual] = {
    "ipd": _LABELS | _TIME | {"y": ["r outcome response event"]},
    "arms": _LABELS
    | {
        "r": ["responders event events"],
        "y": ["mean"],
        "n": ["samplesize sample_size"],
        "se": _SE,
        "sd": ["std.dev"],
        "exposure": ["e", "time"],
    }
    | _TIME,
    "contrasts": _LABELS
    | {
        "treatment": ["treat1", *_LABELS["treatment"]],
        "baseline": ["treat2"],
        "diff": ["te", "y"],
        "ratio": [" ".join(RATIOS)],
        "lower": ["lci lcl ci_lower"],
        "upper": ["uci ucl ci_upper"],
        "se": _SE,
    },
}
"""As multinma, netmeta, gemtc and MetaInsight have them."""
ROLES = {role for usual in _USUAL.values() for role in usual} | {"arm", "baseline_se"}
_ROW_NUMBER = "id"
"""This is the study only where each study is one row."""
_NUMBERED = re.compile(r"(.*?[^\d._])(?:[._]?(\d\d?)|\[,_?(\d\d?)\])")
"""Such as t1, t.1, t_1 and t[,1]."""


def stem_and_arm(column: str) -> tuple[str, int | None]:
    match = _NUMBERED.fullmatch(column)
    return (match[1], int(match[2] or match[3])) if match else (column, None)


class Names:
    """The roles of one kind of table."""

    def __init__(self, kind: str, given: ColumnNames) -> None:
        self.kind, self._usual = kind, _USUAL[kind]
        self._given = {
            key(role): [
                spelling
                for name in ([names] if isinstance(names, str) else names)
                for spelling in (key(name), exact_key(name))
            ]
            for role, names in given.items()
        }
        if kind == "ipd":
            self._given["y"] = [*self._given.get("y", ()), *self._given.pop("r", ())]
        self._labels = {name: role for role in _LABELS for name in self.all_for(role)}
        self._labels.setdefault(_ROW_NUMBER, "study")

    @property
    def expected(self) -> Expected:
        return Expected(required=tuple(_LABELS), meaning=self._meaning)

    def _meaning(self, cell: str) -> str:
        name = key(cell)
        is_numbered_treatment = self._labels.get(stem_and_arm(name)[0]) == "treatment"
        return self._labels.get(name, "treatment" if is_numbered_treatment else name)

    def all_for(self, role: str) -> list[str]:
        usual = " ".join(self._usual.get(role, ())).split()
        return [*self._given.get(role, ()), role, *usual]

    def knows(self, name: str) -> bool:
        return any(name in self.all_for(role) for role in [*self._usual, *self._given])

    def resolve(self, columns: Collection[str], table: str, *, is_wide: bool) -> dict[str, str]:
        """For each name that can be asked for, the table's column."""
        chosen: dict[str, str] = {}
        for role, names in self._given.items():
            if (name := _only_one(role, names, columns, table)) is not None:
                chosen[role] = name
        # A column that was given another role does not also keep its own.
        free = [name for name in columns if name not in self._usual or name not in chosen.values()]
        if self.kind == "arms" and chosen.keys() & {"r", "y"}:
            free = [name for name in free if name not in ("r", "y")]
        resolved = {name: name for name in free} | chosen
        unused = [name for name in free if name not in chosen.values()]
        for role, groups in self._usual.items():
            for group in () if self._is_settled(role, resolved) else groups:
                if (name := _only_one(role, group.split(), unused, table)) is not None:
                    resolved[role] = name
                    break
        if is_wide and _ROW_NUMBER in columns:
            resolved.setdefault("study", _ROW_NUMBER)
        return resolved

    def _is_settled(self, role: str, resolved: Mapping[str, str]) -> bool:
        """Whether another package's name for this role would be beside the point."""
        if self.kind == "arms" and role in ("r", "y"):
            return "r" in resolved or "y" in resolved
        # Beside n, person-years describe a binomial outcome and do not make it a rate.
        return role in resolved or (role == "exposure" and "n" in resolved)


def _only_one(role: str, names: Sequence[str], columns: Collection[str], table: str) -> str | None:
    present = [name for name in dict.fromkeys(names) if name in columns]
    if len(present) > 1:
        raise ValueError(
            f"{table} has both {present[0]} and {present[1]}, and either may be the {role}; choose "
            f'with columns={{"{role}": "{present[0]}"}}'
        )
    return present[0] if present else None
