"""A knowledge base's folder, and the commits that change it.

kb.json          the format version and the fingerprint of the rows
entities.lance/  the table: the only truth
models/ID/       a copy of the model
shards/NAME/     indexes, each derived from one fragment of the table or merged from many
"""

import json
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import lance
from filelock import FileLock
from lance.commit import CommitConflictError
from lance.fragment import write_fragments

from kbexpand.files.folders import Format, sync, whole_folder
from kbexpand.files.hard_links import share_with_equal_file
from kbexpand.files.s3 import AnyPath, S3Path, copy_tree, require_conditional_puts
from kbexpand.records.errors import InputError, storage_errors
from kbexpand.store.history import EMPTY, at_version, is_empty
from kbexpand.store.rows import Row, to_table
from kbexpand.store.shard import Shard
from kbexpand.store.shard_folders import shard_folders_of
from kbexpand.store.snapshot import SAVED_SHARD_ROWS, Position, Snapshot, shard_name
from kbexpand.store.table import (
    MODEL_KEY,
    REPAIR_KEY,
    TABLE,
    VERSIONS,
    Commit,
    history_of,
    newest_commit,
    open_table,
    storage_options,
)

KB = Format("knowledge base", "kb.json", 5, made_by="kbexpand expand", unfinished=("models/", f"{TABLE}/"))

ROWS_IN_COMMIT = 10_000
"""So many rows are held in memory at once."""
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


@dataclass
class _Draft:
    """A write whose files are stored, and which is yet to be committed."""

    planned_on: Snapshot
    source: str | None
    ids: list[str] = field(default_factory=list)
    replaced: dict[str, Position] = field(default_factory=dict)
    fragments: list[lance.FragmentMetadata] = field(default_factory=list)
    tail: dict[str, Shard] = field(default_factory=dict)
    """The shards of its small fragments, so that those need not be read back."""


