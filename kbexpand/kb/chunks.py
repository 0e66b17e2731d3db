"""A corpus as chunks, each of which goes into the store in one commit."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import pyarrow as pa
from pydantic import Field

from kbexpand.files.s3 import AnyPath
from kbexpand.kb.incoming import Claim, StoredIds
from kbexpand.kb.install import InstalledModel
from kbexpand.kb.writer import Writer
from kbexpand.records.core import Entity, Record
from kbexpand.sources.corpus import Corpus, count_rows, parse_entities, read_part
from kbexpand.store.store import Store
from kbexpand.store.upkeep import commit_factor, compact

_OUTCOMES = ("added", "changed", "unchanged", "kept_online", "removed", "renamed", "encoded")
_EXAMPLES = 10


class Tally(Record):
    """What a job did, or would do: the number of entities with each outcome, and the first few ids."""

    counts: dict[str, int] = Field(default_factory=lambda: dict.fromkeys(_OUTCOMES, 0))
    examples: dict[str, list[str]] = Field(default_factory=lambda: {o: list[str]() for o in _OUTCOMES})

    removed_edited: list[str] = Field(default_factory=list)
    """All the removed ids whose edits or labels wait for them to come back."""
    foreign: list[str] = Field(default_factory=list)
    """All the ids that were left alone because another source imported them while the job ran."""

    def record(self, outcome: str, ids: Sequence[str], count: int | None = None) -> None:
        """Count these ids, or `count` entities of which they are examples."""
        self.counts[outcome] += len(ids) if count is None else count
        self.examples[outcome] = sorted([*self.examples[outcome], *ids])[:_EXAMPLES]

    def update(self, other: "Tally") -> None:
        """Add what another chunk did."""
        for outcome, count in other.counts.items():
            self.record(outcome, other.examples[outcome], count)
        self.foreign += other.foreign


@dataclass(frozen=True)
class Chunk:
    """Some rows of these parts, which are counted as if they were one."""

    parts: Sequence[AnyPath]
    start: int
    length: int

    def __len__(self) -> int:
        return self.length

    def read(self) -> list[Entity]:
        """Return its entities."""
        return parse_entities(pa.concat_tables(map(read_part, self.parts)).slice(self.start, self.length))


def chunks(corpus: Corpus, size: int) -> Iterator[Chunk]:
    """Yield even chunks of at most `size` entities."""
    parts = corpus.entity_parts
    joined = commit_factor(corpus.entities)
    for first in range(0, len(parts), joined):
        group = parts[first : first + joined]
        rows = sum(map(count_rows, group))
        length = math.ceil(rows / math.ceil(rows / size))
        for start in range(0, rows, length):
            yield Chunk(group, start, min(length, rows - start))


@dataclass
class ChunkWriter:
    """It opens the store on first use, so it can be sent to a worker before that."""

    kb: AnyPath
    corpus_name: str
    source: str
    overwrite: bool
    dry_run: bool
    claim: Claim = field(default_factory=Claim)
    stored_ids: StoredIds = field(default_factory=StoredIds)
    departing: frozenset[str] = frozenset()
    """The survivors of merges that the job is about to remove."""

    @cached_property
    def _writer(self) -> Writer:
        store = Store(self.kb)
        store.upkeep = compact  # The job merges the shards once, at its end.
        installed = InstalledModel(store)
        return Writer(
            store, installed, self.source, self.overwrite, claim=self.claim, departing=self.departing
        )

    def __call__(self, chunk: Chunk) -> Tally:
        """Store a chunk in one commit, and count what that did."""
        entities = chunk.read()
        for entity in entities:
            entity.id = self.stored_ids.of(entity.id)
            if self.corpus_name in entity.counts:
                entity.counts[self.source] = entity.counts.pop(self.corpus_name)
        writer = self._writer
        plan = writer.plan(writer.store.snapshot(), entities) if self.dry_run else writer.put(entities)[1]
        tally = Tally(foreign=plan.outcomes.pop("kept_foreign", []))
        for outcome, ids in plan.outcomes.items():
            tally.record(outcome, ids)
        return tally
