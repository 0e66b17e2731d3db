"""A corpus on its way into a knowledge base: the source that it is filed under, and the ids that it gets."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from kbexpand.records.core import Entity, parse
from kbexpand.records.errors import InputError
from kbexpand.records.labels import LABEL_PREFIX, check_entity_id
from kbexpand.sources.corpus import Corpus
from kbexpand.store.rows import ONLINE
from kbexpand.store.snapshot import Snapshot

_NO_IMPORT = (ONLINE, "")
"""The sources of rows that no import wrote. Labels wait for their entity in a row of no source."""


@dataclass(frozen=True)
class Claim:
    """The other sources whose ids an import may write, each by its name or by a pattern as in a shell."""

    taken_over: tuple[str, ...] = ()
    """Their ids that the file has become its source's. They keep their other ids."""
    former: tuple[str, ...] = ()
    """Earlier names of the file's source. A sync also removes their ids that the file lacks."""

    def is_former(self, source: str) -> bool:
        """Return whether this is an earlier name of the source that is being imported."""
        return source not in _NO_IMPORT and any(_matches(source, name) for name in self.former)

    def forbids(self, importing: str, holder: str) -> bool:
        """Return whether a write from the source `importing` must leave the rows of `holder` alone."""
        if importing == ONLINE or holder in (importing, *_NO_IMPORT):
            return False
        return not any(_matches(holder, name) for name in self.taken_over + self.former)


def _matches(source: str, name: str) -> bool:
    """Return whether `name` is this source's name, or a pattern that fits it."""
    return source == name or fnmatchcase(source, name)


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

    def is_its_source(self, source: str) -> bool:
        """Return whether this is its source, under the present name or a former one."""
        return source == self.source or self.claim.is_former(source)

    def held(self, snapshot: Snapshot, *facts: str) -> pa.Table:
        """Return the id, the source and these facts of each stored entity of its source."""
        return from_sources(snapshot.entities("id", "source", *facts), self.is_its_source)

    def stale(self, snapshot: Snapshot) -> list[str]:
        """Return the ids of the stored entities of its source that it lacks."""
        held = self.held(snapshot)["id"]
        return held.filter(pc.invert(pc.is_in(held, self.ids))).to_pylist()


def from_sources(rows: pa.Table, is_wanted: Callable[[str], bool]) -> pa.Table:
    """Return those of these rows whose `source` passes a test."""
    sources = list(filter(is_wanted, rows["source"].unique().to_pylist()))
    return rows.filter(pc.is_in(rows["source"], pa.array(sources, pa.string())))
