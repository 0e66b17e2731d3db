"""ETags, and the conditions that keep two editors of an entity from overwriting each other."""

import hashlib
import json

from kbexpand.kb.writer import Guard
from kbexpand.records.core import Entity
from kbexpand.service.replies import Conditions, Refusal
from kbexpand.store.snapshot import Snapshot


def etag(entity: Entity) -> str:
    """Return the ETag of an entity's record."""
    record = json.dumps(entity.model_dump(exclude_defaults=True), sort_keys=True)
    return f'"{hashlib.sha256(record.encode()).hexdigest()[:32]}"'


def guard(entity_id: str, conditions: Conditions) -> Guard | None:
    """Return the check that a write must pass, or None if the request has no conditions."""

    def check(snapshot: Snapshot) -> None:
        row = snapshot.entity_row(entity_id)
        matching = {"*", etag(row.entity).strip('"')} if row and row.entity else set()
        if conditions.if_match is not None and not matching & _tags(conditions.if_match):
            raise Refusal(412, f"{entity_id!r} has changed since that ETag. GET it again, and redo the edit.")
        if conditions.if_none_match is not None and matching & _tags(conditions.if_none_match):
            raise Refusal(412, f"{entity_id!r} exists. Give another id, or leave out If-None-Match.")

    return None if conditions == Conditions() else check


def _tags(header: str) -> set[str]:
    """A shell drops the quotes, and a proxy that compresses makes a tag weak. It is the same record still."""
    return {tag.strip().removeprefix("W/").strip('"') for tag in header.split(",")}
