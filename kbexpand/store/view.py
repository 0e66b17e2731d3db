"""Looking entities up across shards, by id, by name and by embedding."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, wraps
from itertools import groupby, islice
from operator import attrgetter
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kbexpand.records.labels import LABEL_PREFIX
from kbexpand.store.name_index import NameIndex, NameMatch
from kbexpand.store.rows import Row, hash64, redirect_of
from kbexpand.store.shard import Shard
from kbexpand.store.vector_index import Allowed, search_parts
from kbexpand.store.word_index import Bags
from kbexpand.text.folding import folded_key, stem_key

_REMEMBERED = 150_000

Answer = TypeVar("Answer")


@dataclass(frozen=True, eq=False)
class Part:
    """A shard, and which of its rows no later write has replaced or removed."""

    shard: Shard
    current: np.ndarray

    @cached_property
    def live(self) -> np.ndarray:
        """Which rows are current entities."""
        return self.current & ~self.shard.marks

    @cached_property
    def searched(self) -> Allowed:
        """The rows that a search by embedding may find."""
        return Allowed(self.live)

    @cached_property
    def searched_names(self) -> Allowed:
        """The names of those rows."""
        return Allowed(np.repeat(self.live, np.diff(self.shard.name_table.starts)))


class RowAddress(NamedTuple):
    """Where a row is in one view. Lance calls the same pair, of a fragment and an offset, a row address."""

    part: int
    row: int


Matches = dict[RowAddress, NameMatch]


def distinct_addresses(keys: Iterable[int], most: int | None = None) -> list[RowAddress]:
    """Return the first so many, from keys that are `part << 32 | row`, or negative for none."""
    return [RowAddress(key >> 32, key & 0xFFFFFFFF) for key in islice(dict.fromkeys(keys), most) if key >= 0]


@dataclass(eq=False, slots=True)
class StoredEntity:
    """What linking knows about an entity: the fields of `shard.FACTS` in order, its vectors and its words."""

    id: str
    source: str
    deleted: bool
    redirect: str | None
    name: str
    place: str | None
    extras: str | None
    links: int | None
    popularity: float | None
    static: bool
    described: bool
    sentences: int
    evidence: int
    aliases: int
    is_place: bool
    lat: float | None
    lon: float | None
    vectors: np.ndarray
    """[2, width]: its static or description vector, and its hyperlink vector or zeros."""
    words: Bags


def _remembering(look_up: Callable[["View", str], Answer]) -> Callable[["View", str], Answer]:
    """A view never changes, and a look-up asks every shard about a word that is likely to recur.

    The answers are kept in the view with no reference back to it, so a replaced version is freed at once.
    """

    @wraps(look_up)
    def remembered(view: "View", text: str) -> Answer:
        key = (look_up.__name__, text)
        answer = view.remembered.get(key)
        if answer is None:
            if len(view.remembered) >= _REMEMBERED:
                view.remembered.clear()
            answer = view.remembered[key] = look_up(view, text)
        return answer

    return remembered


class View:
    """Some shards, as one set of entities."""

    def __init__(self, parts: dict[int, Part]) -> None:
        self.parts = parts
        self.remembered: dict[tuple[str, str], Any] = {}

    def __len__(self) -> int:
        return sum(int(np.count_nonzero(part.live)) for part in self.parts.values())

    def __bool__(self) -> bool:
        """Otherwise `if view` would count every row."""
        return True

    @cached_property
    def has_places(self) -> bool:
        """Whether any of its shards holds a place."""
        return any(part.shard.has_places for part in self.parts.values())

    @cached_property
    def labelled_parts(self) -> dict[int, Part]:
        """The parts that hold a current label."""
        return {n: part for n, part in self.parts.items() if part.current[part.shard.labels.rows].any()}

    def labels(self) -> dict[str, str | None]:
        """Return, by the id of each label's row, the entity that it names."""
        found: dict[str, str | None] = {}
        for part in self.labelled_parts.values():
            index = part.shard.labels
            rows = index.rows[part.current[index.rows]]
            ids = part.shard.facts["id"].take(rows).to_pylist()
            found.update(zip(ids, map(index.entities.__getitem__, rows.tolist()), strict=True))
        return found

    def labels_with(self, field: str) -> list[str]:
        """Return the ids of the rows of the labels that have `sampled`, or `by_model`."""
        found = []
        for part in self.labelled_parts.values():
            rows = part.shard.labels.rows
            facts = part.shard.facts.select(["id", "extras"]).take(rows[part.current[rows]])
            found += facts["id"].filter(pc.match_substring(facts["extras"], f'"{field}":')).to_pylist()
        return found

    def labels_of(self, surface: str) -> dict[RowAddress, str | None]:
        """Return the labels of this surface, once it is folded, each with the entity that it names."""
        key = folded_key(surface)
        return {
            RowAddress(number, row): part.shard.labels.entities[row]
            for number, part in self.labelled_parts.items()
            for row in part.shard.labels.by_key.get(key, ())
            if part.current[row]
        }

    def labelled_as(self, surface: str) -> list[RowAddress]:
        """Return the entities that this surface has been labelled with."""
        return sorted(set(self.resolve(set(filter(None, self.labels_of(surface).values()))).values()))

    def pointing_at(self, ids: Collection[str]) -> dict[str, str]:
        """Return, by the id of its row, the target of each redirect and label that names one of these ids."""
        found: dict[str, str] = {}
        for part in self.parts.values() if ids else ():
            pointers = part.shard.pointers
            for target in filter(pointers.__contains__, ids if pointers else ()):
                rows = np.array(pointers[target])
                row_ids = part.shard.facts["id"].take(rows[part.current[rows]]).to_pylist()
                found |= dict.fromkeys(row_ids, target)
        return found

    def leading_to(self, ids: Collection[str]) -> dict[str, str]:
        """Return what `pointing_at` does, and also all that leads to these ids through redirects."""
        found: dict[str, str] = {}
        while ids:
            step = self.pointing_at(ids)
            ids = [id_ for id_ in step if id_ not in found and not id_.startswith(LABEL_PREFIX)]
            found |= step
        return found

    def only(self, keep: Callable[[Shard], np.ndarray]) -> "View":
        """Return a view of just the entities whose rows `keep` marks. Redirects still lead to those."""
        kept = {n: part.current & (keep(part.shard) | part.shard.marks) for n, part in self.parts.items()}
        return View({n: Part(part.shard, kept[n]) for n, part in self.parts.items()})

    def unlabelled(self) -> "View":
        """Return this view as if it had no labels."""
        view = View(self.parts)
        view.labelled_parts = {}
        return view

    def sample(self, count: int, looked_at: int | None = None) -> list[RowAddress]:
        """Return the entities whose ids have the least hashes, whichever shards hold them.

        `looked_at` limits the rows of one shard that are read.
        """
        drawn = []
        for number, part in self.parts.items():
            hashes, rows = part.shard.ids[:, :looked_at]
            for at in np.flatnonzero(part.live[rows])[:count].tolist():
                drawn.append((int(hashes[at]), RowAddress(number, int(rows[at]))))
        return [address for _, address in sorted(drawn)[:count]]

    def locate(self, ids: Iterable[str]) -> dict[str, RowAddress]:
        """Return the current row of each id that has one, marks included."""
        wanted = list(ids)
        hashes = np.array([hash64(id_) for id_ in wanted], np.int64)
        return {
            id_: RowAddress(number, row)
            for number, part in (self.parts.items() if wanted else ())
            for id_, row in part.shard.find(wanted, hashes)
            if part.current[row]
        }

    def resolve(self, ids: Iterable[str]) -> dict[str, RowAddress]:
        """Return the entity that each id stands for, at the end of any redirects."""
        resolved = {}
        waiting = {id_: id_ for id_ in ids}
        passed: set[tuple[str, str]] = set()
        while waiting:
            passed.update(waiting.items())
            located = self.locate(set(waiting.values()))
            onward = {}
            for id_, step in waiting.items():
                address = located.get(step)
                if address is None:
                    continue
                if self.parts[address.part].live[address.row]:
                    resolved[id_] = address
                    continue
                target = self.fact(address, "redirect")
                if target and (id_, target) not in passed:
                    onward[id_] = target
            waiting = onward
        return resolved

    def redirect_ends(self, ids: Collection[str], pending: Mapping[str, Row | None] = {}) -> dict[str, str]:
        """Return the id at which each one's redirects end, once the `pending` rows are written or removed."""
        targets: dict[str, str | None] = {}
        waiting = set(ids)
        while waiting:
            stored = {id_: self.fact(address, "redirect") for id_, address in self.locate(waiting).items()}
            step = {id_: redirect_of(pending[id_]) if id_ in pending else stored.get(id_) for id_ in waiting}
            targets |= step
            waiting = set(filter(None, step.values())) - targets.keys()

        def end(id_: str) -> str:
            passed = set()
            while id_ not in passed:
                passed.add(id_)
                onward = targets[id_]
                if onward and onward not in passed:
                    id_ = onward
            return id_

        return {id_: end(id_) for id_ in ids}

    def fact(self, address: RowAddress, name: str) -> str:
        """Return one of the `shard.FACTS` of a row."""
        return self.parts[address.part].shard.facts[name][address.row].as_py()

    @_remembering
    def name_matches(self, surface: str) -> Matches:
        """Return the entities that have this name or once did, or were linked from it, once it is folded."""
        key = folded_key(surface)
        return self._matches(lambda names: names.matches(key, surface))

    def namesakes(self, surface: str) -> set[RowAddress]:
        """Return the entities that go by this surface, an inflection of it, or a name that ends in it."""
        return {*self.name_matches(surface), *self.stem_matches(surface), *self.ending_with(surface)}

    def namesake_ids(self, surface: str) -> list[str]:
        """Return the ids of the `namesakes`, in order."""
        return sorted(self.fact(address, "id") for address in self.namesakes(surface))

    @_remembering
    def stem_matches(self, surface: str) -> Matches:
        """Return what `name_matches` does, under the looser `stem_key`."""
        key = stem_key(surface)
        return self._matches(lambda names: names.stem_matches(key))

    def ending_with(self, word: str) -> Matches:
        """Return the entities with this surname."""
        key = folded_key(word)
        return self._matches(lambda names: names.ending_with(key))

    def beginning_with(self, text: str) -> Matches:
        """Return some of the entities with a name that begins so."""
        key = folded_key(text)
        return self._matches(lambda names: names.beginning_with(key))

    def _matches(self, look_up: Callable[[NameIndex], list[tuple[int, NameMatch]]]) -> Matches:
        found = {}
        former = {}
        for number, part in self.parts.items():
            for row, match in look_up(part.shard.names):
                if part.live[row]:
                    found[RowAddress(number, row)] = match
                elif part.current[row]:
                    former[self.fact(RowAddress(number, row), "id")] = match
        return {address: former[id_] for id_, address in self.resolve(former).items()} | found

    @_remembering
    def begins_a_name(self, text: str) -> bool:
        """Return whether any name begins so, even one that has been replaced."""
        key = folded_key(text)
        return any(part.shard.names.has_prefix(key) for part in self.parts.values())

    def nearest(self, queries: np.ndarray, count: int) -> list[list[RowAddress]]:
        """Return, for each of [queries, width], the rows of B‴ with the largest inner product, best first."""
        indexes = {number: (part.shard.index, part.searched) for number, part in self.parts.items()}
        return list(map(distinct_addresses, search_parts(indexes, queries, count).tolist()))

    def vectors(self, addresses: Iterable[RowAddress]) -> np.ndarray:
        """Return [addresses, 2, width], as `StoredEntity` has them."""
        return np.array([self.parts[part].shard.vectors[row] for part, row in addresses]).astype(np.float32)

    def coordinates(self, addresses: Sequence[RowAddress]) -> np.ndarray:
        """Return [addresses, 2]: latitude and longitude, or NaN."""
        points = [[self.fact(address, axis) for axis in ("lat", "lon")] for address in addresses]
        return np.array(points, float).reshape(-1, 2)

    def stored(self, addresses: Iterable[RowAddress]) -> dict[RowAddress, StoredEntity]:
        """Return what linking knows about each of these entities."""
        wanted = sorted(set(addresses))
        if not wanted:
            return {}
        facts = []
        vectors = []
        bags: list[Bags] = []
        for number, in_part in groupby(wanted, key=attrgetter("part")):
            shard = self.parts[number].shard
            rows = [address.row for address in in_part]
            facts.append(shard.facts.take(rows))
            vectors.append(shard.vectors[rows])
            bags += map(shard.words.bags, rows)
        columns = (column.to_pylist() for column in pa.concat_batches(facts).columns)
        entities = map(StoredEntity, *columns, np.concatenate(vectors, dtype=np.float32), bags)
        return dict(zip(wanted, entities, strict=True))

    @classmethod
    def of(cls, shards: Sequence[Shard]) -> "View":
        """Return a view of shards that belong to no table."""
        return cls({n: Part(shard, np.ones(len(shard.facts), bool)) for n, shard in enumerate(shards)})
