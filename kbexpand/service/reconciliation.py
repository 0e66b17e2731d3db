"""Answering the Reconciliation API's queries. A query is matched as a table's row is."""

import json
import math
import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from itertools import islice
from typing import Any

import numpy as np
import pyarrow.compute as pc
from pydantic import BaseModel, ConfigDict, Field

from kbexpand.linking.columns.kinds import members
from kbexpand.records.core import Document, Entity, Link, Text
from kbexpand.records.mention_types import field
from kbexpand.records.options import LinkOptions
from kbexpand.service.reconciliation_routes import ANY_TYPE
from kbexpand.service.settings import LONGEST_QUERY
from kbexpand.sources.inputs.columns import column_key
from kbexpand.sources.inputs.rows import row_fields
from kbexpand.store.shard import Shard
from kbexpand.store.snapshot import Snapshot
from kbexpand.store.view import RowAddress, View

_TYPED = ("type", "kind", "instance_of")
"""The attributes that give an entity its types."""
_MOST = 100
"""Of a query's results, and of the properties, values and types that count."""
_ENTITY_ID, _SAME_AS = "entity_id", "same_as"
"""The cells that are compared with those fields of an entity."""
_QID = re.compile(r"(?:https?://www\.wikidata\.org/(?:entity|wiki)/)?(Q\d+)")


class _Reference(BaseModel):
    """An entity or a type. A cell that is reconciled already comes as one."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    id: Text
    name: Text | None = None


_Value = Text | bool | int | float | _Reference | None


def _texts(given: Any, with_names: bool) -> list[str]:
    """Return a value or a list of them as texts. A blank one, such as a data frame's NaN, is left out."""
    values: list[Any] = []
    for value in given[:_MOST] if isinstance(given, list) else [given]:
        if isinstance(value, _Reference):
            values += [value.name, value.id] if with_names else [value.id]
        elif not isinstance(value, float) or math.isfinite(value):
            values.append(value)
    return members(values)


class _Property(BaseModel):
    pid: Text
    v: list[_Value] | _Value


class Query(BaseModel):
    """What a cell holds never makes its query wrong, since that would fail the whole batch."""

    query: Text | int | float | None = None
    type: list[Text | _Reference] | Text | _Reference | None = None
    type_strict: Text | None = None
    limit: int | None = Field(default=None, ge=0)
    properties: list[_Property] = Field(default_factory=list)

    @property
    def name(self) -> str:
        """The beginning of the cell that is reconciled."""
        text = self.query if isinstance(self.query, str) else "".join(_texts(self.query, False))
        return text.strip()[:LONGEST_QUERY]

    @property
    def types(self) -> tuple[str, ...]:
        """The types that a result must have."""
        return tuple(kind for kind in _texts(self.type, False) if kind != ANY_TYPE["id"])

    @property
    def most(self) -> int:
        """The number of results to give."""
        return min(_MOST, self.limit or 10)

    @property
    def cells(self) -> dict[str, list[str]]:
        """The properties as a row's other cells. Any one of a cell's values may agree."""
        cells = defaultdict[str, list[str]](list)
        for given in self.properties[:_MOST]:
            header = _ENTITY_ID if column_key(given.pid) == "id" else column_key(given.pid)
            cells[header] += _texts(given.v, with_names=header not in (_ENTITY_ID, _SAME_AS))
        cells[_SAME_AS] += [f"wikidata:{qid[1]}" for qid in map(_QID.fullmatch, cells[_SAME_AS]) if qid]
        return {header: values for header, values in cells.items() if values}

    def document(self) -> Document:
        """Return the row that is linked."""
        cells = {header: values if values[1:] else values[0] for header, values in self.cells.items()}
        return Document.model_validate(row_fields(self.name, cells))


Linking = Callable[[View, list[Document], LinkOptions], list[Document]]


def reconcile(link: Linking, snapshot: Snapshot, queries: Mapping[str, Query]) -> dict[str, Any]:
    """Return the results of each query. None depends on the others of its batch."""
    by_types = defaultdict(list)
    results = dict[str, Any]()
    for key, query in queries.items():
        by_types[query.types, query.type_strict == "all"].append(key)
    for (types, every), keys in by_types.items():
        view = of_types(snapshot, types, every)
        nameless = {key for key in keys if not queries[key].name}
        results |= {key: {"result": _identified(queries[key], view, snapshot)} for key in nameless}
        keys = [key for key in keys if key not in nameless]
        if not keys:
            continue
        linked = link(view, [queries[key].document() for key in keys], LinkOptions(top_k=_MOST))
        for key, document in zip(keys, linked, strict=True):
            results[key] = {"result": _ranked(queries[key], document, view, snapshot)}
    return {key: results[key] for key in queries}


