"""The bodies and examples in the OpenAPI document. FastAPI cannot infer them: the gateway parses nothing."""

from typing import Any, Literal

from pydantic import BaseModel, Field
from pydantic.json_schema import models_json_schema

from kbexpand.records.core import Document, Entity, Id, Link, Record
from kbexpand.records.options import Edit, LinkOptions, Merge, Rollback


class LinkRequest(LinkOptions):
    documents: list[Document]
    format: Literal["json", "geojson"] = "json"


class Registration(Entity):
    """An entity whose id is in the path."""

    id: Id | None = None  # type: ignore[assignment]


class Registrations(Record):
    entities: list[Entity]


class Versioned(BaseModel):
    kb_version: int


class Linked(Versioned):
    documents: list[Document] = Field(default=[], description="GeoJSON has `features` instead")
    stale: bool = False


class Found(BaseModel):
    entities: list[Link]
    matches: int
    next: int | None


class Change(BaseModel):
    id: str
    change: Literal["added", "changed", "merged", "removed"]
    into: str | None = None


class Changes(Versioned):
    changes: list[Change]
    history: str
    next: str | None


class Edited(BaseModel):
    id: str
    source: str
    edits: Edit
    imported: Entity
    merged: list[str]


class Lesson(Record):
    documents: list[Document]


class Taught(Versioned):
    labels: list[str]


class Labels(Versioned):
    labels: list[Document]
    next: str | None


class Undone(Versioned):
    undone: int
    left_alone: list[str] = Field(description="Always empty: an undo is whole, or is refused with 409")


class Info(BaseModel):
    entities: int
    version: int
    history: str
    sources: dict[str, int]


class Problem(BaseModel):
    title: str
    status: int
    detail: str


_BODIES: dict[str, tuple[type[BaseModel] | None, type[BaseModel]]] = {
    "link": (LinkRequest, Linked),
    "search": (None, Found),
    "info": (None, Info),
    "changes": (None, Changes),
    "get": (None, Entity),
    "put": (Registration, Versioned),
    "put_many": (Registrations, Versioned),
    "edit": (Edit, Versioned),
    "merge": (Merge, Versioned),
    "delete": (None, Versioned),
    "edits": (None, Edited),
    "teach": (Lesson, Taught),
    "labels": (None, Labels),
    "forget": (None, Versioned),
    "rollback": (Rollback, Undone),
}


_HUBBLE = {
    "name": "Hubble",
    "aliases": ["HST"],
    "description": "A space telescope in orbit around the Earth.",
}
_HISTORY = "18f6a1c2b7e4d309"
_TEXT = {"id": "d1", "text": "Hubble photographs distant galaxies."}
_LINK = {"id": "hubble", "name": "Hubble", "score": 0.93}
_LABEL = {**_TEXT, "id": "58d46065cbdee7a65a7f", "mentions": [{"start": 0, "end": 6, "entity": "hubble"}]}
_EXAMPLES: dict[type[BaseModel], dict[str, Any]] = {
    LinkRequest: {"documents": [_TEXT]},
    Linked: {"documents": [{**_TEXT, "mentions": [{"start": 0, "end": 6, "link": _LINK}]}], "kb_version": 42},
    Found: {"entities": [_LINK], "matches": 1, "next": None},
    Info: {"entities": 1201, "version": 42, "history": _HISTORY, "sources": {"catalogue": 1200, "online": 1}},
    Changes: {
        "changes": [{"id": "hubble", "change": "added"}],
        "kb_version": 42,
        "history": _HISTORY,
        "next": None,
    },
    Entity: {"id": "hubble", **_HUBBLE},
    Registration: _HUBBLE,
    Registrations: {
        "entities": [{"id": "hubble", **_HUBBLE}, {"id": "hst", "name": "Hubble Space Telescope"}]
    },
    Edit: {
        "add_aliases": ["Hubble telescope"],
        "add_sentences": [{"text": "Hubble orbits.", "start": 0, "end": 6}],
    },
    Merge: {"from": "hst", "into": "hubble"},
    Edited: {
        "id": "hubble",
        "source": "catalogue",
        "edits": {"add_aliases": ["Hubble telescope"]},
        "imported": {"id": "hubble", **_HUBBLE},
        "merged": ["hst"],
    },
    Lesson: {"documents": [{**_LABEL, **_TEXT}]},
    Taught: {"labels": [_LABEL["id"]], "kb_version": 42},
    Labels: {"labels": [_LABEL], "next": None, "kb_version": 42},
    Rollback: {"version": 3},
    Undone: {"kb_version": 43, "undone": 1, "left_alone": []},
    Versioned: {"kb_version": 42},
    Problem: {
        "title": "Unprocessable Entity",
        "status": 422,
        "detail": "the entity: name: is missing; add it",
    },
}
_PARAMETERS = {"entity_id": "hubble", "q": "space telescope", "since": 0, "label_id": _LABEL["id"]}


def with_bodies(document: dict[str, Any]) -> dict[str, Any]:
    models: list[type[BaseModel]] = [Problem, *(m for pair in _BODIES.values() for m in pair if m)]
    refs, schemas = models_json_schema(
        [(model, "validation") for model in models], ref_template="#/components/schemas/{model}"
    )

    def content(model: type[BaseModel], media_type: str = "application/json") -> dict[str, Any]:
        return {"content": {media_type: {"schema": refs[model, "validation"], "example": _EXAMPLES[model]}}}

    for operation in (operation for path in document["paths"].values() for operation in path.values()):
        request, answer = _BODIES[operation["operationId"]]
        for parameter in (p for p in operation.get("parameters", ()) if p["name"] in _PARAMETERS):
            parameter["example"] = _PARAMETERS[parameter["name"]]
        if request:
            operation["requestBody"] = {"required": True, **content(request)}
        operation["responses"] = {
            "200": {"description": "Done", **content(answer)},
            "default": {"description": "Not done", **content(Problem, "application/problem+json")},
        }
    schemes = {"token": {"type": "http", "scheme": "bearer"}}
    components = {"schemas": schemas["$defs"], "securitySchemes": schemes}
    return document | {"components": components, "security": [{"token": []}]}
