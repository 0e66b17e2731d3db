"""The name index of one shard: which rows have a name, and how often it linked to each."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import marisa_trie
import numpy as np

from kbexpand.records.core import Entity, popularity_of, surface_counts
from kbexpand.text.folding import folded_key, stem_key
from kbexpand.text.names import unqualified

_VALUE = "<IQ?d"  # The row, and the fields of `NameMatch` that a key of any kind has.
_FOLDED = "~"
_EXACT = "="
_STEMMED = "*"
_LAST_WORD = "$"
"""The first character of a key tells its kind."""
_LONGEST = 200
_COMPLETIONS = 2000
_Entry = tuple[str, tuple[int, int, bool, float]]


class NameMatch(NamedTuple):
    """What the knowledge base knows of one surface as a name of one entity."""

    links: int = 0
    named: bool = False
    """Whether the surface matches its name or an alias, and not only a link to it."""
    weight: float = 0.0
    """Its popularity or else all its links, or -1 if neither is known."""
    exact_links: int = 0
    exact_alias: bool = False
    """These two count only what is spelt exactly as the surface is."""


def name_keys(entity: Entity) -> set[str]:
    """Return the folded names that an entity goes by, whether or not anything linked to it."""
    return set(map(folded_key, _names(entity)))


def _names(entity: Entity) -> set[str]:
    return {entity.name, unqualified(entity.name), *entity.aliases}


def _surname_key(entity: Entity) -> str | None:
    """The last word of a name of two or three capitalised words, which text often uses alone."""
    words = unqualified(entity.name).split()
    return folded_key(words[-1]) if 1 < len(words) <= 3 and all(w[0].isupper() for w in words) else None


def _entries(entities: Sequence[Entity | None]) -> Iterator[_Entry]:
    for row, entity in enumerate(entities):
        if entity is None:
            continue
        counts = surface_counts(entity)
        aliases = set(entity.aliases)
        weight = popularity_of(entity)
        if weight is None:
            weight = counts.total() if entity.counts else -1
        if not entity.counts:  # Its sentences are the few links that are known.
            counts = Counter(s.text[s.start : s.end].strip()[:_LONGEST] for s in entity.sentences)
        for surface in counts.keys() | aliases:
            yield _EXACT + surface, (row, counts[surface], surface in aliases, weight)
        for kind, key_of in ((_FOLDED, folded_key), (_STEMMED, stem_key)):
            names = set(map(key_of, _names(entity)))
            links: Counter[str] = Counter()
            for surface, count in counts.items():
                links[key_of(surface)] += count
            for key in names | links.keys():
                yield kind + key, (row, links[key], key in names, weight)
        surname = _surname_key(entity)
        if surname:
            yield _LAST_WORD + surname, (row, 0, False, weight)


class NameIndex:
    """A trie from the keys of names to their rows."""

    def __init__(self, trie: marisa_trie.RecordTrie) -> None:
        self._trie = trie

    @classmethod
    def build(cls, entities: Sequence[Entity | None]) -> "NameIndex":
        """Return the index of these rows' entities."""
        return cls(marisa_trie.RecordTrie(_VALUE, _entries(entities)))

    @classmethod
    def join(cls, indexes: Iterable[tuple["NameIndex", np.ndarray]]) -> "NameIndex":
        """Return one index for many. Each comes with the new number of each row, or -1 to leave it out."""

        def entries() -> Iterator[tuple[str, tuple]]:
            for index, moves in indexes:
                for key, (row, *match) in index.entries():
                    moved = moves.item(row)
                    if moved >= 0:
                        yield key, (moved, *match)

        return cls(marisa_trie.RecordTrie(_VALUE, entries()))

    @classmethod
    def load(cls, path: Path) -> "NameIndex":
        """Map a saved index."""
        return cls(marisa_trie.RecordTrie(_VALUE).mmap(str(path)))

    def save(self, path: Path) -> None:
        """Write it to a file."""
        self._trie.save(str(path))

    def entries(self) -> Iterator[_Entry]:
        """Yield every key with its value."""
        return self._trie.iteritems()

    def matches(self, key: str, surface: str) -> list[tuple[int, NameMatch]]:
        """Return the rows that match a surface whose `folded_key` is `key`."""
        entries = self._trie.get(_FOLDED + key)
        if not entries:
            return []
        exact = {row: (links, alias) for row, links, alias, _ in self._trie.get(_EXACT + surface) or ()}
        return [(row, NameMatch(n, named, weight, *exact.get(row, ()))) for row, n, named, weight in entries]

    def stem_matches(self, key: str) -> list[tuple[int, NameMatch]]:
        """Return the rows that match a surface whose `stem_key` is `key`."""
        return [(row, NameMatch(*match)) for row, *match in self._trie.get(_STEMMED + key) or ()]

    def ending_with(self, key: str) -> list[tuple[int, NameMatch]]:
        """Return the rows with this surname."""
        return [(row, NameMatch(*match)) for row, *match in self._trie.get(_LAST_WORD + key) or ()]

    def beginning_with(self, key: str) -> list[tuple[int, NameMatch]]:
        """Return some of the rows with a name that begins so."""
        entries = islice(self._trie.iteritems(_FOLDED + key), _COMPLETIONS)
        return [(row, NameMatch(weight=weight)) for _, (row, _, named, weight) in entries if named]

    def has_prefix(self, key: str) -> bool:
        """Return whether a folded name begins so."""
        return next(self._trie.iterkeys(_FOLDED + key), None) is not None
