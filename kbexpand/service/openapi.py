"""The bodies in the OpenAPI document. FastAPI cannot infer them, since the gateway parses nothing."""

from typing import Any, Literal

from pydantic import BaseModel, Field
from pydantic.json_schema import models_json_schema

from kbexpand.options import Edit, LinkOptions, Merge
from kbexpand.records import Document, Entity, Id, Link, Record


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


class Change(BaseModel):
    id: str
    change: Literal["added", "changed", "merged", "removed"]
    into: str | None = None


class Changes(Versioned):
    changes: list[Change]
    next: str | None


class Info(BaseModel):
    entities: int
    version: int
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
}


def with_bodies(document: dict[str, Any]) -> dict[str, Any]:
    models: list[type[BaseModel]] = [Problem, *(m for pair in _BODIES.values() for m in pair if m)]
    refs, schemas = models_json_schema(
        [(model, "validation") for model in models], ref_template="#/components/schemas/{model}"
    )

    def content(model: type[BaseModel], media_type: str = "application/json") -> dict[str, Any]:
        return {"content": {media_type: {"schema": refs[model, "validation"]}}}

    for operation in (operation for path in document["paths"].values() for operation in path.values()):
        request, answer = _BODIES[operation["operationId"]]
        if request:
            operation["requestBody"] = {"required": True, **content(request)}
        operation["responses"] = {
            "200": {"description": "Done", **content(answer)},
            "default": {"description": "Not done", **content(Problem, "application/problem+json")},
        }
    schemes = {"token": {"type": "http", "scheme": "bearer"}}
    components = {"schemas": schemas["$defs"], "securitySchemes": schemes}
    return document | {"components": components, "security": [{"token": []}]}
