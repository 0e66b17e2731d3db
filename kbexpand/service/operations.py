"""Every operation of the service, declared once. The routes, the OpenAPI document and the client follow.

An operation is carried out by the method of `Handlers` that has its name. That method takes the id in the
path, the query's fields, the parsed body, the conditions and the caller's right, in this order, as far as the
operation has them. `Client.call` takes the same name.
"""

import re
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BaseModel, Field

from kbexpand.records.core import Document, Entity, Id, Link, Record
from kbexpand.records.options import Edit, LinkOptions, Merge, Rollback
from kbexpand.service.cost import is_light, is_light_search
from kbexpand.service.settings import LONGEST_QUERY

Body = tuple[type[BaseModel], dict[str, Any]]
"""The type of a request's or a reply's JSON, and an example."""
Limit = Annotated[int, "It is held to the service's `max_items`. With no default, that is its default."]
Count = Annotated[int, Field(ge=0)]
Short = Annotated[str, Field(max_length=LONGEST_QUERY)]


class Operation(NamedTuple):
    """One thing that a caller can ask for. One with no `reply` is left out of the OpenAPI document."""

    route: str
    right: Literal["read", "write"]
    about: str
    reply: Body | None = None
    request: Body | type[bytes] | None = None
    query: Mapping[str, Any] = {}
    """Each parameter's type, or its type and its default."""
    is_conditional: bool = False
    """Whether it heeds the headers If-Match and If-None-Match."""
    depends_on_right: bool = False
    """Whether its handler is told if the caller may write."""
    is_light: Callable[..., bool] = lambda *_: False
    """Its cost: whether a read with these arguments may go to the replicas that take nothing heavier."""

    @property
    def path_parameters(self) -> list[str]:
        """The names in braces in its route."""
        return re.findall(r"\{(\w+)\}", self.route)

    @property
    def writes(self) -> bool:
        """Whether it may change the knowledge base."""
        return self.right == "write" and not self.route.startswith("GET")


class LinkRequest(LinkOptions):
    """Documents to link, beside the options of linking."""

    documents: list[Document]
    format: Literal["json", "geojson"] = "json"


class Registration(Entity):
    """An entity whose id is in the path."""

    id: Id | None = None  # type: ignore[assignment]


class Registrations(Record):
    """Entities that are stored together."""

    entities: list[Entity]


class Documents(Record):
    """The documents of a request."""

    documents: list[Document]


class NamedTable(Record):
    """A table from the file with this name. The column `on` holds its names."""

    name: str
    headers: list[str]
    rows: list[list[str | None]]
    on: str


class MatchRequest(Record):
    """A table to match with the knowledge base, or with a second table."""

    rows: NamedTable
    catalogue: NamedTable | None = None
    decided: dict[int, str | None] = Field(default_factory=dict)
    """By a row's number, the entity of the knowledge base that the user has chosen for it."""


class Versioned(BaseModel):
    """The version that a write made, or that a read saw."""

    kb_version: int


class Linked(Versioned):
    """Documents in which each mention has its link."""

    documents: list[Document] = Field(default=[], description="GeoJSON has `features` instead")
    stale: bool = False


class Found(BaseModel):
    """A page of the results of a search."""

    entities: list[Link]
    matches: int
    next: int | None


class Change(BaseModel):
    """What became of an id."""

    id: str
    change: Literal["added", "changed", "merged", "removed"]
    into: str | None = None


class Changes(Versioned):
    """A page of changes."""

    changes: list[Change]
    history: str
    next: str | None


class Edited(BaseModel):
    """An entity's edits, its imported record, and the ids that were merged into it."""

    id: str
    source: str
    edits: Edit
    imported: Entity
    merged: list[str]


class Taught(Versioned):
    """The ids of the labels that were stored."""

    labels: list[str]


class Labels(Versioned):
    """A page of labels, each as a sentence with one mention."""

    labels: list[Document]
    next: str | None


class Undone(Versioned):
    """The number of ids that a rollback changed."""

    undone: int
    left_alone: list[str] = Field(description="Always empty: an undo is whole, or is refused with 409")


class Info(BaseModel):
    """The description of a knowledge base."""

    entities: int
    version: int
    history: str
    sources: dict[str, int]


class Problem(BaseModel):
    """An error, as in RFC 9457. `detail` names the place and the fix."""

    title: str
    status: int
    detail: str


_DESCRIBED = {"name": "Hubble", "aliases": ["HST"], "description": "A space telescope in orbit."}
_HUBBLE = {"id": "hubble"} | _DESCRIBED
_LINK = {"id": "hubble", "name": "Hubble", "score": 0.93}
_TEXT = {"id": "d1", "text": "Hubble photographs distant galaxies."}
_LABEL = _TEXT | {"id": "58d46065cbdee7a65a7f", "mentions": [{"start": 0, "end": 6, "entity": "hubble"}]}
_LINKED = {"documents": [_TEXT | {"mentions": [{"start": 0, "end": 6, "link": _LINK}]}]}
_EDIT = {"add_aliases": ["Hubble telescope"], "attributes": {"launched": 1990}}
_VERSION = {"kb_version": 42}
_PAGE = _VERSION | {"next": None}
_HISTORY = {"history": "18f6a1c2b7e4d309"}
_DONE = (Versioned, _VERSION)
_TEXT_OR_NONE = (str | None, None)
_FILE = {"name": Short, "encoding": (Short, "utf-8")}
PARAMETER_EXAMPLES = {"entity_id": "hubble", "q": "space telescope", "since": 0, "label_id": _LABEL["id"]}

