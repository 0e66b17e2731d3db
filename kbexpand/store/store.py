"""A knowledge base's folder, and the commits that change it.

kb.json          the format version and the fingerprint of the rows
entities.lance/  the table: the only truth
models/ID/       a copy of the model
shards/NAME/     indexes, each derived from one fragment of the table or merged from many
name-vectors/    the embeddings of names, where the table is of a format that does not keep them
"""

import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import lance
from filelock import FileLock
from lance.commit import CommitConflictError
from lance.fragment import write_fragments

from kbexpand.files.folders import Format, sync, whole_folder
from kbexpand.files.s3 import AnyPath, copy_tree, require_conditional_puts
from kbexpand.records.errors import InputError, storage_errors
from kbexpand.store.fragments import shard_name
from kbexpand.store.history import EMPTY, at_version, is_empty
from kbexpand.store.rows import Row, to_table
from kbexpand.store.shard import Shard
from kbexpand.store.shelf import shelf_of
from kbexpand.store.snapshot import SAVED_SHARD_ROWS, Position, Snapshot, by_fragment
from kbexpand.store.table import MODEL_KEY, REPAIR_KEY, TABLE, Commit, commit_of, open_table, storage_options

KB = Format("knowledge base", "kb.json", 5, made_by="kbexpand expand", unfinished=("models/", f"{TABLE}/"))

_EVERY_WRITE = 2**32 - 1
"""A fragment id that no table reaches. Lance lets commits that touch different fragments pass each other,
which could leave one id with two rows. Every commit claims to remove this one, so any two conflict."""
_LONG_UPLOAD = 2**20


@dataclass
class Change:
    """Rows to write, and ids to remove without trace, in one commit."""

    rows: Sequence[Row] = ()
    removed: Sequence[str] = ()
    ids: list[str] = field(init=False)

    def __post_init__(self) -> None:
        self.ids = [*(row.id for row in self.rows), *self.removed]


ChangePlan = Callable[[Snapshot], Change | Iterable[Change]]
"""A change that is too large for the memory comes in pieces with distinct ids. They are still one commit."""


class Head(NamedTuple):
    """What the storage held at one moment."""

    commit: Commit
    merged: frozenset[Path]


