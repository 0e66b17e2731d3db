"""What the web page needs beyond the public routes: drafts, and the list of writes."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

from kbexpand.linking.suggestions import Suggestions
from kbexpand.records.core import Document, Entity
from kbexpand.store.history import at_version, committed_at, differences, kept_versions, rows_at
from kbexpand.store.rows import Row
from kbexpand.store.snapshot import Snapshot

_VERSIONS, _NAMED, _DRAFTS = 10, 3, 200


def drafts_for(linked: Iterable[Document], snapshot: Snapshot) -> list[Entity]:
    suggestions = Suggestions()
    for document in linked:
        suggestions.add(document)
    return suggestions.drafts(snapshot, limit=_DRAFTS)


def writes(snapshot: Snapshot, after: int, before: int | None, with_labels: bool) -> dict[str, Any]:
    """What the newest versions between these two did, newest first. `older` is the next page's `before`.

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
    old, new = (at_version(snapshot.dataset, v) for v in (version - 1, version))
    changes = differences(old, new)
    some = changes.slice(0, _NAMED)
    was, now = rows_at(old, some["before"]), rows_at(new, some["after"])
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
    if label := next((row.label for row in rows if row.label), None):
        kind = "taught" if now and now.label else "forgotten"
        if not with_labels:
            return {"change": kind}
        return {"change": kind, "name": label.surface, "into": label.entity, "is_name": label.is_name}
    name = next((row.entity.name for row in rows if row.entity), rows[0].id)
    into = now and now.redirect and now.redirect.redirect
    return {"change": kind, "id": rows[0].id, "name": name, "into": into} if kind else None