OPERATIONS = {
    "link": Operation(
        "POST /v1/link", "read", "Link documents. Those without `mentions` get them found.",
        request=(LinkRequest, {"documents": [_TEXT]}), reply=(Linked, _LINKED | _VERSION), is_light=is_light,
    ),
    "search": Operation(
        "GET /v1/search", "read",
        "Find entities by id or name, and then `similar` ones. While `next` is set, send it as `offset`.",
        query={"q": Short, "limit": (Limit, 10), "offset": (Count, 0), "similar": (bool, True)},
        reply=(Found, {"entities": [_LINK], "matches": 1, "next": None}), is_light=is_light_search,
    ),
    "changes": Operation(
        "GET /v1/changes", "read",
        "List each id's net change after a version. While `next` is set, send it as `cursor`. Send the "
        "`history` that came with that version: after a restore or a rebuild the answer is then 410.",
        query={"since": Count, "limit": Limit, "cursor": _TEXT_OR_NONE, "history": _TEXT_OR_NONE},
        reply=(Changes, {"changes": [{"id": "hubble", "change": "added"}]} | _PAGE | _HISTORY),
    ),
    "info": Operation(
        "GET /v1/kb", "read", "Describe the knowledge base, as `kbexpand info --json` does.",
        reply=(Info, {"entities": 9, "version": 42, "sources": {"a": 9}} | _HISTORY), is_light=lambda: True,
    ),
    "get": Operation(
        "GET /v1/entities/{entity_id}", "read", "Get an entity with its ETag, following merges.",
        reply=(Entity, _HUBBLE), is_light=lambda _: True,
    ),
    "edits": Operation(
        "GET /v1/edits/{entity_id}", "read", "Get an entity's edits, and the imported record under them.",
        reply=(Edited, {"id": "hubble", "source": "a", "edits": _EDIT, "imported": _HUBBLE, "merged": []}),
        is_light=lambda _: True,
    ),
    "put": Operation(
        "PUT /v1/entities/{entity_id}", "write", "Register or replace an entity. It can be linked at once.",
        request=(Registration, _DESCRIBED), reply=_DONE, is_conditional=True,
    ),
    "put_many": Operation(
        "POST /v1/entities", "write", "Register or replace entities: all are stored, or none.",
        request=(Registrations, {"entities": [_HUBBLE, {"id": "hst", "name": "HST"}]}), reply=_DONE,
    ),
    "edit": Operation(
        "PATCH /v1/entities/{entity_id}", "write", "Edit an entity, which goes on following its file.",
        request=(Edit, _EDIT), reply=_DONE, is_conditional=True,
    ),
    "merge": Operation(
        "POST /v1/merges", "write", "Give an entity's names and evidence to another, where its id will lead.",
        request=(Merge, {"from": "hst", "into": "hubble"}), reply=_DONE,
    ),
    "teach": Operation(
        "POST /v1/labels", "write", 'Learn from each mention\'s `entity`: an id, or null for "none of ours".',
        request=(Documents, {"documents": [_LABEL]}), reply=(Taught, {"labels": [_LABEL["id"]]} | _VERSION),
    ),
    "labels": Operation(
        "GET /v1/labels", "write",
        "List the labels, or one entity's. While `next` is set, send it as `cursor`.",
        query={"entity": _TEXT_OR_NONE, "limit": Limit, "cursor": _TEXT_OR_NONE},
        reply=(Labels, {"labels": [_LABEL]} | _PAGE),
    ),
    "forget": Operation("DELETE /v1/labels/{label_id}", "write", "Withdraw a label.", reply=_DONE),
    "rollback": Operation(
        "POST /v1/rollbacks", "write", "Undo the write that answered with this version, whole, or give 409.",
        request=(Rollback, {"version": 3}), reply=(Undone, {"undone": 1, "left_alone": []} | _VERSION),
    ),
    "delete": Operation(
        "DELETE /v1/entities/{entity_id}", "write", "Remove an entity and its labels. No job adds it again.",
        reply=_DONE, is_conditional=True,
    ),
    "complete": Operation(
        "GET /v1/reconcile/suggest", "read", "The entities whose names begin so.",
        query={"prefix": (Short, ""), "cursor": (Annotated[Count, Field(le=1000)], 0)},
    ),
    "properties": Operation(
        "GET /v1/reconcile/properties", "read", "The properties of a type that begin so.",
        query={"type": (Short, ""), "prefix": (Short, ""), "limit": (Count, 100), "cursor": (Count, 0)},
    ),
    "upload": Operation(
        "POST /review/upload", "read", "A file's documents.",
        request=bytes, query=_FILE | {"column": (Short, "")},
    ),
    "table": Operation("POST /review/table", "read", "A file's table.", request=bytes, query=_FILE),
    "match": Operation(
        "POST /review/match", "read", "Each row's candidates, in the knowledge base or in a `catalogue`.",
        request=(MatchRequest, {"rows": {"name": "a.csv", "headers": ["A"], "rows": [["HST"]], "on": "A"}}),
    ),
    "writes": Operation(
        "GET /review/writes", "read", "The newest writes. Only a caller who may write sees their labels.",
        query={"after": (int, 0), "before": (int | None, None)}, depends_on_right=True,
    ),
    "questions": Operation("POST /review/questions", "read", "What to label.", request=(Documents, _LINKED)),
    "drafts": Operation("POST /review/drafts", "read", "Draft entities.", request=(Documents, _LINKED)),
    "geojson": Operation("POST /review/geojson", "read", "Links as GeoJSON.", request=(Documents, _LINKED)),
}  # fmt: skip
