"""One committed version of a knowledge base."""

import logging
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import lance
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kbexpand.store.merged import Merged, Piece, merged_root
from kbexpand.store.rows import Row, from_table
from kbexpand.store.shard import FACTS, SHARD_VERSION, Shard
from kbexpand.store.view import Address, Part, View

log = logging.getLogger(__name__)

SAVED_SHARD_ROWS = 256
"""A fragment with fewer rows is part of the tail: each reader indexes it in memory."""
MODEL_KEY = "kbexpand.model"
"""The table's setting that names the installed model, so that installing one is a commit."""
_UNREADABLE = (OSError, RuntimeError, ValueError, KeyError)


def shard_name(fragment: lance.FragmentMetadata) -> str:
    """A shard is named after its fragment's data file, which is known before the commit."""
    return f"{Path(fragment.files[0].path).stem}.v{SHARD_VERSION}"


def published(shards: Path) -> frozenset[Path]:
    """The folders of the merged shards. Drafts are hidden."""
    return frozenset(merged_root(shards).glob("[!.]*"))


class Position(NamedTuple):
    """Where a row is in the table. Unlike its address, this outlasts a merge of shards."""

    fragment: int
    offset: int


@dataclass(frozen=True, eq=False)
class Fragment:
    name: str
    deletions: int
    current: np.ndarray


class Snapshot(View):
    """It never changes, so a request sees one version. A part is numbered after its newest fragment."""

    def __init__(self, dataset: lance.LanceDataset, shards: Path, earlier: "Snapshot | None" = None) -> None:
        """Only the fragments that differ from `earlier`'s are read."""
        self.dataset, self._shards = dataset, shards
        self.version: int = dataset.version
        self.width: int = dataset.schema.field("static").type.list_size
        self.model_id: str = dataset.config()[MODEL_KEY]
        known = earlier.fragments if earlier else {}
        self.fragments: dict[int, Fragment] = {
            f.fragment_id: _refreshed(f, known.get(f.fragment_id)) for f in dataset.get_fragments()
        }
        while True:  # A merge removes the shards that it replaces, perhaps just after this listing.
            self.listed = published(shards)
            if (parts := self._assemble(earlier)) is not None:
                break
        super().__init__(parts)

    def _assemble(self, earlier: "Snapshot | None") -> dict[int, Part] | None:
        self.merged: dict[Path, Merged] = {}
        for folder in self.listed:
            with suppress(*_UNREADABLE):
                self.merged[folder] = (earlier and earlier.merged.get(folder)) or self._load(folder)
        self.starts: dict[int, dict[int, int]] = {}
        """For each part, the first row of each of its fragments."""
        self.folders: dict[int, Path] = {}
        shards, left = {}, set(self.fragments)
        for folder, merged in sorted(
            self.merged.items(), key=lambda item: -len(left & item[1].starts.keys())
        ):
            if starts := {n: start for n, start in merged.starts.items() if n in left}:
                number = max(starts)
                self.starts[number], self.folders[number], shards[number] = starts, folder, merged.shard
                left -= starts.keys()
        for number in left:
            folder = self._shards / self.fragments[number].name
            if earlier and earlier.folders.get(number) == folder:
                shards[number] = earlier.parts[number].shard
            elif (shard := self._own_shard(number, folder)) is None:
                return None
            else:
                shards[number] = shard
            self.starts[number], self.folders[number] = {number: 0}, folder
        return {number: self._part(number, shards[number], earlier) for number in sorted(shards)}

    def _load(self, folder: Path) -> Merged:
        return Merged.load(folder, {number: fragment.name for number, fragment in self.fragments.items()})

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
        if is_saved := (rows := len(self.fragments[number].current)) >= SAVED_SHARD_ROWS:
            with suppress(*_UNREADABLE):
                return Shard.load(folder)
            if published(self._shards) != self.listed:
                return None
            log.info("Indexing %s rows into %s", f"{rows:,}", folder)
        shard = Shard.build(from_table(self.stored_rows(number)), self.width)
        if is_saved and not folder.exists():
            with suppress(*_UNREADABLE):  # A reader may have no right to write.
                shard.save(folder)
                return Shard.load(folder)
        return shard

    def pieces(self, part: int) -> dict[int, Piece]:
        """The rows of each of a part's fragments."""
        shard, starts = self.parts[part].shard, self.starts[part]
        return {n: (shard, slice(at, at + len(self.fragments[n].current))) for n, at in starts.items()}

    def position(self, address: Address) -> Position:
        starts = list(self.starts[address.part].items())
        fragment, start = starts[bisect_right(starts, address.row, key=lambda item: item[1]) - 1]
        return Position(fragment, address.row - start)

    def positions(self, ids: Iterable[str]) -> dict[str, Position]:
        return {id_: self.position(address) for id_, address in self.locate(ids).items()}

    def stored_rows(self, fragment: int) -> pa.Table:
        """All rows of a fragment in their stored order, replaced ones included."""
        fragments = [self.dataset.get_fragment(fragment)]
        return self.dataset.scanner(
            fragments=fragments, with_row_id=True, include_deleted_rows=True
        ).to_table()

    def read(self, addresses: Iterable[Address]) -> list[Row]:
        """The whole rows at these addresses, from the table."""
        rows = []
        for number, offsets in by_fragment(map(self.position, addresses)).items():
            among_current = np.cumsum(self.fragments[number].current)[offsets] - 1
            rows += from_table(self.dataset.get_fragment(number).take(among_current.tolist()))
        return rows

    def get(self, ids: Iterable[str]) -> dict[str, Row]:
        return {row.id: row for row in self.read(self.locate(ids).values())}

    def entity_row(self, entity_id: str) -> Row | None:
        """The row of the entity that an id stands for, at the end of any redirects."""
        return next(iter(self.read(self.resolve([entity_id]).values())), None)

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
    for fragment, offset in sorted(set(positions)):
        offsets[fragment].append(offset)
    return offsets


def _refreshed(fragment: lance.LanceFragment, known: Fragment | None) -> Fragment:
    if known and known.deletions == fragment.num_deletions:
        return known
    metadata = fragment.metadata
    current = np.full(metadata.physical_rows, not metadata.num_deletions)
    if metadata.num_deletions:
        addresses = fragment.scanner(columns=[], with_row_address=True).to_table()["_rowaddr"].to_numpy()
        current[addresses & 0xFFFFFFFF] = True
    return Fragment(shard_name(metadata), metadata.num_deletions, current)
