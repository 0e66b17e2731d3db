"""Copying a knowledge base to another model, round by round, while it is being written to."""

from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile

import lance
import pyarrow as pa

from kbexpand.files.s3 import AnyPath
from kbexpand.kb.install import InstalledModel
from kbexpand.kb.row_encoder import RowEncoder
from kbexpand.records.core import Record
from kbexpand.records.errors import InputError
from kbexpand.store.history import at_version, committed_at, descends_from, history_of, kept_versions, rows_at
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
    history: str = ""
    """That of version `until`. The first releases noted none."""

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
            found.history = _history_before(newest, found.until, _noted_at(snapshot.dataset))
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
        copy.configure({_KEY: self.model_dump_json()})


def _noted_at(copy: lance.LanceDataset) -> float:
    """When the copy's present note was committed, as far as the versions that it keeps can tell."""
    noted = copy.config()[_KEY]
    versions = (copy.checkout_version(version) for version in reversed(kept_versions(copy)))
    return min(map(committed_at, takewhile(lambda version: version.config().get(_KEY) == noted, versions)))


def _history_before(origin: lance.LanceDataset, version: int, moment: float) -> str:
    """For a note with no history: a version that was committed after the note is not the one it means."""
    if version in kept_versions(origin) and committed_at(meant := origin.checkout_version(version)) <= moment:
        return history_of(meant)
    return ""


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
        versions.check(newest)
        was = rows_at(at_version(newest, versions.since), changes["before"])
        becomes = rows_at(at_version(newest, versions.until), changes["after"])
        replayed = replay(self._store, was, becomes, self._encoder.encode_rows)
        compact(self._store)
        return replayed
