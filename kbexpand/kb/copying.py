"""Copying a knowledge base to another model, round by round, while it is being written to."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import lance
import pyarrow as pa

from kbexpand.files.s3 import AnyPath
from kbexpand.kb.install import InstalledModel
from kbexpand.kb.row_encoder import RowEncoder
from kbexpand.migrations.copies import history_of_unnoted
from kbexpand.records.core import Record, to_json
from kbexpand.records.errors import InputError
from kbexpand.store.history import at_version, descends_from, rows_at
from kbexpand.store.rows import Row
from kbexpand.store.snapshot import Snapshot
from kbexpand.store.store import ROWS_IN_COMMIT, Change, Store
from kbexpand.store.table import history_of, open_table
from kbexpand.store.upkeep import commit_factor, compact

_KEY = "kbexpand.copy"


class Round(Record):
    """The copy holds `origin` as of version `since`, and is being brought to `until`."""

    origin: str
    since: int = 0
    until: int = 0
    history: str = ""
    """That of version `until`."""

    @classmethod
    def of(cls, copy: Store, origin: AnyPath) -> "Round":
        """Return the round that `copy` has reached, or refuse it if it is no copy of what `origin` now is."""
        snapshot = copy.snapshot()
        noted = snapshot.dataset.config().get(_KEY)
        found = cls.model_validate_json(noted) if noted else cls(origin=str(origin))
        if found.origin != str(origin) or (snapshot.fragments and not noted):
            raise InputError(f"{copy.path} is not a copy of {origin}. Give a new path as --out.")
        newest = open_table(origin)
        if found.until and not found.history:
            found.history = history_of_unnoted(newest, found.until, snapshot.dataset, _KEY)
        found.check(newest)
        return found

    def check(self, newest: lance.LanceDataset) -> None:
        """Refuse an origin whose newest version was not written on top of the one that is being copied."""
        if not descends_from(newest, self.history, self.until):
            raise InputError(
                f"the copy was made of version {self.until} of {self.origin}, which has since been restored "
                "or rebuilt, or no longer keeps that version. Give a new path as --out."
            )

    def next(self, newest: lance.LanceDataset) -> "Round":
        """Return the round that brings the copy from this one's end to the newest version."""
        return Round(origin=self.origin, since=self.until, until=newest.version, history=history_of(newest))

    def note(self, copy: Store) -> None:
        """Commit it to the copy, so that a killed job goes on from there."""
        copy.configure({_KEY: self.model_dump_json()})


@dataclass(frozen=True)
class Chunk:
    """Some of a round's differences, which are copied in one commit."""

    versions: Round
    changes: pa.Table

    def __len__(self) -> int:
        return len(self.changes)


def chunks(versions: Round, changes: pa.Table, size: int) -> list[Chunk]:
    """Return the differences in chunks of at most `size`."""
    rows = min(size, ROWS_IN_COMMIT * commit_factor(len(changes)))
    numbers = (pa.arange(start, min(start + rows, len(changes))) for start in range(0, len(changes), rows))
    return [Chunk(versions, changes.take(some)) for some in numbers]  # A pickled slice would carry it all.


@dataclass
class Copied:
    """How many rows were written, and the ids that were left alone because the copy has changed them too."""

    written: int = 0
    kept: list[str] = field(default_factory=list)


@dataclass
class RowCopier:
    """It opens both knowledge bases on first use, so it can be sent to a worker before that."""

    origin: AnyPath
    copy: AnyPath

    @cached_property
    def _store(self) -> Store:
        return Store(self.copy)

    @cached_property
    def _encoder(self) -> RowEncoder:
        return InstalledModel(self._store).encoder(self._store.last)

    def __call__(self, chunk: Chunk) -> Copied:
        """In one commit, give each id that is still as it was the row that it has become, or none."""
        newest = open_table(self.origin)
        chunk.versions.check(newest)
        was = rows_at(at_version(newest, chunk.versions.since), chunk.changes["before"])
        becomes = rows_at(at_version(newest, chunk.versions.until), chunk.changes["after"])
        ids = list(becomes | was)
        copied = Copied()

        def plan(snapshot: Snapshot) -> Change:
            held = snapshot.get(ids)
            differing = [id_ for id_ in ids if _content(held, id_) != _content(becomes, id_)]
            due = dict.fromkeys(id_ for id_ in differing if _content(held, id_) == _content(was, id_))
            copied.written = len(due)
            copied.kept = [id_ for id_ in differing if id_ not in due]
            rows = self._encoder.encode_rows([becomes[id_] for id_ in due if id_ in becomes])
            return Change(rows, [id_ for id_ in due if id_ not in becomes])

        self._store.write(plan)
        compact(self._store)
        return copied


def _content(rows: Mapping[str, Row], id_: str) -> tuple[str, str] | None:
    row = rows.get(id_)
    if row is None:
        return None
    return row.source, to_json(row.record) if row.record else ""