class Store:
    def __init__(self, path: AnyPath, thorough: bool = False) -> None:
        """With `thorough`, merged shards are read through even if this machine found them whole lately."""
        KB.read(path)
        # Not resolved: pointing a symbolic link elsewhere is one way to swap a knowledge base.
        self.path, self._thorough = path.absolute() if isinstance(path, Path) else path, thorough
        self.local = self.path if isinstance(self.path, Path) else self.path.cache
        """Where this machine has the model, the shards and the locks."""
        self.shelf = shelf_of(self.path)
        self.upkeep: Callable[[Store], None] | None = None
        """What follows a write, where the usual upkeep is done elsewhere."""
        self._refreshing = threading.Lock()
        open_table(self.path)  # A damaged table is refused at once.

    @property
    def fingerprint(self) -> str:
        return KB.read(self.path)["fingerprint"]

    @cached_property
    def last(self) -> Snapshot:
        """The newest version that this process has seen. Shards are fetched and mapped on first use."""
        with storage_errors(self.path):
            return Snapshot(open_table(self.path), self.shelf, self._thorough)

    def model_folder(self, model_id: str) -> Path:
        if not (folder := self.local / "models" / model_id).exists() and self.local != self.path:
            with storage_errors(self.path), whole_folder(folder) as draft:
                copy_tree(self.path / "models" / model_id, draft)
        return folder

    def configure(self, settings: Mapping[str, str]) -> None:
        """Commit settings of the table."""
        require_conditional_puts(self.path / TABLE)
        with storage_errors(self.path):
            open_table(self.path).update_config(settings)

    def look(self) -> Head:
        with storage_errors(self.path):
            return Head(commit_of(open_table(self.path)), self.shelf.merged())

    def snapshot(self, head: Head | None = None) -> Snapshot:
        """The newest version, whichever process committed it, or one at least as new as `head`.

        If the folder was replaced, it is the newest version of what now stands there.
        """
        held = self.last
        if (head or self.look()) == (held.commit, held.listed):
            return held
        with self._refreshing, storage_errors(self.path):
            held, newest = self.last, open_table(self.path)
            if (commit_of(newest), self.shelf.merged()) != (held.commit, held.listed):
                repaired = newest.config().get(REPAIR_KEY) != held.dataset.config().get(REPAIR_KEY)
                self.last = Snapshot(newest, self.shelf, self._thorough, None if repaired else held)
            return self.last

    def earlier(self, version: int) -> Snapshot:
        """A version that is still kept. Indexes that it alone needs are built again."""
        newest = self.snapshot()
        if (dataset := at_version(newest.dataset, version)) is None or MODEL_KEY not in dataset.config():
            raise InputError(
                f"version {version} has no model yet. Give a later one: see `kbexpand versions`."
            )
        with storage_errors(self.path):
            return Snapshot(dataset, self.shelf, self._thorough, newest)

    def write(self, plan: ChangePlan, source: str | None = None) -> int:
        """Commit the change that `plan` draws up from a snapshot, and return the version that holds it.

        If one of its ids, the model or the whole folder changes meanwhile, `plan` is asked again. The version
        notes `source` as its writer. If there is nothing to change, nothing is committed, and the version is
        the one that `plan` saw.
        """
        while True:
            planned_on = self.snapshot()
            planned = plan(planned_on)
            replaced: dict[str, Position] = {}
            ids: list[str] = []
            fragments: list[lance.FragmentMetadata] = []
            for change in [planned] if isinstance(planned, Change) else planned:
                ids += change.ids
                replaced |= planned_on.positions(change.ids)
                with storage_errors(self.path):
                    fragments += self._write_fragments(change.rows, planned_on)
            with storage_errors(self.path):
                if not ids:
                    if self.local == self.path:  # Whoever committed it may have died before syncing its name.
                        sync(self.local / TABLE / "_versions")
                    return planned_on.version
                version = self._commit(planned_on, ids, replaced, fragments, source)
                if version is not None:
                    self.snapshot()
                    return version

    def empty_version(self) -> int:
        """Return a version that changed nothing, for a write that had nothing to change.

        Undoing it undoes no other write. One is committed only if the newest version is not such a one, so
        repeats do not pile up.
        """
        while True:
            newest = self.snapshot()
            with storage_errors(self.path):
                version = (
                    newest.version if is_empty(newest.dataset) else self._commit(newest, [], {}, [], EMPTY)
                )
            if version is not None:
                return version

    def _commit(
        self,
        planned_on: Snapshot,
        ids: Sequence[str],
        replaced: Mapping[str, Position],
        fragments: list[lance.FragmentMetadata],
        source: str | None,
    ) -> int | None:
        """Return the new version, or None if the write must be planned again."""
        require_conditional_puts(self.path / TABLE)
        # The conflict rule keeps writes correct. Taking turns keeps a long one from losing every race.
        with FileLock(self.local / "commit.lock"):
            while (now := self.snapshot()) is planned_on or (
                now.model_id == planned_on.model_id and now.positions(ids) == replaced
            ):
                if not all((self.path / TABLE / "data" / f.files[0].path).is_file() for f in fragments):
                    break  # They went with the folder, which was replaced meanwhile.
                try:
                    return self._swap(now, replaced, fragments, source)
                except CommitConflictError:
                    continue
        saved = (fragment for fragment in fragments if fragment.physical_rows >= SAVED_SHARD_ROWS)
        self.shelf.remove(self.shelf.root / shard_name(fragment) for fragment in saved)
        return None

    def _write_fragments(self, rows: Sequence[Row], snapshot: Snapshot) -> list[lance.FragmentMetadata]:
        if not rows:
            return []
        needed = max(row.first_format for row in rows)
        if needed > 1:
            KB.upgrade(self.path, needed)
        table = to_table(rows, snapshot.dataset.schema, self.fingerprint)
        options = storage_options(self.path, long := table.nbytes > _LONG_UPLOAD and self.local != self.path)
        dataset = open_table(self.path, uploading=True) if long else snapshot.dataset
        (fragment,) = write_fragments(table, dataset, max_rows_per_file=len(rows), storage_options=options)
        if len(rows) >= SAVED_SHARD_ROWS:
            Shard.build(rows, snapshot.width).save(folder := self.shelf.root / shard_name(fragment))
            self.shelf.share(folder)
        return [fragment]

    def _swap(
        self,
        now: Snapshot,
        replaced: Mapping[str, Position],
        added: list[lance.FragmentMetadata],
        source: str | None,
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
        committed = lance.LanceDataset.commit(
            now.dataset, operation, now.version, storage_options=options, commit_message=source
        )
        saved = (now.fragments[n] for n in emptied if len(now.fragments[n].current) >= SAVED_SHARD_ROWS)
        self.shelf.remove(self.shelf.root / fragment.name for fragment in saved)
        return committed.version
