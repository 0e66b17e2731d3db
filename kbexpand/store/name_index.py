"""The name index of one shard: which rows bear a name, and how often it linked to each."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import marisa_trie

from kbexpand.names import normalise, unqualified
from kbexpand.records import Entity, surface_counts

_VALUE = "<IQ?"  # The row, its links under this key, and whether the key is its name or an alias.
_NORMALISED, _EXACT = "~", "="


def name_keys(entity: Entity) -> set[str]:
    """The normalised names that an entity goes by, whether or not anything linked to it."""
    return {normalise(name) for name in {entity.name, unqualified(entity.name), *entity.aliases}}


def _entries(entities: Sequence[Entity | None]) -> Iterator[tuple[str, tuple[int, int, bool]]]:
    for row, entity in enumerate(entities):
        if entity is None:
            continue
        links: Counter[str] = Counter()
        for surface, count in surface_counts(entity).items():
            links[normalise(surface)] += count
            yield _EXACT + surface, (row, count, False)
        names = name_keys(entity)
        for key in names | links.keys():
            yield _NORMALISED + key, (row, links[key], key in names)


class NameIndex:
    def __init__(self, trie: marisa_trie.RecordTrie) -> None:
        self._trie = trie

    @classmethod
    def build(cls, entities: Sequence[Entity | None]) -> "NameIndex":
        return cls(marisa_trie.RecordTrie(_VALUE, _entries(entities)))

    @classmethod
    def load(cls, path: Path) -> "NameIndex":
        return cls(marisa_trie.RecordTrie(_VALUE).mmap(str(path)))

    def save(self, path: Path) -> None:
        self._trie.save(str(path))

    def entries(self) -> list[tuple[str, tuple[int, int, bool]]]:
        return sorted(self._trie.items())

    def bearers(self, key: str) -> list[tuple[int, int, bool]]:
        """For a normalised name: each row, its links, and whether this is its name or an alias."""
        return self._trie.get(_NORMALISED + key) or []

    def exact_links(self, surface: str) -> dict[int, int]:
        """Links by row from exactly this spelling."""
        return {row: count for row, count, _ in self._trie.get(_EXACT + surface) or ()}

    def has_prefix(self, key: str) -> bool:
        return next(self._trie.iterkeys(_NORMALISED + key), None) is not None
