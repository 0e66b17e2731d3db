"""A corpus as chunks, each of which goes into the store in one commit."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from kbexpand.files.s3 import AnyPath
from kbexpand.kb.install import InstalledModel
from kbexpand.kb.writer import Writer
from kbexpand.records.core import Entity, Record
from kbexpand.sources.corpus import Corpus, count_rows, parse_entities, read_part
from kbexpand.store.snapshot import Snapshot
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

    def record(self, outcome: str, ids: Sequence[str], count: int | None = None) -> None:
        self.counts[outcome] += len(ids) if count is None else count
        self.examples[outcome] = sorted([*self.examples[outcome], *ids])[:_EXAMPLES]

    def update(self, other: "Tally") -> None:
        for outcome, count in other.counts.items():
            self.record(outcome, other.examples[outcome], count)


@dataclass(frozen=True)
class Chunk:
    """Some rows of these parts, which are counted as if they were one."""

    parts: Sequence[AnyPath]
    start: int
    length: int

    def __len__(self) -> int:
        return self.length

    def read(self) -> list[Entity]:
        return parse_entities(pa.concat_tables(map(read_part, self.parts)).slice(self.start, self.length))


def chunks(corpus: Corpus, size: int) -> Iterator[Chunk]:
    """Even chunks of at most `size` entities."""
    parts, joined = corpus.entity_parts, commit_factor(corpus.entities)
    for own in (parts[at : at + joined] for at in range(0, len(parts), joined)):
        rows = sum(map(count_rows, own))
        length = math.ceil(rows / math.ceil(rows / size))
        yield from (Chunk(own, start, min(length, rows - start)) for start in range(0, rows, length))


def stale_ids(corpus: Corpus, snapshot: Snapshot, source: str) -> list[str]:
    """The ids from this source that the corpus lacks."""
    held = snapshot.ids_from(source)
    return held.filter(pc.invert(pc.is_in(held, corpus.entity_columns("id")["id"]))).to_pylist()


@dataclass
class ChunkWriter:
    """Opens the store on first use, so it can be sent to a worker before that."""

    kb: AnyPath
    corpus_name: str
    source: str
    overwrite: bool
    dry_run: bool

    @cached_property
    def _writer(self) -> Writer:
        store = Store(self.kb)
        store.upkeep = compact  # The job merges the shards once, at its end.
        return Writer(store, InstalledModel(store), self.source, self.overwrite)

    def __call__(self, chunk: Chunk) -> Tally:
        entities = chunk.read()
        for entity in entities:
            if self.corpus_name in entity.counts:
                entity.counts[self.source] = entity.counts.pop(self.corpus_name)
        writer, tally = self._writer, Tally()
        plan = writer.plan(writer.store.snapshot(), entities) if self.dry_run else writer.put(entities)[1]
        for outcome, ids in plan.outcomes.items():
            tally.record(outcome, ids)
        return tally
