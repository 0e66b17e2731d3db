"""A corpus on its way into a knowledge base: the source that it is filed under, and the ids that it gets."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from kbexpand.kb.claims import Claim
from kbexpand.records.core import Entity, parse
from kbexpand.records.errors import InputError
from kbexpand.records.labels import LABEL_PREFIX, check_entity_id
from kbexpand.sources.corpus import Corpus
from kbexpand.store.rows import ONLINE
from kbexpand.store.shard import FACTS
from kbexpand.store.snapshot import Snapshot


@dataclass(frozen=True)
class StoredIds:
    """The id under which each id of a corpus is stored."""

    prefix: str = ""
    kept: Mapping[str, str] = field(default_factory=dict)
    """For an id that the corpus has changed, with its prefix, the earlier one that its entity keeps."""

    def of(self, corpus_id: str) -> str:
        """Return the stored id for an id of the corpus."""
        prefixed = self.prefix + corpus_id
        return self.kept.get(prefixed, prefixed)

    def of_all(self, corpus_ids: pa.ChunkedArray) -> pa.ChunkedArray:
        """Return the stored id for each of these, in their order."""
        prefixed = pc.binary_join_element_wise(self.prefix, corpus_ids, "")
        changed = pc.index_in(prefixed, pa.array(self.kept.keys(), pa.string()))
        return pc.coalesce(pa.array(self.kept.values(), pa.string()).take(changed), prefixed)


@dataclass(frozen=True)
class Incoming:
    """What one run of `expand` is to import."""

    corpus: Corpus
    source: str
    claim: Claim = field(default_factory=Claim)
    stored_ids: StoredIds = field(default_factory=StoredIds)

    @cached_property
    def ids(self) -> pa.ChunkedArray:
        """The ids of its entities as they are to be stored, in the order of the corpus."""
        return self.stored_ids.of_all(self.corpus.entity_columns("id")["id"])

    def check(self) -> None:
        """Refuse what no knowledge base could take."""
        if self.source == ONLINE or not self.source.strip():
            raise InputError(f"a corpus's source cannot be {self.source!r}. Give another name with --source.")
        parse(Entity, {"id": self.stored_ids.of("1"), "name": "1"}, "--id-prefix")
        for reserved in self.ids.filter(pc.starts_with(self.ids, LABEL_PREFIX)):
            check_entity_id(reserved.as_py())
        for replaced in self.corpus.read_replaced():
            check_entity_id(self.stored_ids.of(replaced.id))

    def check_unchanged(self) -> None:
        """Raise if another ingest has given the corpus other ids since they were first read."""
        if not replace(self).ids.equals(self.ids):
            raise InputError(f"{self.corpus.path} was replaced while it was being read. Repeat the command.")

    def is_own(self, source: str) -> bool:
        """Return whether this is its source, under the present name or a former one."""
        return source == self.source or self.claim.is_former(source)

    def held(self, snapshot: Snapshot, *facts: str) -> pa.Table:
        """Return the id, the source and these facts of each stored entity of its source."""
        entities = snapshot.entities("id", "source", *facts)
        sources = list(filter(self.is_own, entities["source"].unique().to_pylist()))
        return entities.filter(pc.is_in(entities["source"], pa.array(sources, pa.string())))

    def stale(self, snapshot: Snapshot) -> list[str]:
        """Return the ids of the stored entities of its source that it lacks."""
        held = self.held(snapshot)["id"]
        return held.filter(pc.invert(pc.is_in(held, self.ids))).to_pylist()


def current_rows(snapshot: Snapshot, *facts: str) -> pa.Table:
    """Return these facts of every row: of the entities, and also of redirects, marks and waiting edits."""
    batches = [part.shard.facts.select(facts).filter(part.current) for part in snapshot.parts.values()]
    return pa.Table.from_batches(batches, pa.schema([FACTS.field(name) for name in facts]))
