"""Keeping the tail short, the shards few and the history bounded."""

import math
import shutil
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout

from kbexpand.store.merged import merged_root, write_merged
from kbexpand.store.snapshot import Snapshot
from kbexpand.store.store import Change, Store
from kbexpand.store.view import Address

FAN_IN = 16
"""This many fragments of like size merge into one, so a row is rewritten at most three times."""
_LEVELS = 3
SETTLED_ROWS = FAN_IN**_LEVELS
"""A fragment of this size is never rewritten. Only its shard merges."""
FEWEST_MERGED, MOST_MERGED = 2**15, 2**20
"""Rows of a merged shard. Fewer are searched exactly, and the most bounds the memory of a merge."""
HISTORY = timedelta(days=7)
"""Lance's clean-up ignores live readers. Ours move to the newest version with each request."""


def keep_up(store: Store) -> None:
    compact(store)
    merge_shards(store)


def compact(store: Store, levels: int = _LEVELS) -> None:
    """Merge small fragments, if there are enough of them. The first level is those of under 16 rows."""
    while _crowd(store.snapshot(), levels):
        store.write(lambda snapshot: Change(snapshot.read(_crowd(snapshot, levels))))


def _crowd(snapshot: Snapshot, levels: int) -> list[Address]:
    alike: defaultdict[int, list[int]] = defaultdict(list)
    for number, part in snapshot.parts.items():
        alike[sum(len(part.current) >= FAN_IN**power for power in range(1, _LEVELS + 1))].append(number)
    crowded = next((alike[level] for level in range(levels) if len(alike[level]) >= FAN_IN), [])
    return [
        Address(n, int(row)) for n in crowded[:FAN_IN] for row in np.flatnonzero(snapshot.parts[n].current)
    ]


def merge_shards(store: Store, elsewhere: Callable[[list[list[int]]], object] | None = None) -> None:
    """Merge the shards that are due, unless another process is at it. Nothing is committed.

    `elsewhere` calls `merge_fragments` on each group.
    """
    if not _due(store.snapshot()):
        return
    with suppress(Timeout), FileLock(store.path / "merge.lock", blocking=False):
        groups = _due(store.snapshot())
        if elsewhere and groups:
            elsewhere(groups)
        else:
            for group in groups:
                merge_fragments(store, group)
        snapshot = store.snapshot()
        own = {store.shards / fragment.name for fragment in snapshot.fragments.values()}
        _remove((own | snapshot.listed) - set(snapshot.folders.values()))


def merge_fragments(store: Store, fragments: list[int]) -> None:
    snapshot = store.snapshot()
    pieces = {n: piece for part in snapshot.parts for n, piece in snapshot.pieces(part).items()}
    if wanted := {number: pieces[number] for number in fragments if number in pieces}:
        write_merged(store.shards, wanted, {number: snapshot.fragments[number].name for number in wanted})


def _due(snapshot: Snapshot) -> list[list[int]]:
    """Groups of fragments. A shard joins in only if that doubles it, so a row is rewritten a few times."""
    rows = {number: len(fragment.current) for number, fragment in snapshot.fragments.items()}
    parts = sorted((sum(map(rows.__getitem__, starts)), list(starts)) for starts in snapshot.starts.values())
    parts = [(size, fragments) for size, fragments in parts if SETTLED_ROWS <= size < MOST_MERGED / 2]
    total = sum(size for size, _ in parts)
    while parts and 2 * parts[-1][0] > total:
        total -= parts.pop()[0]
    if total < FEWEST_MERGED:
        return []
    count, passed = math.ceil(total / MOST_MERGED), 0
    groups = defaultdict(list)
    for number in sorted(number for _, fragments in parts for number in fragments):
        groups[passed * count // total].append(number)
        passed += rows[number]
    return list(groups.values())


def clean_up(store: Store) -> None:
    """Remove old versions, and the shards that are no longer used or that killed writers left behind."""
    snapshot, root = store.snapshot(), merged_root(store.shards)
    snapshot.dataset.cleanup_old_versions(HISTORY)
    for folder in {*store.shards.glob("*"), *root.glob("*")} - {root, *snapshot.folders.values()}:
        with suppress(FileNotFoundError):  # Its writer may still be at work.
            if time.time() - folder.stat().st_mtime > HISTORY.total_seconds():
                _remove([folder])


def _remove(folders: Iterable[Path]) -> None:
    for folder in folders:  # Readers that have mapped these files keep them.
        shutil.rmtree(folder, ignore_errors=True)
