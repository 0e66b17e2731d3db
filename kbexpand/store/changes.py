"""History as users see it: the feed of changes, and the list of versions."""

import json
import re
import threading
from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from kbexpand.records.errors import InputError
from kbexpand.records.labels import LABEL_PREFIX
from kbexpand.store.history import (
    MOST_VERSIONS,
    Forgotten,
    at_version,
    committed_at,
    descends_from,
    differences,
    kept_versions,
    writers,
)
from kbexpand.store.snapshot import Snapshot
from kbexpand.store.store import Store

KINDS = ("added", "changed", "merged", "removed")
_CURSOR = re.compile(r"([0-9]{1,15})-([0-9a-f]+)-([0-9]{1,15})")


class Feed:
    """The changes since a version, for programs that follow a knowledge base."""

    def __init__(self) -> None:
        self._listings: dict[tuple[int, str], pa.Table] = {}
        """The last two, since their next pages are likely to be asked for."""
        self._given: dict[int, str] = {}
        """The history of each version that went to a follower which sends none back."""
        self._remembering = threading.Lock()

    def page(
        self, now: Snapshot, since: int, limit: int, cursor: str | None = None, history: str | None = None
    ) -> dict[str, Any]:
        """List each id once, with its net change. All pages of a listing end at the version of the first.

        `history` is the one that came with the version `since`. Raises Forgotten if the present version does
        not descend from that one.
        """
        until, until_history, start = _parsed(cursor) if cursor else (now.version, now.history, 0)
        if cursor and until < since:
            raise InputError("cursor: it is of another listing. Keep `since` the same from page to page.")
        expected = history or self._given.get(since)
        if since > now.version or (expected and not descends_from(now.dataset, expected, since)):
            raise _left_behind(since, now)
        if cursor and not descends_from(now.dataset, until_history, until):
            raise _left_behind(until, now)
        changes = self._between(now, since, until, until_history)
        if history is None:
            self._remember(until, until_history)
        return {
            "changes": [_entry(row) for row in changes.slice(start, limit).to_pylist()],
            "kb_version": until,
            "history": until_history,
            "next": f"{until}-{until_history}-{start + limit}" if start + limit < len(changes) else None,
        }

    def _remember(self, version: int, history: str) -> None:
        with self._remembering:
            self._given[version] = history
            if len(self._given) > MOST_VERSIONS:
                del self._given[next(iter(self._given))]

    def _between(self, now: Snapshot, since: int, until: int, history: str) -> pa.Table:
        changes = self._listings.get((since, history))
        if changes is None:
            old = at_version(now.dataset, since)
            new = at_version(now.dataset, max(1, until))
            changes = differences(old, new).filter(pc.field("change").is_valid())
            self._listings = dict([*self._listings.items(), ((since, history), changes)][-2:])
        return changes


def _parsed(cursor: str) -> tuple[int, str, int]:
    """Return the version and the history at which a listing ends, and the place of a page in it."""
    match = _CURSOR.fullmatch(cursor)
    if not match:
        raise InputError("cursor: give the `next` of the page before, or leave it out.")
    return int(match[1]), match[2], int(match[3])


def _left_behind(version: int, now: Snapshot) -> Forgotten:
    return Forgotten(
        f"there is no version {version} as you knew it: the knowledge base was restored or rebuilt, or that "
        f"version is no longer kept. The newest is {now.version}. Drop what you hold, and begin again "
        "from version 0."
    )


def _entry(row: dict[str, Any]) -> dict[str, str]:
    into = {"into": json.loads(row["redirect"])["redirect"]} if row["redirect"] else {}
    return {"id": row["id"], "change": row["change"], **into}


def versions(store: Store, count: int) -> Iterator[dict[str, Any]]:
    """Describe the newest versions, oldest first. What one changed is unknown if the one before is gone."""
    newest = store.snapshot().dataset
    kept = [version for version in kept_versions(newest) if version <= newest.version]
    for version in kept[-count:]:
        dataset = at_version(newest, version)
        counts: dict[str, int | None] = dict.fromkeys(KINDS)
        sources = []
        if version == 1 or version - 1 in kept:
            earlier = at_version(newest, version - 1)
            changes = differences(earlier, dataset)
            by_kind = Counter(changes["change"].to_pylist())
            counts = {kind: by_kind[kind] for kind in KINDS}
            labels = changes.filter(pc.starts_with(changes["id"], LABEL_PREFIX))
            if labels:
                counts["labels"] = len(labels)
            sources = writers(earlier, dataset, changes)
        moment = datetime.fromtimestamp(committed_at(dataset), UTC)
        yield {"version": version, "time": f"{moment:%Y-%m-%dT%H:%M:%SZ}", **counts, "sources": sources}
