"""What each route does to the knowledge base. It takes and gives bytes, so the gateway parses nothing."""

import errno
import logging
from bisect import bisect_right
from collections.abc import Callable
from functools import partial
from typing import Any

from pydantic_core import to_json

from kbexpand.files.s3 import any_path
from kbexpand.kb.describing import label_ids, read_labels
from kbexpand.kb.engine import Engine
from kbexpand.kb.rollback import Conflict
from kbexpand.kb.writer import Guard, distinct
from kbexpand.linking.duplicates import duplicate_warning
from kbexpand.linking.pipeline import link
from kbexpand.linking.search import search_page
from kbexpand.linking.suggestions import Suggestions
from kbexpand.records.abandoning import Abandoned, stop_if_abandoned
from kbexpand.records.batches import in_batches
from kbexpand.records.core import Document, Entity, parse
from kbexpand.records.errors import Damaged, InputError
from kbexpand.records.geojson import to_geojson
from kbexpand.records.labels import waiting_warning
from kbexpand.records.options import Edit, LinkOptions, Merge, Rollback
from kbexpand.service.background import BackgroundUpkeep
from kbexpand.service.conditions import etag, guard
from kbexpand.service.extension import Extension, extend, properties
from kbexpand.service.freshness import Freshness
from kbexpand.service.grouping import GroupedLinks, GroupedRegistrations, Linked
from kbexpand.service.operations import (
    OPERATIONS,
    Documents,
    LinkRequest,
    MatchRequest,
    Registration,
    Registrations,
)
from kbexpand.service.parsing import check_count, json_object, parse_body
from kbexpand.service.recent_writes import recent_writes
from kbexpand.service.reconciliation import Query, completions, reconcile
from kbexpand.service.replies import Conditions, Refusal, Reply, problem
from kbexpand.service.settings import Settings
from kbexpand.service.table_review import match_table
from kbexpand.service.uploads import uploaded_documents, uploaded_table
from kbexpand.store.changes import Feed
from kbexpand.store.history import Forgotten
from kbexpand.store.snapshot import Snapshot
from kbexpand.store.store import Store

log = logging.getLogger(__name__)

_COMPLETIONS = 10
_QUESTIONS = 50
_DRAFTS = 200


