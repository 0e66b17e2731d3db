"""Copying a knowledge base to another model, round by round, while it is being written to."""

from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa

from kbexpand.files.s3 import AnyPath
from kbexpand.kb.install import InstalledModel
from kbexpand.kb.row_encoder import RowEncoder
from kbexpand.records.core import Record
from kbexpand.records.errors import InputError
from kbexpand.store.history import at_version, rows_at
from kbexpand.store.replay import ROWS_IN_COMMIT, Replayed, in_commits, replay
from kbexpand.store.store import Store
from kbexpand.store.table import open_table
from kbexpand.store.upkeep import commit_factor, compact

_KEY = "kbexpand.copy"


class Round(Record):
    """The copy holds `origin` as of version `since`, and is being brought to `until`."""

    origin: str
    since: int = 0
    until: int = 0

    @classmethod
    def of(cls, copy: Store, origin: AnyPath) -> "Round":
        snapshot = copy.snapshot()
        noted = snapshot.dataset.config().get(_KEY)
        found = cls.model_validate_json(noted) if noted else cls(origin=str(origin))
        if found.origin != str(origin) or (snapshot.fragments and not noted):
            raise InputError(f"{copy.path} is not a copy of {origin}. Give a new path as --out.")
        return found

    def note(self, copy: Store) -> None:
        copy.configure({_KEY: self.model_dump_json()})


@dataclass(frozen=True)
class Chunk:
    """Some of a round's differences, which are copied in one commit."""

    versions: Round
    changes: pa.Table

    def __len__(self) -> int:
        return len(self.changes)


def chunks(versions: Round, changes: pa.Table, size: int) -> list[Chunk]:
    rows = min(size, ROWS_IN_COMMIT * commit_factor(len(changes)))
    return [Chunk(versions, some) for some in in_commits(changes, rows)]


@dataclass
class RowCopier:
    """Opens both on first use, so it can be sent to a worker before that."""

    origin: AnyPath
    copy: AnyPath

    @cached_property
    def _store(self) -> Store:
        return Store(self.copy)

    @cached_property
    def _encoder(self) -> RowEncoder:
        return InstalledModel(self._store).encoder(self._store.last)

    def __call__(self, chunk: Chunk) -> Replayed:
        versions, changes, newest = chunk.versions, chunk.changes, open_table(self.origin)
        was = rows_at(at_version(newest, versions.since), changes["before"])
        becomes = rows_at(at_version(newest, versions.until), changes["after"])
        replayed = replay(self._store, was, becomes, self._encoder.encode_rows)
        compact(self._store)
        return replayed
