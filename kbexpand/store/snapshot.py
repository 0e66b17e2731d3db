"""One committed version of a knowledge base."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import lance
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kbexpand.records.errors import storage_errors
from kbexpand.store.fragments import Fragment, rebuilt_shard, saved_shard
from kbexpand.store.history import history_of
from kbexpand.store.merged import Merged, Piece
from kbexpand.store.rows import Row, from_table
from kbexpand.store.shard import FACTS, Shard
from kbexpand.store.shelf import Shelf
from kbexpand.store.table import MODEL_KEY, commit_of, take
from kbexpand.store.view import Address, Part, View

SAVED_SHARD_ROWS = 256
"""A fragment with fewer rows is part of the tail: each reader indexes it in memory."""


class Position(NamedTuple):
    """Where a row is in the table. Unlike its address, this outlasts a merge of shards."""

    fragment: int
    offset: int
    fragment_name: str
    """A table that takes this one's place has other fragments under the same numbers."""


class Snapshot(View):
    """It never changes, so a request sees one version. A part is numbered after its newest fragment."""

    def __init__(
        self, dataset: lance.LanceDataset, shelf: Shelf, thorough: bool, earlier: "Snapshot | None" = None
    ) -> None:
        """Only the fragments that differ from `earlier`'s are read."""
        self.dataset, self._shelf, self._thorough = dataset, shelf, thorough
        self.version: int = dataset.version
        self.history = history_of(dataset)
        """Whoever remembers `version` keeps this with it, for `descends_from`."""
        self.commit = commit_of(dataset)
        self.width: int = dataset.schema.field("static").type.list_size
        self.model_id: str = dataset.config()[MODEL_KEY]
        known = earlier.fragments if earlier else {}
        self.fragments: dict[int, Fragment] = {
            f.fragment_id: Fragment.read(f, known.get(f.fragment_id)) for f in dataset.get_fragments()
        }
        while True:  # A merge removes the shards that it replaces, perhaps just after this listing.
            self.listed = shelf.merged()
            if (parts := self._assemble(earlier)) is not None:
                break
        super().__init__(parts)
        shelf.evict(self.folders.values())

    def _assemble(self, earlier: "Snapshot | None") -> dict[int, Part] | None:
        self.merged: dict[Path, Merged] = {}
        for folder in self.listed:
            if earlier and folder in earlier.listed:
                merged = earlier.merged.get(folder)
            else:
                merged = Merged.load(self._shelf, folder, self._thorough)
            if merged:
                self.merged[folder] = merged
        self.starts: dict[int, dict[int, int]] = {}
        """For each part, the first row of each of its fragments."""
        self.folders: dict[int, Path] = {}
        shards, left = {}, {fragment.name: number for number, fragment in self.fragments.items()}
        for folder, merged in sorted(
            self.merged.items(), key=lambda item: (-len(left.keys() & item[1].starts.keys()), item[0])
        ):
            if starts := {left.pop(name): start for name, start in merged.starts.items() if name in left}:
                number = max(starts)
                self.starts[number], self.folders[number], shards[number] = starts, folder, merged.shard
        for number in left.values():
            folder = self._shelf.root / self.fragments[number].name
            if earlier and earlier.folders.get(number) == folder:
                shards[number] = earlier.parts[number].shard
            elif (shard := self._own_shard(number, folder)) is None:
                return None
            else:
                shards[number] = shard
            self.starts[number], self.folders[number] = {number: 0}, folder
        return {number: self._part(number, shards[number], earlier) for number in sorted(shards)}

    def _part(self, number: int, shard: Shard, earlier: "Snapshot | None") -> Part:
        starts = self.starts[number]
        if earlier and earlier.starts.get(number) == starts and earlier.parts[number].shard is shard:
            same = all(earlier.fragments[n] is self.fragments[n] for n in starts)
            if same:
                return earlier.parts[number]
        current = np.zeros(len(shard.facts), bool)
        for n, start in starts.items():
            own = self.fragments[n].current
            current[start : start + len(own)] = own
        return Part(shard, current)

    def _own_shard(self, number: int, folder: Path) -> Shard | None:
        """Small fragments have no saved shard. A lost or unreadable one is rebuilt, unless it was merged."""

        def build() -> Shard:
            return Shard.build(from_table(self.stored_rows(number)), self.width)

        if len(self.fragments[number].current) < SAVED_SHARD_ROWS:
            return build()
        if (shard := saved_shard(self._shelf, folder)) or self._shelf.merged(fresh=True) != self.listed:
            return shard
        return rebuilt_shard(self._shelf, folder, build)

    def pieces(self, part: int) -> dict[int, Piece]:
        """The rows of each of a part's fragments."""
        shard, starts = self.parts[part].shard, self.starts[part]
        return {n: (shard, slice(at, at + len(self.fragments[n].current))) for n, at in starts.items()}

    def position(self, address: Address) -> Position:
        starts = list(self.starts[address.part].items())
        fragment, start = starts[bisect_right(starts, address.row, key=lambda item: item[1]) - 1]
        return Position(fragment, address.row - start, self.fragments[fragment].name)

    def positions(self, ids: Iterable[str]) -> dict[str, Position]:
        return {id_: self.position(address) for id_, address in self.locate(ids).items()}

    def stored_rows(self, fragment: int) -> pa.Table:
        """All rows of a fragment in their stored order, replaced ones included."""
        fragments = [self.dataset.get_fragment(fragment)]
        with storage_errors(self.dataset.uri):
            return self.dataset.scanner(
                fragments=fragments, with_row_id=True, include_deleted_rows=True
            ).to_table()

    def read(self, addresses: Iterable[Address]) -> list[Row]:
        """The whole rows at these addresses, from the table."""
        wanted = sorted({fragment << 32 | offset for fragment, offset, _ in map(self.position, addresses)})
        return from_table(take(self.dataset, wanted)) if wanted else []

    def scan(self) -> Iterator[Row]:
        """Every current row, a fragment at a time."""
        for fragment in self.dataset.get_fragments():
            with storage_errors(self.dataset.uri):
                table = fragment.to_table()
            yield from from_table(table)

    def get(self, ids: Iterable[str]) -> dict[str, Row]:
        return {row.id: row for row in self.read(self.locate(ids).values())}

    def entity_row(self, entity_id: str) -> Row | None:
        """The row of the entity that an id stands for, at the end of any redirects."""
        return next(iter(self.read(self.resolve([entity_id]).values())), None)

    @property
    def tail(self) -> int:
        """The number of rows that each reader indexes in memory."""
        return sum(rows for part in self.parts.values() if (rows := len(part.current)) < SAVED_SHARD_ROWS)

    def entities(self, *columns: str) -> pa.Table:
        """These facts of every entity."""
        batches = [part.shard.facts.select(columns).filter(part.live) for part in self.parts.values()]
        return pa.Table.from_batches(batches, pa.schema([FACTS.field(name) for name in columns]))

    def still_from(self, source: str, ids: Iterable[str]) -> list[str]:
        """Those of these ids whose rows belong to this source."""
        return [id_ for id_, address in self.locate(ids).items() if self.fact(address, "source") == source]

    def ids_from(self, source: str) -> pa.ChunkedArray:
        return self.entities("id", "source").filter(pc.field("source") == source)["id"]


def by_fragment(positions: Iterable[Position]) -> dict[int, list[int]]:
    offsets = defaultdict(list)
    for fragment, offset, _ in sorted(set(positions)):
        offsets[fragment].append(offset)
    return offsets
