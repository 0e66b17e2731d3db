"""A knowledge base's folder, and the commits that change it.

kb.json          the format version and the fingerprint of the rows
entities.lance/  the table: the only truth
models/ID/       a copy of the model
shards/NAME/     indexes, each derived from one fragment of the table or merged from many
"""

import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import lance
from filelock import FileLock
from lance.commit import CommitConflictError
from lance.fragment import write_fragments

from kbexpand.errors import storage_errors
from kbexpand.folders import Format, sync, whole_folder
from kbexpand.s3 import AnyPath, S3Path, copy_tree
from kbexpand.store.fragments import shard_name
from kbexpand.store.rows import Row, to_table
from kbexpand.store.shard import Shard
from kbexpand.store.shelf import S3Shelf, Shelf
from kbexpand.store.snapshot import SAVED_SHARD_ROWS, Position, Snapshot, by_fragment
from kbexpand.store.table import REPAIR_KEY, TABLE, open_table, storage_options

KB = Format("knowledge base", "kb.json", 2, made_by="kbexpand expand", unfinished=("models/", f"{TABLE}/"))

_EVERY_WRITE = 2**32 - 1
"""A fragment id that no table reaches. Lance lets commits that touch different fragments pass each other,
which could leave one id with two rows. Every commit claims to remove this one, so any two conflict."""


@dataclass
class Change:
    """Rows to write, and ids to remove without trace, in one commit."""

    rows: Sequence[Row] = ()
    removed: Sequence[str] = ()
    ids: list[str] = field(init=False)

    def __post_init__(self) -> None:
        self.ids = [*(row.id for row in self.rows), *self.removed]


class Head(NamedTuple):
    """What the storage held at one moment."""

    version: int
    merged: frozenset[Path]
    went_back: bool
    """Whether a version that this reader had is gone, as after a repair."""


class Store:
    def __init__(self, path: AnyPath, thorough: bool = False) -> None:
        """With `thorough`, merged shards too are read through and checked before their first use."""
        self.fingerprint: str = KB.read(path)["fingerprint"]
        self.path, self._thorough = path.resolve(), thorough
        self.local = self.path if isinstance(self.path, Path) else self.path.cache
        """Where this machine has the model, the shards and the locks."""
        shards, root = self.path / "shards", self.local / "shards"
        self.shelf = S3Shelf(root, shards) if isinstance(shards, S3Path) else Shelf(root)
        self.upkeep: Callable[[Store], None] | None = None
        """What follows a write, where the usual upkeep is done elsewhere."""
        self._refreshing = threading.Lock()
        self._opened = open_table(self.path)

    @cached_property
    def last(self) -> Snapshot:
        """The newest version that this process has seen. Shards are fetched and mapped on first use."""
        with storage_errors(self.path):
            newest = self._opened.checkout_version(self._opened.latest_version)
            return Snapshot(newest, self.shelf, self._thorough)

    def model_folder(self, model_id: str) -> Path:
        if not (folder := self.local / "models" / model_id).exists() and self.local != self.path:
            with storage_errors(self.path), whole_folder(folder) as draft:
                copy_tree(self.path / "models" / model_id, draft)
        return folder

    def configure(self, settings: Mapping[str, str]) -> None:
        """Commit settings of the table."""
        with storage_errors(self.path):
            open_table(self.path).update_config(settings)

    def look(self) -> Head:
        held = self.last
        with storage_errors(self.path):
            version = held.dataset.latest_version
            return Head(version, self.shelf.merged(), version < held.version)

    def snapshot(self, head: Head | None = None) -> Snapshot:
        """The newest version, whichever process committed it, or one at least as new as `head`."""
        head = head or self.look()
        with self._refreshing, storage_errors(self.path):
            held = self.last
            newer = head.version > held.version
            dataset = held.dataset.checkout_version(head.version) if newer else held.dataset
            if head.went_back or dataset.config().get(REPAIR_KEY) != held.dataset.config().get(REPAIR_KEY):
                self.last = Snapshot(open_table(self.path), self.shelf, self._thorough)
            elif newer or head.merged != held.listed:
                self.last = Snapshot(dataset, self.shelf, self._thorough, held)
            return self.last

    def write(self, plan: Callable[[Snapshot], Change]) -> int:
        """Commit the change that `plan` draws up from a snapshot, and return the version that holds it.

        If another writer changes one of its ids meanwhile, `plan` is asked again.
        """
        while True:
            planned_on = self.snapshot()
            change = plan(planned_on)
            with storage_errors(self.path):
                if not change.ids:
                    if self.local == self.path:  # Whoever committed it may have died before syncing its name.
                        sync(self.local / TABLE / "_versions")
                    return planned_on.version
                if (version := self._commit(change, planned_on)) is not None:
                    self.snapshot(Head(version, self.last.listed, went_back=False))
                    return version

    def _commit(self, change: Change, planned_on: Snapshot) -> int | None:
        if any(row.redirect for row in change.rows):  # Format 1 has none, and its readers would fail on one.
            KB.upgrade(self.path)
        replaced = planned_on.positions(change.ids)
        fragments = self._write_fragments(change.rows, planned_on)
        # The conflict rule keeps writes correct. Taking turns keeps a long one from losing every race.
        with FileLock(self.local / "commit.lock"):
            while (now := self.snapshot()) is planned_on or now.positions(change.ids) == replaced:
                try:
                    return self._swap(now, replaced, fragments)
                except CommitConflictError:
                    continue
        if len(change.rows) >= SAVED_SHARD_ROWS:
            self.shelf.remove(self.shelf.root / shard_name(fragment) for fragment in fragments)
        return None

    def _write_fragments(self, rows: Sequence[Row], snapshot: Snapshot) -> list[lance.FragmentMetadata]:
        if not rows:
            return []
        table, options = to_table(rows, snapshot.width, self.fingerprint), storage_options(self.path)
        (fragment,) = write_fragments(
            table, snapshot.dataset, max_rows_per_file=len(rows), storage_options=options
        )
        if len(rows) >= SAVED_SHARD_ROWS:
            Shard.build(rows, snapshot.width).save(folder := self.shelf.root / shard_name(fragment))
            self.shelf.share(folder)
        return [fragment]

    def _swap(
        self, now: Snapshot, replaced: Mapping[str, Position], added: list[lance.FragmentMetadata]
    ) -> int:
        emptied, shrunk = [], []
        for number, offsets in by_fragment(replaced.values()).items():
            fragment = now.dataset.get_fragment(number)
            if len(offsets) + fragment.num_deletions == fragment.physical_rows:
                emptied.append(number)
            else:
                shrunk.append(fragment.delete_rows(offsets))
        operation = lance.LanceOperation.Update([*emptied, _EVERY_WRITE], shrunk, added)
        options = storage_options(self.path)
        committed = lance.LanceDataset.commit(now.dataset, operation, now.version, storage_options=options)
        saved = (now.fragments[n] for n in emptied if len(now.fragments[n].current) >= SAVED_SHARD_ROWS)
        self.shelf.remove(self.shelf.root / fragment.name for fragment in saved)
        return committed.version
