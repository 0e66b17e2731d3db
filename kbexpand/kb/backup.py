"""Copying one whole version of a knowledge base while it is served and written to. It imports no torch."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import lance
import pyarrow.compute as pc

from kbexpand.files.folders import whole_folder
from kbexpand.files.locks import locked
from kbexpand.files.outputs import check_outside_knowledge_bases
from kbexpand.files.s3 import (
    PROBE,
    AnyPath,
    S3Path,
    copy_file,
    copy_tree,
    on_this_machine,
    remove_tree,
    require_conditional_puts,
)
from kbexpand.model.manifest import MODEL, model_faults
from kbexpand.records.errors import Damaged, InputError, storage_errors
from kbexpand.store.history import holding
from kbexpand.store.shard_folders import ShardFolders, is_intact, shard_folders_of
from kbexpand.store.snapshot import Snapshot
from kbexpand.store.store import KB, Store
from kbexpand.store.table import TABLE, history_of, open_table
from kbexpand.store.verify import faults_of

_UNFINISHED = "unfinished-backup.lock"
"""In S3, the lock of a backup that is being made. It also marks what a killed one has left as ours."""
_COPIED = ("models", TABLE, "shards")


def back_up(store: Store, out: AnyPath) -> Snapshot:
    """Copy the newest version to `out`, which must be new or empty, and return the version that was copied.

    The copy becomes a knowledge base only once it has been read back and found whole.
    """
    check_outside_knowledge_bases(out)
    with _drafting(out) as draft:
        snapshot = store.snapshot()
        model = f"models/{snapshot.model_id}"
        with holding(snapshot.dataset), storage_errors(out):
            _copy_shards(snapshot, store.shards, shard_folders_of(draft))  # First, since no hold keeps those.
            copy_tree(store.path / model, draft / model)
            for name in _files_of(snapshot.dataset):
                copy_file(store.path / TABLE / name, draft / TABLE / name)
        fingerprint = MODEL.read(draft / model)["fingerprint"]
        _verify(draft, fingerprint, store.path)
        KB.write(draft, **KB.read(store.path) | {"fingerprint": fingerprint})
    if not KB.holds(out) or history_of(open_table(out)) != snapshot.history:
        raise InputError(f"another process has filled {out} meanwhile. Give a new path.")
    return snapshot


@contextmanager
def _drafting(out: AnyPath) -> Iterator[AnyPath]:
    """Where to write the copy. S3 cannot rename, so there it is `out` itself, and the manifest comes last."""
    _check_target(out)
    if isinstance(out, Path):
        with whole_folder(out) as draft:
            yield draft
        return
    require_conditional_puts(out / TABLE)
    with locked(out / _UNFINISHED, f"Waiting for another backup to {out} to end.") as confirm_lock:
        _check_target(out)
        _empty(out)
        try:
            yield out
        except Damaged:
            confirm_lock()
            _empty(out)
            raise
        finally:
            remove_tree(out.cache)  # Or each night's backup would leave its indexes on this machine.
    (out / _UNFINISHED).unlink()


def _empty(unfinished: S3Path) -> None:
    for name in unfinished.files():
        if name.partition("/")[0] in _COPIED:
            (unfinished / name).unlink()


def _check_target(out: AnyPath) -> None:
    """An earlier backup is kept too: it may be the last good one, or have been put to use since."""
    if isinstance(out, S3Path):
        names = {name.partition("/")[0] for name in out.files() if not name.endswith(f"/{PROBE}")}
        is_unfinished = _UNFINISHED in names and names <= {_UNFINISHED, *_COPIED}
        is_taken = out.is_file() or (bool(names) and not is_unfinished)
    else:
        is_taken = out.exists() and (not out.is_dir() or any(out.iterdir()))
    if is_taken:
        raise InputError(f"{out} exists, and a backup replaces nothing. Give a new path or an empty folder.")


def _files_of(dataset: lance.LanceDataset) -> list[str]:
    """The table's files that this version uses. Its manifest is copied as it is, so it keeps its identity."""
    files = dataset.tracked_files(min_version=dataset.version).read_all()
    return files.filter(pc.field("version") == dataset.version)["path"].to_pylist()


def _copy_shards(snapshot: Snapshot, source: ShardFolders, target: ShardFolders) -> None:
    """One that is damaged, or that a merge removes meanwhile, is left out. The copy then builds it anew."""
    for folder in filter(Path.is_dir, snapshot.folders.values()):
        copy = target.root / folder.relative_to(source.root)
        with suppress(FileNotFoundError):
            copy_tree(folder, copy)
        if is_intact(copy):
            target.share(copy)
        else:
            shutil.rmtree(copy, ignore_errors=True)


def _verify(copy: AnyPath, fingerprint: str, origin: AnyPath) -> None:
    shards = shard_folders_of(copy)
    with storage_errors(copy):
        snapshot = Snapshot(open_table(copy), shards, thorough=True)
    with on_this_machine(copy / "models" / snapshot.model_id) as model:
        found = model_faults(model)
    found += [fault.message for fault in faults_of(snapshot, shards, fingerprint)]
    if found:
        raise Damaged(
            f"the copy is damaged, so no backup was made. Run `kbexpand verify --kb {origin}`. "
            f"The first fault in the copy: {found[0]}"
        )
