"""A catalogue's attributes as columns: the kind of each, and how often its values agree by chance."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kbexpand.linking.columns.kinds import Code, Kind, Text, kind_of_column
from kbexpand.linking.columns.records import ID, NAME, SAME_AS, WHOLE, entity_values
from kbexpand.store.view import View

_SAMPLE = 2000
"""The entities from which the frequencies of values are taken."""
_COPIED = 0.9
"""The chance that a matching row has the entity's value or one near it, before the table has told more."""
_SHARPNESS = 4
"""The chance of a near value falls with this power of its similarity."""
_KNOWN_KINDS: dict[str, type[Kind]] = {ID: Code, SAME_AS: Code, NAME: Text, WHOLE: Text}


@dataclass(frozen=True)
class _Cells:
    """Some cells of one column, ready to be compared. Each has any number of values."""

    count: int
    filled: np.ndarray
    """The numbers of those that have a value."""
    starts: np.ndarray
    """Where the values of each of those begin."""
    values: Any


class Column:
    """One attribute of the catalogue."""

    def __init__(self, attribute: str, sample: Sequence[Any]) -> None:
        kind = _KNOWN_KINDS.get(attribute) or kind_of_column(attribute, sample)
        self.kind = kind([value for cell in sample for value in kind.read_cell(cell)])
        self._sample = self._read(sample)

    def compare(self, cells: Sequence[Any], held: Sequence[Any]) -> tuple[np.ndarray, np.ndarray]:
        """Return two arrays [cells, held]: how alike each two are, and the ratio that this is evidence of.

        The ratio is the chance of the cell if its row is of that entity, over its chance if it is not. So
        it is high where few entities have such a value. Where either has no value, they are NaN and 1.
        """
        read = self._read(cells)
        similarities = self._similarities(read, self._read(held))
        in_sample = self._similarities(read, self._sample)
        # The one entity added to the sample has the cell's value.
        chance = (np.nansum(in_sample**_SHARPNESS, axis=1) + 1) / (len(self._sample.filled) + 1)
        ratios = 1 - _COPIED + _COPIED * similarities**_SHARPNESS / chance[:, None]
        return similarities, np.nan_to_num(ratios, nan=1)

    def _read(self, cells: Sequence[Any]) -> _Cells:
        read = [self.kind.read_cell(cell) for cell in cells]
        sizes = np.array([len(values) for values in read], int)
        filled = np.flatnonzero(sizes)
        values = self.kind.encode([value for values in read for value in values]) if len(filled) else None
        return _Cells(len(cells), filled, (np.cumsum(sizes) - sizes)[filled], values)

    def _similarities(self, left: _Cells, right: _Cells) -> np.ndarray:
        """Two cells are as alike as their most alike values."""
        result = np.full((left.count, right.count), np.nan)
        if len(left.filled) and len(right.filled):
            of_values = self.kind.similarities(left.values, right.values)
            of_left = np.maximum.reduceat(of_values, left.starts, axis=0)
            result[np.ix_(left.filled, right.filled)] = np.maximum.reduceat(of_left, right.starts, axis=1)
        return result


class Catalogue:
    """A sample of one version's entities, and the columns that have been asked for."""

    def __init__(self, view: View) -> None:
        self.size = len(view)
        self._sample = entity_values(view, view.sample(_SAMPLE))
        self.attributes = sorted({name for values in self._sample for name in values} - {WHOLE})
        self._columns: dict[str, Column] = {}

    @staticmethod
    def of(view: View) -> "Catalogue":
        """Return that of this view, which is made once."""
        key = "columns", ""
        catalogue = view.remembered.get(key) or Catalogue(view)
        view.remembered[key] = catalogue
        return catalogue

    def column(self, attribute: str) -> Column:
        """Return the column of this attribute."""
        if attribute not in self._columns:
            self._columns[attribute] = Column(attribute, [values.get(attribute) for values in self._sample])
        return self._columns[attribute]
