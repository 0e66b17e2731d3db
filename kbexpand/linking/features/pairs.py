"""Several queries' candidates in one run, so that a feature is one operation on arrays."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain
from typing import TypeVar

import numpy as np

from kbexpand.linking.retrieve.candidates import Candidates
from kbexpand.store.arrays import ranges
from kbexpand.store.name_index import NameMatch

Value = TypeVar("Value")


class Runs:
    """Runs of values that stand end to end in one array. Its reductions need runs that are not empty."""

    def __init__(self, sizes: np.ndarray) -> None:
        self.sizes = sizes
        self.firsts = np.cumsum(sizes) - sizes

    @cached_property
    def lasts(self) -> np.ndarray:
        """Where each run's last value is."""
        return self.firsts + self.sizes - 1

    @cached_property
    def owner(self) -> np.ndarray:
        """The run of each value."""
        return np.repeat(np.arange(len(self.sizes)), self.sizes)

    def span(self, run: int) -> slice:
        """Return where one run's values are."""
        return slice(self.firsts[run], self.firsts[run] + self.sizes[run])

    def places(self, runs: np.ndarray) -> np.ndarray:
        """Return where the values of these runs are, one run after the other."""
        return ranges(self.firsts[runs], self.sizes[runs])

    def sum(self, values: np.ndarray) -> np.ndarray:
        """Return the sum of each run."""
        return np.add.reduceat(values.astype(np.float32, copy=False), self.firsts)

    def max(self, values: np.ndarray) -> np.ndarray:
        """Return the largest value of each run."""
        return np.maximum.reduceat(values, self.firsts)

    def softmax(self, logits: np.ndarray) -> np.ndarray:
        """Return, for each value, its share of its run."""
        odds = np.exp(logits - self.max(logits)[self.owner])
        return odds / self.sum(odds)[self.owner]

    def argmax(self, values: np.ndarray) -> np.ndarray:
        """Return where each run first has its largest value."""
        largest = np.flatnonzero(values == self.max(values)[self.owner])
        return largest[largest.searchsorted(self.firsts)]


class Pairs:
    """A pair is a query with one of its candidates. A cell is a pair with one of that query's mentions.

    Cells run by query, then by mention, then by candidate. Every query must have a candidate.
    """

    def __init__(self, retrieved: Sequence[Candidates]) -> None:
        self.retrieved = retrieved
        self.queries = [candidates.query for candidates in retrieved]
        self.by_query = Runs(np.array(list(map(len, retrieved))))
        self.query = self.by_query.owner
        stored = {a: e for c in retrieved for a, e in zip(c.addresses, c.entities, strict=True)}
        self.addresses = sorted(stored)
        self.entities = [stored[address] for address in self.addresses]
        """Each once, however many queries have it. `entity` gives each pair's, as `query` does its query."""
        numbers = {address: number for number, address in enumerate(self.addresses)}
        self.entity = np.array([numbers[address] for c in retrieved for address in c.addresses])
        fields = np.fromiter(chain.from_iterable(chain.from_iterable(c.matches for c in retrieved)), float)
        self.matches = dict(zip(NameMatch._fields, fields.reshape(len(self), -1).T, strict=True))
        self.named = np.concatenate([candidates.named for candidates in retrieved])

        mentions = Runs(np.array([len(query.mentions) for query in self.queries]))
        self.mention_query = mentions.owner
        self.cell_mention = Runs(self.by_query.sizes[self.mention_query]).owner
        self.cell_pair = self.by_query.places(self.mention_query)
        self.cells_by_query = Runs(mentions.sizes * self.by_query.sizes)

    def __len__(self) -> int:
        return len(self.query)

    def of_queries(self, values: Iterable[object]) -> np.ndarray:
        """Return, for each pair, the one of these numbers that is its query's."""
        return np.array(list(values), float)[self.query]

    def of_entities(self, values: Iterable[object]) -> np.ndarray:
        """Return, for each pair, the one of these numbers that is its entity's."""
        return np.array(list(values), float)[self.entity]

    def beside(
        self, of_queries: Sequence[Value], of_entities: Sequence[Value]
    ) -> Iterator[tuple[Value, Value]]:
        """Yield, for each pair, its query's value and its entity's."""
        return zip(spread(of_queries, self.query), spread(of_entities, self.entity), strict=True)


def spread(values: Sequence[Value], numbers: np.ndarray) -> list[Value]:
    """Return the values that have these numbers."""
    return list(map(values.__getitem__, numbers.tolist()))


def find(keys: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Return the index of each of `wanted` among the sorted `keys`, or -1."""
    at = keys.searchsorted(wanted)
    return np.where(np.append(keys, -1)[at] == wanted, at, -1)
