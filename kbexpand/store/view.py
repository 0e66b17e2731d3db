"""Looking entities up across shards, by id, by name and by vector."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import faiss
import numpy as np

from kbexpand.names import normalise
from kbexpand.store.rows import combine, hash64
from kbexpand.store.shard import Shard


@dataclass(frozen=True, eq=False)
class Part:
    """A shard, and which of its rows no later write has replaced or removed."""

    shard: Shard
    current: np.ndarray

    @cached_property
    def live(self) -> np.ndarray:
        """The current rows that are entities, not marks of deletion."""
        return self.current & ~self.shard.facts["deleted"].to_numpy(zero_copy_only=False)


class Address(NamedTuple):
    part: int
    row: int


class Bearer(NamedTuple):
    """An entity's tie to a surface."""

    links: int = 0
    exact_links: int = 0
    named: bool = False


@dataclass(frozen=True, eq=False)
class Card:
    """What linking knows about an entity."""

    id: str
    source: str
    deleted: bool
    name: str
    place: str | None
    links: int | None
    popularity: float | None
    static: bool
    described: bool
    sentences: int
    vectors: np.ndarray
    """[3, width]: its row of B‴, its static or description vector, and its hyperlink vector or zeros."""


class View:
    def __init__(self, parts: dict[int, Part]) -> None:
        self.parts = parts

    def __len__(self) -> int:
        return sum(int(part.live.sum()) for part in self.parts.values())

    def locate(self, ids: Iterable[str]) -> dict[str, Address]:
        """The current row of each id that has one, marks of deletion included."""
        wanted = list(ids)
        hashes = np.array([hash64(id_) for id_ in wanted], np.int64)
        return {
            id_: Address(number, row)
            for number, part in self.parts.items()
            for id_, row in part.shard.find(wanted, hashes)
            if part.current[row]
        }

    def source(self, address: Address) -> str:
        return self.parts[address.part].shard.facts["source"][address.row].as_py()

    def bearers(self, surface: str) -> dict[Address, Bearer]:
        """The entities that bear this name or were linked from it, once normalised."""
        key, found = normalise(surface), {}
        for number, part in self.parts.items():
            if entries := part.shard.names.bearers(key):
                exact = part.shard.names.exact_links(surface)
                for row, links, named in entries:
                    if part.current[row]:
                        found[Address(number, row)] = Bearer(links, exact.get(row, 0), named)
        return found

    def begins_a_name(self, text: str) -> bool:
        key = normalise(text)
        return any(part.shard.names.has_prefix(key) for part in self.parts.values())

    def nearest(self, vector: np.ndarray, count: int) -> list[Address]:
        """The rows of B‴ with the largest inner product, best first."""
        found = []
        for number, part in self.parts.items():
            bitmap = np.packbits(part.live, bitorder="little")
            selector = faiss.IDSelectorBitmap(bitmap)
            scores, rows = part.shard.index.search(
                vector[None], count, params=faiss.SearchParameters(sel=selector)
            )
            found += [(s, Address(number, int(r))) for s, r in zip(scores[0], rows[0], strict=True) if r >= 0]
        return [address for _, address in sorted(found, reverse=True)[:count]]

    def cards(self, addresses: Iterable[Address]) -> dict[Address, Card]:
        cards = {}
        for number, rows in by_part(addresses).items():
            shard = self.parts[number].shard
            pairs = shard.vectors[rows]
            vectors = np.concatenate([combine(pairs)[:, None], pairs], axis=1)
            for row, facts, triple in zip(rows, shard.facts.take(rows).to_pylist(), vectors, strict=True):
                cards[Address(number, row)] = Card(**facts, vectors=triple)
        return cards

    @classmethod
    def of(cls, shards: Sequence[Shard]) -> "View":
        """A view of shards that belong to no table."""
        return cls({n: Part(shard, np.ones(len(shard.facts), bool)) for n, shard in enumerate(shards)})


def by_part(addresses: Iterable[Address]) -> dict[int, list[int]]:
    rows = defaultdict(list)
    for address in sorted(set(addresses)):
        rows[address.part].append(address.row)
    return rows
