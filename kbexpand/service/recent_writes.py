"""The newest writes to a knowledge base, as the web page lists them."""

from datetime import UTC, datetime
from typing import Any

from kbexpand.store.history import at_version, committed_at, differences, kept_versions, rows_at
from kbexpand.store.rows import Row
from kbexpand.store.snapshot import Snapshot

_VERSIONS = 10
_NAMED = 3
"""The changes of one write that are named. The others are only counted."""


def recent_writes(snapshot: Snapshot, after: int, before: int | None, with_labels: bool) -> dict[str, Any]:
    """Return what the newest versions between these two did. `older` is the next page's `before`.

    What a label says is from a user's document, so it is given only `with_labels`.
    """
    kept = set(kept_versions(snapshot.dataset))
    last = snapshot.version if before is None else min(snapshot.version, before - 1)
    wanted = sorted((v for v in kept if after < v <= last and v - 1 in kept), reverse=True)
    listed = (_write(snapshot, version, with_labels) for version in wanted[:_VERSIONS])
    return {
        "writes": [write for write in listed if write["count"]],
        "older": wanted[_VERSIONS - 1] if len(wanted) > _VERSIONS else None,
    }


def _write(snapshot: Snapshot, version: int, with_labels: bool) -> dict[str, Any]:
    old = at_version(snapshot.dataset, version - 1)
    new = at_version(snapshot.dataset, version)
    changes = differences(old, new)
    some = changes.slice(0, _NAMED)
    was = rows_at(old, some["before"])
    now = rows_at(new, some["after"])
    named = [_change(c["change"], was.get(c["id"]), now.get(c["id"]), with_labels) for c in some.to_pylist()]
    for change in named:
        if change and change.get("into"):
            change["into"] = _named(snapshot, change["into"])
    return {
        "version": version,
        "time": datetime.fromtimestamp(committed_at(new), UTC),
        "count": len(changes),
        "changes": [change for change in named if change],
    }


def _named(snapshot: Snapshot, entity_id: str) -> dict[str, str]:
    """Return an id with the name that it has now. One that is gone has only its id."""
    address = snapshot.resolve([entity_id]).get(entity_id)
    return {"id": entity_id, "name": snapshot.fact(address, "name") if address else entity_id}


def _change(kind: str | None, was: Row | None, now: Row | None, with_labels: bool) -> dict[str, Any] | None:
    rows = [row for row in (now, was) if row]
    label = next((row.label for row in rows if row.label), None)
    if label:
        kind = "taught" if now and now.label else "forgotten"
        if not with_labels:
            return {"change": kind}
        return {"change": kind, "name": label.surface, "into": label.entity, "is_name": label.is_name}
    name = next((row.entity.name for row in rows if row.entity), rows[0].id)
    into = now and now.redirect and now.redirect.redirect
    return {"change": kind, "id": rows[0].id, "name": name, "into": into} if kind else None
