"""The Reconciliation API's data extension, by which OpenRefine pulls an entity's values into columns."""

import json
from collections import Counter
from typing import Any

import numpy as np
from pydantic import BaseModel, Field, JsonValue

from kbexpand.records.core import Entity, Id, Text
from kbexpand.service.reconciliation import of_types
from kbexpand.service.reconciliation_routes import ANY_TYPE
from kbexpand.store.snapshot import Snapshot
from kbexpand.store.view import View

_FIELDS = ("id", "name", "description", "aliases", "same_as", "lat", "lon")
_SAMPLE = 2000
"""The entities of each shard whose attributes are read for their names."""


class _Wanted(BaseModel):
    id: Text


class Extension(BaseModel):
    """The entities, and the properties of theirs that are wanted."""

    ids: list[Id]
    properties: list[_Wanted] = Field(max_length=100)


def extend(snapshot: Snapshot, asked: Extension) -> dict[str, Any]:
    """Return the cells. An id that no entity has gets empty ones, and a merged id its survivor's."""
    addresses = snapshot.resolve(asked.ids)
    values = {row.id: _values(row.entity) for row in snapshot.read(addresses.values()) if row.entity}
    names = [wanted.id for wanted in asked.properties]
    rows = {}
    for id_ in asked.ids:
        of_entity = values[snapshot.fact(addresses[id_], "id")] if id_ in addresses else {}
        rows[id_] = {name: _cells(of_entity.get(name.casefold())) for name in names}
    return {"meta": [{"id": name, "name": name} for name in names], "rows": rows}


def _values(entity: Entity) -> dict[str, JsonValue]:
    """An attribute hides a field of the same name."""
    fields = entity.model_dump(include=set(_FIELDS)) | dict(entity.location or {})
    return fields | {name.casefold(): value for name, value in entity.attributes.items()}


def _cells(value: JsonValue) -> list[dict[str, Any]]:
    members = value if isinstance(value, list) else [value]
    return [_cell(member) for member in members if member not in (None, "")]


def _cell(value: JsonValue) -> dict[str, Any]:
    """The specification has no cell for a boolean or an object, so they go as text.

    So does an integer of over 32 bits, of which OpenRefine would keep only the lowest 32.
    """
    if isinstance(value, str | float) or (type(value) is int and -(2**31) <= value < 2**31):
        return {type(value).__name__: value}
    return {"str": json.dumps(value, ensure_ascii=False)}


def properties(view: View, kind: str, prefix: str) -> list[dict[str, str]]:
    """Return the attributes of this type that begin so, commonest first, and then such fields."""
    counts: Counter[str] = Counter()
    for part in of_types(view, () if kind in ("", ANY_TYPE["id"]) else (kind,), False).parts.values():
        rows = np.flatnonzero(part.live)
        for extras in part.shard.facts["extras"].take(rows[:: 1 + len(rows) // _SAMPLE]).drop_null():
            counts.update(json.loads(extras.as_py())["attributes"].keys())
    names = dict.fromkeys([*(name for name, _ in counts.most_common()), *_FIELDS])
    return [{"id": name, "name": name} for name in names if name.casefold().startswith(prefix.casefold())]
