"""A table with a row per observation, whose other columns say which observation each row is."""

from collections.abc import Mapping, Sequence

from ...results.labelled import Labelled, are_positions
from ...results.layout import Axis, Layout
from ..roles import FLAT
from .bookkeeping import has_fractions, is_nameless
from .container import Container
from .frames import Frame


class DataTable(Container):
    def __init__(self, frame: Frame, where: str) -> None:
        super().__init__(where)
        self._frame = frame
        self._positions = {
            str(name): at
            for at, name in enumerate(frame.names)
            if at not in frame.index and not is_nameless(name)
        }

    def sections(self) -> Mapping[str, Sequence[str]]:
        return {FLAT: list(self._positions)}

    def data(self, section: str, name: str) -> object:
        return labelled_column(self._frame, self._positions[name])


def labelled_column(frame: Frame, position: int) -> Labelled:
    """With the table's index as its labels, and each other column of labels as a coordinate."""
    labels, coordinates = None, {}
    for at, name in enumerate(frame.names):
        values = frame.column(at)
        if at == position or has_fractions(values):
            continue
        if not is_nameless(name):
            coordinates[str(name)] = values
        elif labels is None:
            labels = values
    are_row_numbers = labels is not None and labels.dtype.kind in "iu"
    # pandas numbers rows from 0, and R from 1.
    counts = labels is not None and are_positions(labels, 0, 1)
    axis = Axis(frame.n_rows, None, labels, counts, are_row_numbers, coordinates)
    return Labelled(frame.column(position), Layout((axis,)))
