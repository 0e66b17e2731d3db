"""The word index of one shard: the words in each row's evidence, and how each word is usually cased."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import marisa_trie
import numpy as np

from kbexpand.records import Entity
from kbexpand.words import WORD, neighbour_keys, word_key

_CASES = "<II"
_CHARACTERS, _SENTENCES = 600, 16
"""Read of a description or a sentence, and of an entity's sentences."""


class Bags(NamedTuple):
    """An entity's words, as their keys."""

    description: np.ndarray
    """Of its name, description and attributes."""
    sentences: np.ndarray
    neighbours: np.ndarray
    """Those that stand next to its mentions."""


def _keys(entity: Entity, spellings: Counter[str]) -> list[set[int]]:
    about = WORD.findall(entity.description[:_CHARACTERS])
    spellings.update(about[1:])  # The first word's capital says nothing.
    values = chain.from_iterable(v if isinstance(v, list) else [v] for v in entity.attributes.values())
    about += WORD.findall(" ".join([entity.name, *(v for v in values if isinstance(v, str))])[:_CHARACTERS])
    around, neighbours = [], set[int]()
    for sentence in entity.sentences[:_SENTENCES]:
        text, start, end = sentence.text, sentence.start, sentence.end
        before = WORD.findall(text[max(0, start - _CHARACTERS // 2) : start])
        after = WORD.findall(text[end : end + _CHARACTERS // 2])
        spellings.update(before[1:] + after)
        around += before + after
        neighbours.update(neighbour_keys(text, start, end))
    return [set(map(word_key, about)), set(map(word_key, around)), neighbours]


@dataclass(frozen=True, eq=False)
class WordIndex:
    keys: np.ndarray
    """Every row's three bags, end to end."""
    starts: np.ndarray
    cases: marisa_trie.RecordTrie
    """For each word, how often it is written in lower case, and how often otherwise."""

    @classmethod
    def build(cls, entities: Sequence[Entity | None]) -> "WordIndex":
        spellings, lower, other = Counter[str](), Counter[str](), Counter[str]()
        bags = [bag for e in entities for bag in (_keys(e, spellings) if e else [set[int]()] * 3)]
        for word, count in spellings.items():
            (lower if word.islower() else other)[word.lower()] += count
        return cls(
            np.fromiter(chain.from_iterable(map(sorted, bags)), np.uint32),
            np.cumsum([0, *map(len, bags)]),
            marisa_trie.RecordTrie(_CASES, ((word, (lower[word], other[word])) for word in {*lower, *other})),
        )

    @classmethod
    def load(cls, folder: Path) -> "WordIndex":
        keys, starts = (np.asarray(np.load(folder / f"{n}.npy", mmap_mode="r")) for n in ("words", "bags"))
        return cls(keys, starts, marisa_trie.RecordTrie(_CASES).mmap(str(folder / "cases.marisa")))

    def save(self, folder: Path) -> None:
        np.save(folder / "words.npy", self.keys)
        np.save(folder / "bags.npy", self.starts)
        self.cases.save(str(folder / "cases.marisa"))

    def bags(self, row: int) -> Bags:
        first, second, third, end = self.starts[3 * row : 3 * row + 4].tolist()
        return Bags(self.keys[first:second], self.keys[second:third], self.keys[third:end])
