"""Keeping the tail short and the history bounded."""

import shutil
import time
from collections import defaultdict
from contextlib import suppress
from datetime import timedelta

import numpy as np

from kbexpand.store.snapshot import Snapshot
from kbexpand.store.store import Change, Store
from kbexpand.store.view import Address

FAN_IN = 16
"""This many fragments of like size merge into one, so a row is rewritten at most three times."""
_LEVELS = 3
HISTORY = timedelta(days=7)
"""Lance's clean-up ignores live readers. Ours move to the newest version with each request."""


def compact(store: Store) -> None:
    """Merge small fragments, if there are enough of them."""
    while _crowd(store.snapshot()):
        store.write(lambda snapshot: Change(snapshot.read(_crowd(snapshot))))


def _crowd(snapshot: Snapshot) -> list[Address]:
    levels: defaultdict[int, list[int]] = defaultdict(list)
    for number, part in snapshot.parts.items():
        levels[sum(len(part.current) >= FAN_IN**power for power in range(1, _LEVELS + 1))].append(number)
    crowded = next((levels[level] for level in range(_LEVELS) if len(levels[level]) >= FAN_IN), [])
    return [
        Address(n, int(row)) for n in crowded[:FAN_IN] for row in np.flatnonzero(snapshot.parts[n].current)
    ]


def clean_up(store: Store) -> None:
    """Remove old versions, and the shards that killed writers left behind."""
    snapshot = store.snapshot()
    snapshot.dataset.cleanup_old_versions(HISTORY)
    for folder in set(store.shards.glob("*")) - {store.shards / name for name in snapshot.names.values()}:
        with suppress(FileNotFoundError):  # Its writer may still be at work.
            if time.time() - folder.stat().st_mtime > HISTORY.total_seconds():
                shutil.rmtree(folder)
