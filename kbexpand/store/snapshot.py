"""One committed version of a knowledge base: its fragments, and the shards that index them."""

import logging
import shutil
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import lance
import numpy as np
import pyarrow as pa

from kbexpand.records.errors import storage_errors
from kbexpand.store.merged import Merged, Piece
from kbexpand.store.rows import Row, from_table
from kbexpand.store.shard import FACTS, Shard
from kbexpand.store.shard_folders import SHARD_VERSION, UNREADABLE, ShardFolders, is_intact
from kbexpand.store.table import MODEL_KEY, addresses_in, history_of, take
from kbexpand.store.view import Part, RowAddress, View

log = logging.getLogger(__name__)

SAVED_SHARD_ROWS = 256
"""A fragment with fewer rows is part of the tail: each reader indexes it in memory."""


def shard_name(fragment: lance.FragmentMetadata) -> str:
    """Return the name of a fragment's shard, after its data file, which is known before the commit."""
    # Lance's public `path` defines a class at each call, which is slow over hundreds of fragments.
    return f"{fragment.files[0]._path.removesuffix('.lance')}.v{SHARD_VERSION}"


@dataclass(frozen=True, eq=False)
class Fragment:
    """A fragment of the table, and which of its rows no later write has replaced or removed."""

    name: str
    deletions: int
    deletion_file: int | None
    """Like the name, this is drawn at random. Numbers and counts recur once a backup is restored."""
    current: np.ndarray

    @classmethod
    def read(cls, fragment: lance.LanceFragment, known: "Fragment | None") -> "Fragment":
        """Return the fragment, which is the `known` one if that has not changed."""
        metadata = fragment.metadata
        name = shard_name(metadata)
        deletion_file = metadata.deletion_file and metadata.deletion_file.id
        if known and (known.name, known.deletion_file) == (name, deletion_file):
            return known
        current = np.broadcast_to(True, metadata.physical_rows)
        if metadata.num_deletions:
            current = np.zeros(metadata.physical_rows, bool)
            current[addresses_in(fragment) & 0xFFFFFFFF] = True
        return cls(name, metadata.num_deletions, deletion_file, current)


class Position(NamedTuple):
    """Where a row is in the table. Unlike its address, this outlasts a merge of shards."""

    fragment: int
    offset: int
    fragment_name: str
    """A table that takes this one's place has other fragments under the same numbers."""