class Store:
    """An open knowledge base's table. It follows the commits of every process."""

    def __init__(self, path: AnyPath, thorough: bool = False) -> None:
        """With `thorough`, merged shards are read through even if this machine found them whole lately."""
        KB.read(path)
        # Not resolved: pointing a symbolic link elsewhere is one way to swap a knowledge base.
        self.path = path.absolute() if isinstance(path, Path) else path
        self.local = self.path if isinstance(self.path, Path) else self.path.cache
        """Where this machine has the model, the shards and the locks."""
        self.shards = shard_folders_of(self.path)
        self.upkeep: Callable[[Store], None] | None = None
        """What follows a write, where the usual upkeep is done elsewhere."""
        self._thorough = thorough
        self._refreshing = threading.Lock()
        self._current_at: Head | None = None
        """While the storage holds this, `last` is the newest version."""
        self._fingerprints: dict[str, str] = {}
        """By the history of the last commit that was made here, what the manifest then said."""
        open_table(self.path)  # A damaged table is refused at once.

    @property
    def fingerprint(self) -> str:
        """That of the model which makes the rows."""
        return KB.read(self.path)["fingerprint"]

    @cached_property
    def last(self) -> Snapshot:
        """The newest version that this process has seen. Shards are fetched and mapped on first use."""
        with storage_errors(self.path):
            return Snapshot(open_table(self.path), self.shards, self._thorough)

    def model_folder(self, model_id: str) -> Path:
        """Return this machine's folder of an installed model."""
        folder = self.local / "models" / model_id
        if self.local != self.path and not folder.exists():
            with storage_errors(self.path):
                copy_model(self.path / "models" / model_id, folder)
                share_public_base(folder)
        return folder

    def install_model(self, model: Path, model_id: str) -> None:
        """Switch to another model that makes the same rows."""
        copy_model(model, self.path / "models" / model_id)
        share_public_base(self.path / "models" / model_id)
        self.configure({MODEL_KEY: model_id})

    def configure(self, settings: Mapping[str, str]) -> None:
        """Commit settings of the table."""
        require_conditional_puts(self.path / TABLE)
        with storage_errors(self.path):
            open_table(self.path).update_config(settings)

    def look(self) -> Head:
        """Ask the storage what it holds now."""
        with storage_errors(self.path):
            return Head(newest_commit(self.path), self.shards.merged())

    def snapshot(self, head: Head | None = None) -> Snapshot:
        """Return the newest version, whichever process committed it, or one at least as new as `head`.

        If the folder was replaced, it is the newest version of what now stands there.
        """
        head = head or self.look()
        if head != self._current_at:
            with self._refreshing, storage_errors(self.path):
                self._move_to(head)
        return self.last

    def _move_to(
        self, head: Head, dataset: lance.LanceDataset | None = None, built: Mapping[str, Shard] | None = None
    ) -> None:
        held = self.last
        if head.commit.version < held.version:  # Another thread has overtaken it, or a backup was restored.
            head = self.look()
        if head == self._current_at:
            return
        if dataset is None:
            dataset = open_table(self.path, head.commit.version if isinstance(self.path, S3Path) else None)
        if (history_of(dataset), self.shards.merged()) != (held.history, held.listed):
            repaired = dataset.config().get(REPAIR_KEY) != held.dataset.config().get(REPAIR_KEY)
            self.last = Snapshot(dataset, self.shards, self._thorough, None if repaired else held, built)
        self._current_at = Head(head.commit, self.last.listed)

    def earlier(self, version: int) -> Snapshot:
        """Return a version that is still kept. Indexes that it alone needs are built again."""
        newest = self.snapshot()
        dataset = at_version(newest.dataset, version)
        if dataset is None or MODEL_KEY not in dataset.config():
            raise InputError(
                f"version {version} has no model yet. Give a later one: see `kbexpand versions`."
            )
        with storage_errors(self.path):
            return Snapshot(dataset, self.shards, self._thorough, newest)

    def write(self, plan: ChangePlan, source: str | None = None) -> int:
        """Commit the change that `plan` draws up from a snapshot, and return the version that holds it.

        If one of its ids, the model or the whole folder changes meanwhile, `plan` is asked again. The version
        notes `source` as its writer. If there is nothing to change, nothing is committed, and the version is
        the one that `plan` saw.
        """
        while True:
            draft = _Draft(self.snapshot(), source)
            planned = plan(draft.planned_on)
            for change in [planned] if isinstance(planned, Change) else planned:
                draft.ids += change.ids
                draft.replaced |= draft.planned_on.positions(change.ids)
                with storage_errors(self.path):
                    self._write_fragments(change.rows, draft)
            with storage_errors(self.path):
                if not draft.ids:
                    if isinstance(self.path, Path):  # Its writer may have died before syncing its name.
                        sync(self.path / VERSIONS)
                    return draft.planned_on.version
                version = self._commit(draft)
            if version is not None:
                return version

    def empty_version(self) -> int:
        """Return a version that changed nothing, for a write that had nothing to change.

        Undoing it undoes no other write. One is committed only if the newest version is not such a one, so
        repeats do not pile up.
        """
        while True:
            newest = self.snapshot()
            with storage_errors(self.path):
                version = newest.version if is_empty(newest.dataset) else self._commit(_Draft(newest, EMPTY))
            if version is not None:
                return version

    def _fingerprint_for_writing(self, snapshot: Snapshot) -> str:
        """Mark the folder as being of the present format, or refuse it if a later release has marked it.

        The manifest is read only if another process has committed since this one did.
        """
        fingerprint = self._fingerprints.get(snapshot.history)
        if fingerprint is None:
            manifest = KB.read(self.path)
            if manifest.pop("format_version") < KB.version:
                KB.write(self.path, **manifest)
            fingerprint = manifest["fingerprint"]
            self._fingerprints = {snapshot.history: fingerprint}
        return fingerprint

    def _write_fragments(self, rows: Sequence[Row], draft: _Draft) -> None:
        if not rows:
            return
        snapshot = draft.planned_on
        table = to_table(rows, snapshot.dataset.schema, self._fingerprint_for_writing(snapshot))
        is_long = table.nbytes > _LONG_UPLOAD and self.local != self.path
        dataset = open_table(self.path, uploading=True) if is_long else snapshot.dataset
        options = storage_options(self.path, uploading=is_long)
        (fragment,) = write_fragments(table, dataset, max_rows_per_file=len(rows), storage_options=options)
        draft.fragments.append(fragment)
        shard = Shard.build(rows, snapshot.width)
        if len(rows) < SAVED_SHARD_ROWS:
            draft.tail[shard_name(fragment)] = shard
            return
        folder = self.shards.root / shard_name(fragment)
        shard.save(folder)
        self.shards.share(folder)

    def _commit(self, draft: _Draft) -> int | None:
        """Return the new version, or None if the write must be planned again."""
        require_conditional_puts(self.path / TABLE)
        # The conflict rule keeps writes correct. Taking turns keeps a long one from losing every race.
        with FileLock(self.local / "commit.lock"):
            while True:
                now = self.snapshot()
                if not self._still_applies(draft, now):
                    break
                with suppress(CommitConflictError):
                    return self._swap(draft, now)
        saved = set(map(shard_name, draft.fragments)) - draft.tail.keys()
        self.shards.remove(self.shards.root / name for name in saved)
        return None

    def _still_applies(self, draft: _Draft, now: Snapshot) -> bool:
        if now is not draft.planned_on:
            if now.model_id != draft.planned_on.model_id or now.positions(draft.ids) != draft.replaced:
                return False
        elif isinstance(self.path, S3Path) and len(draft.fragments) == len(draft.tail) == 1:
            return True  # Its one file was stored a moment ago, and S3 cannot swap a folder so soon.
        # If the folder was replaced meanwhile, the files have gone with it.
        return all((self.path / TABLE / "data" / added.files[0].path).is_file() for added in draft.fragments)

    def _swap(self, draft: _Draft, now: Snapshot) -> int:
        offsets = defaultdict(list)
        for position in sorted(set(draft.replaced.values())):
            offsets[position.fragment].append(position.offset)
        emptied = []
        shrunk = []
        for number, replaced in offsets.items():
            fragment = now.dataset.get_fragment(number)
            if len(replaced) + fragment.num_deletions == fragment.physical_rows:
                emptied.append(number)
            else:
                shrunk.append(fragment.delete_rows(replaced))
        operation = lance.LanceOperation.Update([*emptied, _EVERY_WRITE], shrunk, draft.fragments)
        options = storage_options(self.path)
        committed = lance.LanceDataset.commit(
            now.dataset, operation, now.version, storage_options=options, commit_message=draft.source
        )
        saved = (now.fragments[n] for n in emptied if len(now.fragments[n].current) >= SAVED_SHARD_ROWS)
        self.shards.remove(self.shards.root / fragment.name for fragment in saved)
        if committed.version == now.version + 1 and now.history in self._fingerprints:
            self._fingerprints = {history_of(committed): self._fingerprint_for_writing(now)}
        self._take_up(committed, draft.tail)
        return committed.version

    def _take_up(self, committed: lance.LanceDataset, tail: Mapping[str, Shard]) -> None:
        """Move to a version that was just committed here. In S3 that saves reading it back."""
        head = self.look()
        with self._refreshing:
            is_newest = self.last.version < committed.version == head.commit.version
            self._move_to(head, committed if is_newest and isinstance(self.path, S3Path) else None, tail)


def copy_model(model: AnyPath, target: AnyPath) -> None:
    """Copy a model's folder. In S3 it appears file by file, but is not read until a commit names it."""
    if isinstance(target, S3Path):
        copy_tree(model, target)
        return
    with whole_folder(target) as draft:
        copy_tree(model, draft)


def share_public_base(model: AnyPath) -> None:
    """Keep one copy on a disk of an untrained model from the hub, however many knowledge bases have it."""
    if isinstance(model, S3Path):
        return
    config = json.loads((model / "model.json").read_bytes()).get("config")
    if config and not config["trained"] and not Path(config["base"]).exists():
        for name in ("model.safetensors", "tokenizer.json"):
            share_with_equal_file(model / name, f"{model.name}-{name}")
