"""Keeping the tail short, the shards few and the history bounded."""

import math
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np
from filelock import FileLock, Timeout

from kbexpand.records.errors import storage_errors
from kbexpand.store.history import HISTORY, forget_old_versions
from kbexpand.store.merged import write_merged
from kbexpand.store.rows import from_table
from kbexpand.store.snapshot import Snapshot
from kbexpand.store.store import Change, Store
from kbexpand.store.view import Address

FAN_IN = 16
"""This many fragments of like size merge into one, so a row is rewritten at most three times."""
_LEVELS = 3
SETTLED_ROWS = FAN_IN**_LEVELS
"""A fragment of this size is never rewritten. Only its shard merges."""
FEWEST_MERGED, MOST_MERGED = 2**15, 2**21
"""Rows of a merged shard. Fewer are searched exactly, and the most bounds the memory of a merge."""
_LARGE_JOB, _LARGEST_FACTOR = 2_000_000, 5


def commit_factor(rows: int) -> int:
    """How many times the usual size the commits of a job of so many rows are.

    Each leaves a fragment that every later write lists, but a worker holds a whole commit in memory.
    """
    return min(_LARGEST_FACTOR, 1 + rows // _LARGE_JOB)


def keep_up(store: Store) -> None:
    compact(store)
    merge_shards(store)


def compact(store: Store, levels: int = _LEVELS) -> None:
    """Merge small fragments, if there are enough of them. The first level is those of under 16 rows."""
    while _crowd(store.last, levels):
        store.write(lambda snapshot: Change(snapshot.read(_crowd(snapshot, levels))))


def _crowd(snapshot: Snapshot, levels: int) -> list[Address]:
    alike: defaultdict[int, list[int]] = defaultdict(list)
    for number, part in snapshot.parts.items():
        alike[sum(len(part.current) >= FAN_IN**power for power in range(1, _LEVELS + 1))].append(number)
    crowded = next((alike[level] for level in range(levels) if len(alike[level]) >= FAN_IN), [])
    return [
        Address(n, int(row)) for n in crowded[:FAN_IN] for row in np.flatnonzero(snapshot.parts[n].current)
    ]


def reclaim(store: Store) -> int:
    """Rewrite the fragments of which most rows are replaced. Returns how many such rows they held."""

    def rewrite(number: int, snapshot: Snapshot) -> Change:
        held = number in snapshot.fragments
        return Change(from_table(snapshot.dataset.get_fragment(number).to_table()) if held else [])

    fragments = store.snapshot().fragments.items()
    sparse = {
        n: fragment.deletions for n, fragment in fragments if 2 * fragment.deletions > len(fragment.current)
    }
    for number in sparse:
        store.write(partial(rewrite, number))
    return sum(sparse.values())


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
        store.shelf.merged(fresh=True)
        snapshot = store.snapshot()
        own = {store.shelf.root / fragment.name for fragment in snapshot.fragments.values()}
        store.shelf.remove((own | snapshot.listed) - set(snapshot.folders.values()))


def merge_fragments(store: Store, fragments: list[int]) -> None:
    snapshot = store.snapshot()
    pieces = {n: piece for part in snapshot.parts for n, piece in snapshot.pieces(part).items()}
    if wanted := {number: pieces[number] for number in fragments if number in pieces}:
        write_merged(store.shelf, wanted, {number: snapshot.fragments[number].name for number in wanted})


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


def clean_up(store: Store) -> int:
    """Remove unused shards, those that killed writers left, and old versions, whose number is returned."""
    snapshot = store.snapshot()
    store.shelf.remove(store.shelf.older_than(HISTORY.total_seconds()) - set(snapshot.folders.values()))
    return forget_old_versions(snapshot.dataset)
