"""Several queries' candidates in one run, so that a feature is one operation on arrays."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import TypeVar

import numpy as np

from kbexpand.linking.retrieve.candidates import Candidates
from kbexpand.store.arrays import ranges
from kbexpand.store.name_index import NameMatch

Columns = dict[str, np.ndarray]
"""By feature, a value for each candidate, or one for all."""
Value = TypeVar("Value")


class Pairs:
    """A pair is a query with one of its candidates. A cell is a pair with one of that query's mentions.

    Cells run by query, then by mention, then by candidate. Every query must have a candidate.
    """

    def __init__(self, retrieved: Sequence[Candidates]) -> None:
        self.retrieved, self.queries = retrieved, [candidates.query for candidates in retrieved]
        self.sizes = np.array(list(map(len, retrieved)))
        self.firsts, self.query = runs(self.sizes)
        stored = {a: e for c in retrieved for a, e in zip(c.addresses, c.entities, strict=True)}
        self.addresses = sorted(stored)
        self.entities = [stored[address] for address in self.addresses]
        """Each once, however many queries have it. `entity` gives each pair's, as `query` does its query."""
        numbers = {address: number for number, address in enumerate(self.addresses)}
        self.entity = np.array([numbers[address] for c in retrieved for address in c.addresses])
        fields = np.fromiter(chain.from_iterable(chain.from_iterable(c.matches for c in retrieved)), float)
        self.matches = dict(zip(NameMatch._fields, fields.reshape(len(self), -1).T, strict=True))
        self.named = np.concatenate([candidates.named for candidates in retrieved])

        counts = np.array([len(query.mentions) for query in self.queries])
        _, self.mention_query = runs(counts)
        _, self.cell_mention = runs(self.sizes[self.mention_query])
        self.cell_pair = ranges(self.firsts[self.mention_query], self.sizes[self.mention_query])
        self.cell_firsts, _ = runs(counts * self.sizes)

    def __len__(self) -> int:
        return len(self.query)

    def of_queries(self, values: Iterable[object]) -> np.ndarray:
        """For each pair, its query's number among these."""
        return np.array(list(values), float)[self.query]

    def of_entities(self, values: Iterable[object]) -> np.ndarray:
        return np.array(list(values), float)[self.entity]

    def beside(
        self, of_queries: Sequence[Value], of_entities: Sequence[Value]
    ) -> Iterator[tuple[Value, Value]]:
        return zip(spread(of_queries, self.query), spread(of_entities, self.entity), strict=True)

    def over_query(self, operation: np.ufunc, values: np.ndarray) -> np.ndarray:
        """For each pair, the sum, the maximum or the like of its query's values."""
        return operation.reduceat(values, self.firsts)[self.query]


def runs(sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For runs of these sizes, end to end: where each begins, and the run of each member."""
    return np.cumsum(sizes) - sizes, np.repeat(np.arange(len(sizes)), sizes)


def spread(values: Sequence[Value], numbers: np.ndarray) -> list[Value]:
    return list(map(values.__getitem__, numbers.tolist()))


def find(keys: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """The index of each of `wanted` among the sorted `keys`, or -1."""
    at = keys.searchsorted(wanted)
    return np.where(np.append(keys, -1)[at] == wanted, at, -1)