class Handlers:
    """One method for each of `OPERATIONS`, whose `about` says what it does."""

    def __init__(self, settings: Settings, light: bool = False) -> None:
        self._settings = settings
        self._store = Store(any_path(settings.kb), thorough=True)
        self._engine = Engine(self._store)
        self.fresh = Freshness(self._store)
        self._feed = Feed()
        self._grouped = GroupedRegistrations(self._engine.register_each, settings.max_items)
        self._links = GroupedLinks(self._link, light)
        self._store.upkeep = BackgroundUpkeep(self._store)
        self._engine.installed.model(self._store.last)  # A replica is ready only once it can answer.

    def handle(self, action: str, *arguments: Any) -> Reply:
        """Return what the method named `action` answers, or the problem that stopped it."""
        try:
            stop_if_abandoned()
            answer = getattr(self, action)(*(self._parsed(action, each) for each in arguments))
            return answer if isinstance(answer, Reply) else Reply(200, to_json(answer))
        except Refusal as refusal:
            return refusal.reply
        except Abandoned:
            return problem(408, "The caller left before the answer.")
        except (OSError, Damaged) as error:
            log.warning("A request failed: %s", error)
            is_full = getattr(error, "errno", None) == errno.ENOSPC
            return problem(507 if is_full else 503, f"{error} Then try again: repeating a write is safe.")
        except Conflict as error:
            return problem(409, str(error))
        except Forgotten as error:
            return problem(410, str(error))
        except InputError as error:
            return problem(422, str(error))

    def _parsed(self, action: str, argument: Any) -> Any:
        """Return a body as the type that its operation declares, and any other argument as it is."""
        body = OPERATIONS[action].request if action in OPERATIONS else None
        if isinstance(body, tuple) and isinstance(argument, bytes):
            return parse_body(argument, body, self._settings)
        return argument

    def _reading(self) -> tuple[Snapshot, dict[str, bool]]:
        snapshot, stale = self.fresh.snapshot()
        return snapshot, {"stale": True} if stale else {}

    def _snapshot(self) -> Snapshot:
        return self.fresh.snapshot()[0]

    def _link(self, documents: list[Document], options: LinkOptions) -> Linked:
        snapshot, stale = self._reading()
        linked = []
        for batch in in_batches(documents):
            stop_if_abandoned()
            linked += self._engine.link(snapshot, batch, options) if batch else []
        return linked, {"kb_version": snapshot.version, **stale}

    def link(self, request: LinkRequest) -> dict[str, Any]:
        given = request.model_dump(include=set(LinkOptions.model_fields), exclude_unset=True)
        linked, stamp = self._links.link((request.documents, LinkOptions(**given)))
        if request.format == "geojson":
            return {**to_geojson(linked), **stamp}
        return {"documents": [d.model_dump(exclude_unset=True) for d in linked], **stamp}

    def search(self, query: str, limit: int, offset: int = 0, similar: bool = True) -> dict[str, Any]:
        snapshot, stale = self._reading()
        found = search_page(self._engine.installed.model(snapshot), snapshot, query, limit, offset, similar)
        hits = [hit.model_dump(exclude_unset=True) for hit in found.entities]
        return {**found._asdict(), "entities": hits, **stale}

    def reconcile(self, queries: bytes) -> dict[str, Any]:
        batch = json_object(queries, '{"q0": {"query": "a name"}}', allow_nan=True)
        check_count("queries", batch, self._settings)
        parsed = {key: parse(Query, query, f"queries.{key[:100]}") for key, query in batch.items()}
        snapshot = self._snapshot()
        return reconcile(partial(link, self._engine.installed.model(snapshot)), snapshot, parsed)

    def complete(self, prefix: str, skipped: int) -> dict[str, Any]:
        snapshot = self._snapshot()
        links = self._engine.search(snapshot, prefix, skipped + _COMPLETIONS, unfinished=True)
        return completions(links[skipped:], snapshot)

    def extend(self, query: bytes) -> dict[str, Any]:
        fields = json_object(query, '{"ids": [...], "properties": [{"id": "price"}]}')
        asked = parse(Extension, fields, "extend")
        check_count("extend.ids", asked.ids, self._settings)
        return extend(self._snapshot(), asked)

    def properties(self, kind: str, prefix: str, limit: int, skipped: int) -> dict[str, Any]:
        """Proposals and suggestions differ only in the name of their list."""
        found = properties(self._snapshot(), kind, prefix)[skipped : skipped + limit]
        return {"type": kind, "limit": limit, "properties": found, "result": found}

    def upload(self, name: str, encoding: str, column: str, content: bytes) -> list[dict[str, Any]]:
        documents = uploaded_documents(name, content, encoding, column, self._settings.max_items)
        return [document.model_dump(exclude_unset=True) for document in documents]

    def table(self, name: str, encoding: str, content: bytes) -> dict[str, Any]:
        table = uploaded_table(name, content, encoding)
        return {"headers": table.headers, "rows": table.rows}

    def match(self, request: MatchRequest) -> dict[str, Any]:
        return match_table(self._engine, self._snapshot(), request, self._settings.max_items)

    def questions(self, request: Documents) -> list[dict[str, Any]]:
        asked = self._engine.questions(self._snapshot(), request.documents, _QUESTIONS)
        return [question._asdict() for question in asked]

    def drafts(self, request: Documents) -> list[Entity]:
        suggestions = Suggestions()
        for document in request.documents:
            suggestions.add(document)
        return suggestions.drafts(self._snapshot(), limit=_DRAFTS)

    def geojson(self, request: Documents) -> dict[str, Any]:
        return to_geojson(request.documents)

    def writes(self, after: int, before: int | None, with_labels: bool) -> dict[str, Any]:
        return recent_writes(self._store.snapshot(), after, before, with_labels)

    def info(self) -> dict[str, Any]:
        snapshot, stale = self._reading()
        return self._engine.info(snapshot) | stale

    def changes(self, since: int, limit: int, cursor: str | None, history: str | None) -> dict[str, Any]:
        return self._feed.page(self._store.snapshot(), since, limit, cursor, history)

    def get(self, entity_id: str) -> Reply:
        entity = self._engine.get(entity_id)
        if entity is None:
            raise _absent(entity_id)
        return Reply(200, to_json(entity), (("ETag", etag(entity)),))

    def put(self, entity_id: str, request: Registration, conditions: Conditions) -> dict[str, Any]:
        if request.id not in (None, entity_id):
            raise InputError(
                f"id: the body says {request.id!r} and the path {entity_id!r}. Leave the body's out."
            )
        entity = parse(Entity, dict(request) | {"id": entity_id}, "the entity")
        return self._register([entity], guard(entity_id, conditions))

    def put_many(self, request: Registrations) -> dict[str, Any]:
        return self._register(request.entities)

    def edit(self, entity_id: str, changes: Edit, conditions: Conditions) -> dict[str, int]:
        return _version(lambda: self._engine.edit(entity_id, changes, guard(entity_id, conditions)))

    def edits(self, entity_id: str) -> dict[str, Any]:
        try:
            return self._engine.edits(entity_id)
        except KeyError:
            raise _absent(entity_id) from None

    def teach(self, request: Documents) -> dict[str, Any]:
        taught = self._engine.teach(request.documents)
        warnings = [{"id": id_, "detail": waiting_warning(id_)} for id_ in taught.waiting]
        return {"kb_version": taught.version, "labels": taught.ids} | (
            {"warnings": warnings} if warnings else {}
        )

    def labels(self, entity_id: str | None, limit: int, cursor: str | None) -> dict[str, Any]:
        snapshot = self._store.snapshot()
        ids = label_ids(snapshot, entity_id)
        left = ids[bisect_right(ids, cursor or "") :]
        return {
            "labels": [label.model_dump(exclude_unset=True) for label in read_labels(snapshot, left[:limit])],
            "next": left[limit - 1] if len(left) > limit else None,
            "kb_version": snapshot.version,
        }

    def forget(self, label_id: str) -> dict[str, int]:
        try:
            return {"kb_version": self._engine.forget(label_id)}
        except KeyError:
            raise Refusal(
                404, f"No label has the id {label_id[:100]!r}. GET /v1/labels lists them."
            ) from None

    def rollback(self, request: Rollback) -> dict[str, Any]:
        undone = self._engine.rollback(request.version)
        return {"kb_version": undone.version, "undone": undone.written, "left_alone": []}

    def merge(self, pair: Merge) -> dict[str, int]:
        return _version(lambda: self._engine.merge(pair.old, pair.into))

    def delete(self, entity_id: str, conditions: Conditions) -> dict[str, int]:
        return _version(lambda: self._engine.delete(entity_id, guard(entity_id, conditions)))

    def _register(self, entities: list[Entity], check: Guard | None = None) -> dict[str, Any]:
        """A write that may be refused is encoded with no other."""
        version, alike = (
            self._engine.register(entities, check) if check else self._grouped(distinct(entities))
        )
        warnings = [
            {"id": id_, "duplicates": [link.id for link in others], "detail": duplicate_warning(id_, others)}
            for id_, others in alike.items()
        ]
        return {"kb_version": version, **({"warnings": warnings} if warnings else {})}


def _version(write: Callable[[], int]) -> dict[str, int]:
    try:
        return {"kb_version": write()}
    except KeyError as error:
        raise _absent(error.args[0]) from None


def _absent(entity_id: str) -> Refusal:
    return Refusal(404, f"No entity has the id {entity_id!r}. Ids are case-sensitive; try /v1/search.")
