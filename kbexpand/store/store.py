"""A knowledge base's folder, and the commits that change it.

kb.json          the format version and the fingerprint of the rows
entities.lance/  the table: the only truth
models/ID/       a copy of the model
shards/NAME/     indexes, each derived from one fragment of the table or merged from many
"""

import shutil
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import lance
from filelock import FileLock
from lance.commit import CommitConflictError
from lance.fragment import write_fragments

from kbexpand.errors import InputError
from kbexpand.folders import Format, whole_folder
from kbexpand.store.rows import Row, schema, to_table
from kbexpand.store.shard import Shard
from kbexpand.store.snapshot import (
    MODEL_KEY,
    SAVED_SHARD_ROWS,
    Position,
    Snapshot,
    by_fragment,
    published,
    shard_name,
)

KB = Format("knowledge base", "kb.json", version=2, made_by="kbexpand expand")

_DURABLE = {"local_fsync": "true"}  # Lance does not fsync by default.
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


class Store:
    def __init__(self, path: Path) -> None:
        self.fingerprint: str = KB.read(path)["fingerprint"]
        self.path = path.resolve()
        self.shards = self.path / "shards"
        self.upkeep: Callable[[Store], None] | None = None
        """What follows a write, where the usual upkeep is done elsewhere."""
        self._refreshing = threading.Lock()
        try:
            dataset = lance.dataset(self.path / "entities.lance", storage_options=_DURABLE)
        except (OSError, ValueError) as error:
            raise InputError(f"the table in {path} is damaged ({error}). Restore it from a copy.") from None
        self._snapshot = Snapshot(dataset, self.shards)

    @classmethod
    def create(cls, path: Path, model: Path, model_id: str, fingerprint: str, width: int) -> None:
        """Make an empty knowledge base with a copy of the model in this folder."""
        KB.check_target(path)
        with whole_folder(path) as draft:
            shutil.copytree(model, draft / "models" / model_id)
            empty = schema(width).empty_table()
            dataset = lance.write_dataset(empty, draft / "entities.lance", data_storage_version="2.2")
            dataset.update_config({MODEL_KEY: model_id})
            KB.write(draft, fingerprint=fingerprint)

    def model_folder(self, model_id: str) -> Path:
        return self.path / "models" / model_id

    def install_model(self, model: Path, model_id: str) -> None:
        """Switch to another model that makes the same rows."""
        with whole_folder(self.model_folder(model_id)) as draft:
            shutil.copytree(model, draft, dirs_exist_ok=True)
        lance.dataset(self.path / "entities.lance", storage_options=_DURABLE).update_config(
            {MODEL_KEY: model_id}
        )

    def snapshot(self) -> Snapshot:
        """The newest version, whichever process committed it."""
        with self._refreshing:
            dataset = self._snapshot.dataset
            if (latest := dataset.latest_version) != self._snapshot.version:
                dataset = dataset.checkout_version(latest)
            if dataset is not self._snapshot.dataset or published(self.shards) != self._snapshot.listed:
                self._snapshot = Snapshot(dataset, self.shards, self._snapshot)
            return self._snapshot

    def write(self, plan: Callable[[Snapshot], Change]) -> int:
        """Commit the change that `plan` draws up from a snapshot, and return the version that holds it.

        If another writer changes one of its ids meanwhile, `plan` is asked again.
        """
        while True:
            planned_on = self.snapshot()
            change = plan(planned_on)
            if not change.ids:
                return planned_on.version
            if (version := self._commit(change, planned_on)) is not None:
                return version

    def _commit(self, change: Change, planned_on: Snapshot) -> int | None:
        if any(row.redirect for row in change.rows):  # Format 1 has none, and its readers would fail on one.
            KB.upgrade(self.path)
        replaced = planned_on.positions(change.ids)
        fragments = self._write_fragments(change.rows, planned_on)
        # The conflict rule keeps writes correct. Taking turns keeps a long one from losing every race.
        with FileLock(self.path / "commit.lock"):
            while (now := self.snapshot()) is planned_on or now.positions(change.ids) == replaced:
                try:
                    return self._swap(now, replaced, fragments)
                except CommitConflictError:
                    continue
        for fragment in fragments:
            shutil.rmtree(self.shards / shard_name(fragment), ignore_errors=True)
        return None

    def _write_fragments(self, rows: Sequence[Row], snapshot: Snapshot) -> list[lance.FragmentMetadata]:
        if not rows:
            return []
        table = to_table(rows, snapshot.width, self.fingerprint)
        (fragment,) = write_fragments(
            table, snapshot.dataset, max_rows_per_file=len(rows), storage_options=_DURABLE
        )
        if len(rows) >= SAVED_SHARD_ROWS:
            Shard.build(rows, snapshot.width).save(self.shards / shard_name(fragment))
        return [fragment]

    def _swap(
        self, now: Snapshot, replaced: Mapping[str, Position], added: list[lance.FragmentMetadata]
    ) -> int:
        emptied, shrunk = [], []
        for number, offsets in by_fragment(replaced.values()).items():
            if (rest := now.dataset.get_fragment(number).delete_rows(offsets)) is None:
                emptied.append(number)
            else:
                shrunk.append(rest)
        operation = lance.LanceOperation.Update([*emptied, _EVERY_WRITE], shrunk, added)
        committed = lance.LanceDataset.commit(now.dataset, operation, now.version, storage_options=_DURABLE)
        for number in emptied:  # Readers that have mapped these files keep them.
            shutil.rmtree(self.shards / now.fragments[number].name, ignore_errors=True)
        return committed.version
