"""Keeping the tail short, the shards few and the history bounded."""

import math
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np
from filelock import FileLock, Timeout

from kbexpand.migrations.name_embeddings import remove_unused_embeddings
from kbexpand.records.errors import storage_errors
from kbexpand.store.history import HISTORY, forget_old_versions
from kbexpand.store.merged import write_merged
from kbexpand.store.rows import from_table, hash64
from kbexpand.store.snapshot import SAVED_SHARD_ROWS, Snapshot
from kbexpand.store.store import Change, Store
from kbexpand.store.view import RowAddress

FAN_IN = 16
"""This many fragments of like size merge into one, so a row is rewritten at most three times."""
_LEVELS = 3
SETTLED_ROWS = FAN_IN**_LEVELS
"""A fragment of this size is never rewritten. Only its shard merges."""
FEWEST_MERGED = 2**15
MOST_MERGED = 2**21
"""Rows of a merged shard. Fewer are searched exactly, and the most bounds the memory of a merge."""
_LARGE_JOB = 2_000_000
_LARGEST_FACTOR = 5


def commit_factor(rows: int) -> int:
    """Return how many times the usual size the commits of a job of so many rows are.

    Each leaves a fragment that every later write lists, but a worker holds a whole commit in memory.
    """
    return min(_LARGEST_FACTOR, 1 + rows // _LARGE_JOB)


def keep_up(store: Store) -> None:
    """Do what is due after a write."""
    compact(store)
    if _due(store.last):  # A write has just brought it up to date, so the storage need not be asked.
        merge_shards(store)


def compact(store: Store, levels: int = _LEVELS) -> None:
    """Merge small fragments, if there are enough of them. The first level is those of under 16 rows."""
    while _crowd(store.last, levels):
        store.write(lambda snapshot: Change(snapshot.read(_crowd(snapshot, levels))))


def _crowd(snapshot: Snapshot, levels: int) -> list[RowAddress]:
    alike: defaultdict[int, list[int]] = defaultdict(list)
    for number, part in snapshot.parts.items():
        alike[sum(len(part.current) >= FAN_IN**power for power in range(1, _LEVELS + 1))].append(number)
    crowded = next((alike[level] for level in range(levels) if len(alike[level]) >= FAN_IN), [])
    return [
        RowAddress(n, int(row)) for n in crowded[:FAN_IN] for row in np.flatnonzero(snapshot.parts[n].current)
    ]


def with_neighbours(snapshot: Snapshot, change: Change) -> Change:
    """Add to a deletion the other rows of each small fragment that holds one of its ids, replaced or not.

    The new version then uses no such fragment, so what was deleted leaves the disk with the older versions.
    Larger fragments wait for `compact_fully`.
    """
    hashes = np.array([hash64(id_) for id_ in change.ids], np.int64)
    neighbours = [
        RowAddress(number, row)
        for number, part in snapshot.parts.items()
        if len(part.current) < SAVED_SHARD_ROWS and part.shard.find(change.ids, hashes)
        for row in np.flatnonzero(part.current).tolist()
    ]
    changed = set(change.ids)
    unchanged = [row for row in snapshot.read(neighbours) if row.id not in changed]
    return Change([*change.rows, *unchanged], change.removed)


def reclaim(store: Store) -> int:
    """Rewrite every fragment that holds a replaced or deleted row, and return the number of such rows."""

    def rewrite(number: int, snapshot: Snapshot) -> Change:
        held = number in snapshot.fragments
        return Change(from_table(snapshot.dataset.get_fragment(number).to_table()) if held else [])

    fragments = store.snapshot().fragments
    deletions = {number: fragment.deletions for number, fragment in fragments.items() if fragment.deletions}
    for number in deletions:
        store.write(partial(rewrite, number))
    return sum(deletions.values())


def compact_fully(store: Store) -> dict[str, int]:
    """Leave nothing that was replaced, deleted or forgotten in any shard, or in the newest version's files.

    The files that earlier versions use go when those do. It returns what `kbexpand compact` prints.
    """
    dropped = reclaim(store)
    compact(store)
    with FileLock(store.local / "merge.lock"), storage_errors(store.path):
        _renew_merged_shards(store)
    merge_shards(store)
    snapshot = store.snapshot()
    used = set(snapshot.folders.values())
    store.shards.remove(
        folder for folder in store.shards.older_than(0) - used if not folder.name.startswith(".")
    )
    remove_unused_embeddings(snapshot, store.local, older_than=0)
    return {
        "replaced_rows_dropped": dropped,
        "versions_removed": clean_up(store),
        "fragments": len(snapshot.fragments),
        "shards": len(snapshot.parts),
    }


def _renew_merged_shards(store: Store) -> None:
    """Replace each merged shard that still holds the rows of a fragment which has left the table."""
    store.shards.merged(fresh=True)
    snapshot = store.snapshot()
    for number, folder in snapshot.folders.items():
        remaining = list(snapshot.starts[number])
        if folder in snapshot.merged and len(remaining) < len(snapshot.merged[folder].starts):
            if sum(len(snapshot.fragments[fragment].current) for fragment in remaining) >= FEWEST_MERGED:
                merge_fragments(store, remaining)
            store.shards.remove([folder])
    store.shards.merged(fresh=True)


def merge_shards(store: Store, elsewhere: Callable[[list[list[int]]], object] | None = None) -> None:
    """Merge the shards that are due, unless another process is at it. Nothing is committed.

    `elsewhere` calls `merge_fragments` on each group.
    """
    if not _due(store.snapshot()):
        return
    with suppress(Timeout), FileLock(store.local / "merge.lock", blocking=False), storage_errors(store.path):
        groups = _due(store.snapshot())
        if elsewhere and groups:
            elsewhere(groups)
        else:
            for group in groups:
                merge_fragments(store, group)
        store.shards.merged(fresh=True)
        snapshot = store.snapshot()
        unmerged = {store.shards.root / fragment.name for fragment in snapshot.fragments.values()}
        store.shards.remove((unmerged | snapshot.listed) - set(snapshot.folders.values()))


def merge_fragments(store: Store, fragments: list[int]) -> None:
    """Write one shard for those of these fragments that the table still has."""
    snapshot = store.snapshot()
    pieces = {n: piece for part in snapshot.parts for n, piece in snapshot.pieces(part).items()}
    wanted = {number: pieces[number] for number in fragments if number in pieces}
    if wanted:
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
    count = math.ceil(total / MOST_MERGED)
    passed = 0
    groups = defaultdict(list)
    for number in sorted(number for _, fragments in parts for number in fragments):
        groups[passed * count // total].append(number)
        passed += rows[number]
    return list(groups.values())


def clean_up(store: Store) -> int:
    """Remove unused shards, those that killed writers left, and old versions, whose number is returned."""
    snapshot = store.snapshot()
    store.shards.remove(store.shards.older_than(HISTORY.total_seconds()) - set(snapshot.folders.values()))
    return forget_old_versions(snapshot.dataset)