class Snapshot(View):
    """It never changes, so a request sees one version. A part is numbered after its newest fragment."""

    def __init__(
        self,
        dataset: lance.LanceDataset,
        shards: ShardFolders,
        thorough: bool,
        earlier: "Snapshot | None" = None,
        built: Mapping[str, Shard] | None = None,
    ) -> None:
        """Read only the fragments that `earlier` lacks, and whose shards are not `built` already."""
        self.dataset = dataset
        self.version: int = dataset.version
        self.history = history_of(dataset)
        """Whoever remembers `version` keeps this with it, for `descends_from`."""
        self.width: int = dataset.schema.field("static").type.list_size
        self.model_id: str = dataset.config()[MODEL_KEY]
        known = earlier.fragments if earlier else {}
        self.fragments: dict[int, Fragment] = {
            fragment.fragment_id: Fragment.read(fragment, known.get(fragment.fragment_id))
            for fragment in dataset.get_fragments()
        }
        self._shards = shards
        parts = None
        while parts is None:  # A merge removes the shards that it replaces, perhaps just after this listing.
            self.listed = shards.merged()
            self.merged = self._load_merged(thorough, earlier)
            parts = self._assemble(earlier, built or {})
        super().__init__(parts)
        shards.evict(self.folders.values())

    def _load_merged(self, thorough: bool, earlier: "Snapshot | None") -> dict[Path, Merged]:
        loaded = {}
        for folder in self.listed:
            if earlier and folder in earlier.listed:
                merged = earlier.merged.get(folder)
            else:
                merged = Merged.load(self._shards, folder, thorough)
            if merged:
                loaded[folder] = merged
        return loaded

    def _assemble(self, earlier: "Snapshot | None", built: Mapping[str, Shard]) -> dict[int, Part] | None:
        """Give each fragment to the largest merged shard that has it, or else to a shard of itself alone."""
        self.starts: dict[int, dict[int, int]] = {}
        """For each part, the first row of each of its fragments."""
        self.folders: dict[int, Path] = {}
        shards = {}
        left = {fragment.name: number for number, fragment in self.fragments.items()}
        for folder in sorted(self.merged, key=lambda at: (-len(left.keys() & self.merged[at].starts), at)):
            merged = self.merged[folder]
            starts = {left.pop(name): start for name, start in merged.starts.items() if name in left}
            if starts:
                number = max(starts)
                self.starts[number] = starts
                self.folders[number] = folder
                shards[number] = merged.shard
        for name, number in left.items():
            self.starts[number] = {number: 0}
            self.folders[number] = self._shards.root / name
            if earlier and earlier.folders.get(number) == self.folders[number]:
                shards[number] = earlier.parts[number].shard
                continue
            shard = built.get(name) or self._shard_of(number)
            if shard is None:
                return None
            shards[number] = shard
        return {number: self._part(number, shards[number], earlier) for number in sorted(shards)}

    def _part(self, number: int, shard: Shard, earlier: "Snapshot | None") -> Part:
        starts = self.starts[number]
        if (
            earlier
            and earlier.starts.get(number) == starts
            and earlier.parts[number].shard is shard
            and all(earlier.fragments[fragment] is self.fragments[fragment] for fragment in starts)
        ):
            return earlier.parts[number]
        current = np.zeros(len(shard.facts), bool)
        for fragment, start in starts.items():
            rows = self.fragments[fragment].current
            current[start : start + len(rows)] = rows
        return Part(shard, current)

    def _shard_of(self, fragment: int) -> Shard | None:
        """Small fragments have no saved shard. A lost or damaged one is rebuilt, unless it was merged."""
        if len(self.fragments[fragment].current) < SAVED_SHARD_ROWS:
            return Shard.build(from_table(self.stored_rows(fragment)), self.width)
        folder = self.folders[fragment]
        saved = self._saved_shard(folder)
        if saved or self._shards.merged(fresh=True) != self.listed:
            return saved
        log.info("Rebuilding the shard %s", folder)
        shard = Shard.build(from_table(self.stored_rows(fragment)), self.width)
        with suppress(*UNREADABLE):  # A reader may have no right to write.
            if not is_intact(folder):
                shutil.rmtree(folder, ignore_errors=True)
                shard.save(folder)
                self._shards.share(folder)
            return self._saved_shard(folder) or shard
        return shard

    def _saved_shard(self, folder: Path) -> Shard | None:
        self._shards.fetch(folder)
        with suppress(*UNREADABLE):
            if is_intact(folder):
                return Shard.load(folder)
        return None

    def pieces(self, part: int) -> dict[int, Piece]:
        """Return the rows of each of a part's fragments."""
        return {
            fragment: (self.parts[part].shard, slice(start, start + len(self.fragments[fragment].current)))
            for fragment, start in self.starts[part].items()
        }

    def position(self, address: RowAddress) -> Position:
        """Return where in the table a part's row is."""
        starts = list(self.starts[address.part].items())
        fragment, start = starts[bisect_right(starts, address.row, key=lambda item: item[1]) - 1]
        return Position(fragment, address.row - start, self.fragments[fragment].name)

    def positions(self, ids: Iterable[str]) -> dict[str, Position]:
        """Return the position of each id that has a row."""
        return {id_: self.position(address) for id_, address in self.locate(ids).items()}

    def stored_rows(self, fragment: int) -> pa.Table:
        """Return all rows of a fragment in their stored order, replaced ones included."""
        fragments = [self.dataset.get_fragment(fragment)]
        with storage_errors(self.dataset.uri):
            scanner = self.dataset.scanner(fragments=fragments, with_row_id=True, include_deleted_rows=True)
            return scanner.to_table()

    def read(self, addresses: Iterable[RowAddress]) -> list[Row]:
        """Return the whole rows at these addresses, from the table."""
        wanted = sorted({fragment << 32 | offset for fragment, offset, _ in map(self.position, addresses)})
        return from_table(take(self.dataset, wanted)) if wanted else []

    def scan(self) -> Iterator[Row]:
        """Yield every current row, a fragment at a time."""
        for fragment in self.dataset.get_fragments():
            with storage_errors(self.dataset.uri):
                table = fragment.to_table()
            yield from from_table(table)

    def get(self, ids: Iterable[str]) -> dict[str, Row]:
        """Return the row of each id that has one."""
        return {row.id: row for row in self.read(self.locate(ids).values())}

    def entity_row(self, entity_id: str) -> Row | None:
        """Return the row of the entity that an id stands for, at the end of any redirects."""
        return next(iter(self.read(self.resolve([entity_id]).values())), None)

    @property
    def tail(self) -> int:
        """The number of rows that each reader indexes in memory."""
        sizes = (len(part.current) for part in self.parts.values())
        return sum(rows for rows in sizes if rows < SAVED_SHARD_ROWS)

    def entities(self, *facts: str) -> pa.Table:
        """Return these facts of every entity."""
        return self._facts(facts, [part.live for part in self.parts.values()])

    def current_rows(self, *facts: str) -> pa.Table:
        """Return these facts of every row: of entities, and also of redirects, marks and waiting edits."""
        return self._facts(facts, [part.current for part in self.parts.values()])

    def _facts(self, facts: tuple[str, ...], masks: list[np.ndarray]) -> pa.Table:
        pairs = zip(self.parts.values(), masks, strict=True)
        batches = [part.shard.facts.select(facts).filter(mask) for part, mask in pairs]
        return pa.Table.from_batches(batches, pa.schema([FACTS.field(name) for name in facts]))

    def still_from(self, source: str, ids: Iterable[str]) -> list[str]:
        """Return those of these ids whose rows belong to this source."""
        return [id_ for id_, address in self.locate(ids).items() if self.fact(address, "source") == source]