def of_types(view: View, types: tuple[str, ...], every: bool) -> View:
    """Return a view of the entities that have any of these types, or `every` one."""

    def keep(shard: Shard) -> np.ndarray:
        has = [np.any([shard.with_attribute(name, kind) for name in _TYPED], axis=0) for kind in types]
        return np.all(has, axis=0) if every else np.any(has, axis=0)

    return view.only(keep) if types else view


def _identified(query: Query, view: View, snapshot: Snapshot) -> list[dict[str, Any]]:
    """For a query without a name, the entities that have all its properties. They share the score."""
    cells = query.cells
    if not cells:
        return []
    holders = {}
    for number, part in view.parts.items():
        holding = [_holds(header, values, view, number) for header, values in cells.items()]
        holders[number] = np.flatnonzero(part.live & np.all(holding, axis=0))
    count = sum(map(len, holders.values()))
    addresses = (RowAddress(number, int(row)) for number, rows in holders.items() for row in rows)
    return [
        _candidate(row.entity, "type") | {"score": round(100 / count, 2), "match": count == 1}
        for row in snapshot.read(islice(addresses, query.most))
        if row.entity
    ]


def _holds(header: str, values: list[str], view: View, part: int) -> np.ndarray:
    """Return which rows of a part have one of these values."""
    shard = view.parts[part].shard
    marked = shard.with_attribute(header, list(values))
    if header == _ENTITY_ID:
        marked[[address.row for address in view.resolve(values).values() if address.part == part]] = True
    if header == _SAME_AS:
        extras = shard.facts["extras"]
        for value in values:
            may_hold = pc.match_substring(extras, json.dumps(value, ensure_ascii=False)).fill_null(False)
            for row in np.flatnonzero(may_hold.to_numpy(zero_copy_only=False)).tolist():
                marked[row] |= value in json.loads(extras[row].as_py())[_SAME_AS]
    return marked


def _ranked(query: Query, linked: Document, view: View, snapshot: Snapshot) -> list[dict[str, Any]]:
    """Return the candidates with their probabilities. The match is the link, if there is one.

    The specification asks that a query which is an entity's id give that entity a high score. Where the id
    is also a name, as 'Paris' may be, the entity's namesakes keep their chances.
    """
    links = field(linked.mentions[0], "alternatives") if linked.mentions else []
    match = linked.mentions[0].link if linked.mentions else None
    address = view.resolve([query.name]).get(query.name)
    if address and address not in view.name_matches(query.name):
        by_id = Link(id=view.fact(address, "id"), name=view.fact(address, "name"), score=1.0)
        others = [link for link in links if link.id != by_id.id and view.name_matches(query.name)]
        links = [by_id, *others]
        match = None if others else by_id
    entities = _entities(snapshot, links[: query.most])
    return [
        _candidate(entities[link.id], "type")
        | {"score": round(100 * link.score, 2), "match": match is not None and link.id == match.id}
        for link in links[: query.most]
    ]


def completions(links: list[Link], snapshot: Snapshot) -> dict[str, Any]:
    """Return entities as suggestions."""
    return {"result": [_candidate(entity, "notable") for entity in _entities(snapshot, links).values()]}


def _entities(snapshot: Snapshot, links: list[Link]) -> dict[str, Entity]:
    rows = snapshot.get(link.id for link in links)
    return {link.id: rows[link.id].entity or Entity(id=link.id, name=link.name) for link in links}


def _candidate(entity: Entity, types_field: str) -> dict[str, Any]:
    values = (entity.attributes.get(name) for name in _TYPED)
    kinds = (kind for value in values for kind in (value if isinstance(value, list) else [value]))
    types = [{"id": kind, "name": kind} for kind in islice(kinds, _MOST) if isinstance(kind, str)]
    return {
        "id": entity.id,
        "name": entity.name,
        "description": entity.description,
        types_field: [*types, ANY_TYPE],
    }
