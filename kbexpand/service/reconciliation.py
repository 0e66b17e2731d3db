"""Answering the Reconciliation API's queries. A query is linked as a mention, among its row's other cells."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from itertools import islice
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, Field

from kbexpand.records.core import Document, Entity, Link, Mention, Text
from kbexpand.records.mention_types import field
from kbexpand.records.options import LinkOptions
from kbexpand.service.reconciliation_routes import ANY_TYPE
from kbexpand.service.settings import LONGEST_QUERY
from kbexpand.store.hash_index import attribute_texts
from kbexpand.store.name_index import name_keys
from kbexpand.store.snapshot import Snapshot
from kbexpand.store.view import Address, View
from kbexpand.text.folding import folded_key

_TYPED = ("type", "kind")
"""The attributes that give an entity its types."""
_COMPARED, _MOST = 25, 100
_AGREEMENT = 10.0
"""An attribute that agrees with a property multiplies the odds by this, and one that differs divides."""
_CERTAIN = 0.8


class _Reference(BaseModel):
    id: Text
    name: Text | None = None


_Value = Text | bool | int | float | _Reference


class _Property(BaseModel):
    pid: Text
    v: Annotated[list[_Value], Field(max_length=_MOST)] | _Value | None

    @property
    def values(self) -> list[Any]:
        listed = self.v if isinstance(self.v, list) else [self.v]
        return [v.name or v.id if isinstance(v, _Reference) else v for v in listed if v not in (None, "")]


class Query(BaseModel):
    query: Annotated[Text, Field(max_length=LONGEST_QUERY)] = ""
    type: Text | Annotated[list[Text], Field(max_length=_MOST)] | None = None
    type_strict: Text | None = None
    limit: int | None = Field(default=None, ge=0)
    properties: list[_Property] = Field(default_factory=list, max_length=_MOST)

    @property
    def types(self) -> tuple[str, ...]:
        listed = self.type if isinstance(self.type, list) else [self.type]
        return tuple(kind for kind in listed if kind and kind != ANY_TYPE["id"])

    @property
    def most(self) -> int:
        return min(_MOST, self.limit or 10)

    def document(self) -> Document:
        name = self.query.strip()
        about = "; ".join(f"{p.pid}: {', '.join(map(str, p.values))}" for p in self.properties if p.values)
        text = f"{name}: {about[: 2 * LONGEST_QUERY]}" if about else name
        return Document(text=text, mentions=[Mention(start=0, end=len(name))])


Linking = Callable[[View, list[Document], LinkOptions], list[Document]]


def reconcile(link: Linking, snapshot: Snapshot, queries: Mapping[str, Query]) -> dict[str, Any]:
    by_types, results = defaultdict(list), dict[str, Any]()
    for key, query in queries.items():
        by_types[query.types, query.type_strict == "all"].append(key)
    for (types, every), keys in by_types.items():
        view = of_types(snapshot, types, every)
        nameless = {key for key in keys if not queries[key].query.strip()}
        results |= {key: {"result": _identified(queries[key], view, snapshot)} for key in nameless}
        if not (keys := [key for key in keys if key not in nameless]):
            continue
        linked = link(view, [queries[key].document() for key in keys], LinkOptions(top_k=_MOST))
        for key, document in zip(keys, linked, strict=True):
            links = [link for mention in document.mentions or () for link in field(mention, "alternatives")]
            results[key] = {"result": _ranked(queries[key], _with_id(queries[key], links, view), snapshot)}
    return {key: results[key] for key in queries}


def of_types(view: View, types: tuple[str, ...], every: bool) -> View:
    def keep(shard: Any) -> np.ndarray:
        has = [np.any([shard.with_attribute(name, kind) for name in _TYPED], axis=0) for kind in types]
        return np.all(has, axis=0) if every else np.any(has, axis=0)

    return view.only(keep) if types else view


def _identified(query: Query, view: View, snapshot: Snapshot) -> list[dict[str, Any]]:
    """For a query without a name, the entities that have all its properties. They share the score."""
    if not (given := [each for each in query.properties if each.values]):
        return []
    holders = {
        number: np.flatnonzero(part.live & np.all([_holds(each, view, number) for each in given], axis=0))
        for number, part in view.parts.items()
    }
    count = sum(map(len, holders.values()))
    addresses = (Address(number, int(row)) for number, rows in holders.items() for row in rows)
    return [
        _candidate(row.entity, "type") | {"score": round(100 / count, 2), "match": count == 1}
        for row in snapshot.read(islice(addresses, query.most))
        if row.entity
    ]


def _holds(given: _Property, view: View, part: int) -> np.ndarray:
    """Which rows of a part have this attribute. The property `id` is also the entity's own."""
    marked = view.parts[part].shard.with_attribute(given.pid, given.values)
    for address in view.resolve(map(str, given.values) if given.pid.casefold() == "id" else ()).values():
        if address.part == part:
            marked[address.row] = True
    return marked


def _with_id(query: Query, links: list[Link], view: View) -> list[Link]:
    """The specification asks that a query which is an entity's id give that entity a high score.

    Where the id is also a name, as 'Paris' may be, the entity's namesakes keep their chances.
    """
    text = query.query.strip()
    if not (address := view.resolve([text]).get(text)) or address in view.name_matches(text):
        return links
    own = Link(id=view.fact(address, "id"), name=view.fact(address, "name"), score=1.0)
    others = [link for link in links if link.id != own.id]
    return [own, *(others if view.name_matches(text) else ())]


def _ranked(query: Query, links: list[Link], snapshot: Snapshot) -> list[dict[str, Any]]:
    limit, none = query.most, max(0.0, 1 - sum(link.score for link in links))
    entities = _entities(snapshot, links := links[: max(limit, _COMPARED)])
    odds = [max(link.score, 1e-4) * _AGREEMENT ** _agreement(query, entities[link.id]) for link in links]
    scored = sorted(zip(links, np.divide(odds, sum(odds) + none).tolist(), strict=True), key=lambda p: -p[1])
    return [
        _candidate(entities[link.id], "type") | {"score": round(100 * share, 2), "match": share >= _CERTAIN}
        for link, share in scored[:limit]
    ]


def _agreement(query: Query, entity: Entity) -> int:
    """The query's name and properties that the entity shares, less the properties in which it differs.

    The name counts again here, since a cell has little of the context from which a link gets its score.
    """
    attributes = {name.casefold(): value for name, value in entity.attributes.items()}
    total = int(folded_key(query.query) in name_keys(entity))
    for given in query.properties:
        if given.values and (own := attributes.get(given.pid.casefold())) is not None:
            total += 1 if set(attribute_texts("", own)) & set(attribute_texts("", given.values)) else -1
    return total


def completions(links: list[Link], snapshot: Snapshot) -> dict[str, Any]:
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
