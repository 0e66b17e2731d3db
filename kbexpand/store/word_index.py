"""The word index of one shard: the words in each row's evidence."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from kbexpand.records.core import Entity
from kbexpand.store.arrays import load_array
from kbexpand.text.words import WORD, neighbour_keys, word_key

_CHARACTERS = 600
_SENTENCES = 16
"""Read of a description or a sentence, and of an entity's sentences."""


class Bags(NamedTuple):
    """An entity's words, as their keys."""

    description: np.ndarray
    """Of its name, description and attributes."""
    sentences: np.ndarray
    neighbours: np.ndarray
    """Those that stand next to its mentions."""


def _keys(entity: Entity) -> list[set[int]]:
    about = WORD.findall(entity.description[:_CHARACTERS])
    values = chain.from_iterable(v if isinstance(v, list) else [v] for v in entity.attributes.values())
    about += WORD.findall(" ".join([entity.name, *(v for v in values if isinstance(v, str))])[:_CHARACTERS])
    around = []
    neighbours: set[int] = set()
    for sentence in entity.sentences[:_SENTENCES]:
        around += WORD.findall(sentence.text[max(0, sentence.start - _CHARACTERS // 2) : sentence.start])
        around += WORD.findall(sentence.text[sentence.end : sentence.end + _CHARACTERS // 2])
        neighbours.update(neighbour_keys(sentence.text, sentence.start, sentence.end))
    return [set(map(word_key, about)), set(map(word_key, around)), neighbours]


@dataclass(frozen=True, eq=False)
class WordIndex:
    """The `Bags` of each row."""

    keys: np.ndarray
    """Every row's three bags, end to end."""
    starts: np.ndarray

    @classmethod
    def build(cls, entities: Sequence[Entity | None]) -> "WordIndex":
        """Return the index of these rows' entities."""
        bags = [bag for entity in entities for bag in (_keys(entity) if entity else [set[int]()] * 3)]
        keys = np.fromiter(chain.from_iterable(map(sorted, bags)), np.uint32)
        return cls(keys, np.cumsum([0, *map(len, bags)]))

    @classmethod
    def join(cls, pieces: Sequence[tuple["WordIndex", slice]]) -> "WordIndex":
        """Return one index of some rows of each."""
        keys, starts = zip(*(index.of_rows(rows) for index, rows in pieces), strict=True)
        return cls(np.concatenate(keys), np.cumsum(np.concatenate([[0], *map(np.diff, starts)])))

    @classmethod
    def load(cls, folder: Path) -> "WordIndex":
        """Map a saved index."""
        return cls(load_array(folder / "words.npy"), load_array(folder / "bags.npy"))

    def save(self, folder: Path) -> None:
        """Write it into a shard's folder."""
        np.save(folder / "words.npy", self.keys)
        np.save(folder / "bags.npy", self.starts)

    def of_rows(self, rows: slice) -> tuple[np.ndarray, np.ndarray]:
        """Return the `keys` and `starts` of just these rows."""
        starts = self.starts[3 * rows.start : 3 * rows.stop + 1]
        return self.keys[starts[0] : starts[-1]], starts - starts[0]

    def bags(self, row: int) -> Bags:
        """Return the words of one row."""
        first, second, third, end = self.starts[3 * row : 3 * row + 4].tolist()
        return Bags(self.keys[first:second], self.keys[second:third], self.keys[third:end])
