"""A table under the names of its roles, with a row per arm even if it was typed a row per study."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from ... import _core
from ..._base.types import Flags, Floats, Indices
from ...sources.files.sheet import Sheet
from .names import Names, stem_and_arm


class TrialSheet(Sheet):
    """Each of its rows is one slot of a row of the source. Only a wide sheet has several slots."""

    def __init__(self, source: Sheet, names: Names) -> None:
        self.source, self.names = source, names
        numbered = _numbered_columns(source.columns, names)
        self.is_wide = bool(numbered)
        self._arm_numbers = sorted({arm for own in numbered.values() for arm in own}) or [0]
        in_slots = {column for own in numbered.values() for column in own.values()}
        by_name: dict[str, list[str | None]] = {
            name: [name] * len(self._arm_numbers) for name in source.columns if name not in in_slots
        }
        by_name |= {stem: list(map(own.get, self._arm_numbers)) for stem, own in numbered.items()}
        self.found = set(by_name) | in_slots
        """Every name that a mapping could give."""
        self.origins = names.resolve(by_name, source.name, is_wide=self.is_wide)
        self._columns = {role: by_name[name] for role, name in self.origins.items()}
        self.name, self.columns = source.name, list(self._columns)
        self._chosen: Indices | slice = slice(None)
        if self.is_wide:
            self._drop_empty_slots()

    def keep(self, is_kept: Flags) -> None:
        chosen = np.arange(len(is_kept)) if isinstance(self._chosen, slice) else self._chosen
        self._chosen = chosen[is_kept]

    def source_row(self, row: int) -> int:
        return self._row_and_slot(row)[0]

    def _row_and_slot(self, row: int) -> tuple[int, int]:
        position = row if isinstance(self._chosen, slice) else int(self._chosen[row])
        return divmod(position, len(self._arm_numbers))

    def place(self, row: int) -> str:
        source_row, slot = self._row_and_slot(row)
        arm = f", arm {self._arm_numbers[slot]}" if self.is_wide else ""
        return self.source.place(source_row) + arm

    def texts(self, column: str) -> tuple[list[str], Indices]:
        self.position(column)
        distinct, by_slot = [""], []
        for name in self._columns[column]:
            if name is not None:
                texts, codes = self.source.texts(name)
                by_slot.append(codes + len(distinct))
                distinct += texts
            else:
                by_slot.append(np.zeros(1, np.intp))
        codes = np.column_stack(np.broadcast_arrays(*by_slot)).ravel()[self._chosen]
        # One text may be in several slots, and another only in rows that were left out.
        used = np.flatnonzero(np.bincount(codes, minlength=len(distinct))).tolist()
        position = {text: at for at, text in enumerate(dict.fromkeys(distinct[at] for at in used))}
        return list(position), np.array([position.get(text, 0) for text in distinct])[codes]

    def numbers(self, columns: Sequence[str], counts: Sequence[str] = ()) -> dict[str, Floats]:
        def sources(roles: Sequence[str]) -> list[str]:
            names = (name for role in roles for name in self._columns.get(role, ()))
            return [name for name in dict.fromkeys(names) if name is not None]

        read = self.source.numbers(sources(columns), sources(counts))

        def by_arm(role: str) -> Floats:
            by_slot = [read[name] if name else np.full(1, np.nan) for name in self._columns[role]]
            return np.column_stack(np.broadcast_arrays(*by_slot)).ravel()[self._chosen]

        return {role: by_arm(role) for role in columns}

    def is_blank(self, column: str) -> Flags:
        texts, codes = self.texts(column)
        blank: Flags = np.array([_core.is_missing_name(text.strip()) for text in texts], bool)
        return blank[codes]

    def _drop_empty_slots(self) -> None:
        """A slot with an outcome and no treatment stays, and is refused later."""
        is_empty = self.is_blank("treatment")
        outcomes = [role for role in ("r", "y", "diff") if role in self.columns]
        for values in self.numbers(outcomes, ["r"]).values():
            is_empty &= np.isnan(values)
        self.keep(~is_empty)


def _numbered_columns(columns: Sequence[str], names: Names) -> dict[str, dict[int, str]]:
    """For each stem, its column for each arm. Empty unless each study is one row."""
    for_treatment = names.all_for("treatment")
    stems: dict[str, dict[int, str]] = defaultdict(dict)
    for column in columns:
        stem, arm = stem_and_arm(column)
        if arm is not None:
            stems[stem][arm] = column
    arms = next((stems[name].keys() for name in for_treatment if name in stems), None)
    # A contrast's treat1 and treat2 are not arms, unless its outcome is numbered too.
    has_numbered_outcome = names.kind == "arms" or stems.keys() & names.all_for("diff")
    is_long = any(name in columns and name not in stems for name in for_treatment)
    if arms is None or is_long or not has_numbered_outcome or names.kind == "ipd":
        return {}
    # A name such as pasi75 or hba1 ends in a number of its own.
    return {
        stem: own
        for stem, own in stems.items()
        if names.knows(stem) or (len(own) > 1 and own.keys() <= arms)
    }
