"""What each route does to the knowledge base. It takes and gives bytes, so the gateway parses nothing."""

import errno
import logging
from bisect import bisect_right
from collections.abc import Callable, Sized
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
from kbexpand.records.abandoning import Abandoned, stop_if_abandoned
from kbexpand.records.batches import in_batches
from kbexpand.records.core import Document, Entity, R, load_object, parse, parse_all
from kbexpand.records.errors import Damaged, InputError
from kbexpand.records.geojson import to_geojson
from kbexpand.records.labels import waiting_warning
from kbexpand.records.options import Edit, LinkOptions, Merge, Rollback
from kbexpand.service.background import BackgroundUpkeep
from kbexpand.service.conditions import etag, guard
from kbexpand.service.extension import Extension, extend, properties
from kbexpand.service.freshness import Freshness
from kbexpand.service.grouping import GroupedLinks, GroupedRegistrations, Linked
from kbexpand.service.reconciliation import Query, completions, reconcile
from kbexpand.service.replies import Conditions, Refusal, Reply, problem
from kbexpand.service.review import drafts_for, uploaded_documents, writes
from kbexpand.service.settings import Settings
from kbexpand.store.changes import Feed
from kbexpand.store.history import Forgotten
from kbexpand.store.snapshot import Snapshot
from kbexpand.store.store import Store

log = logging.getLogger(__name__)

_COMPLETIONS = 10
_ENTITY = '{"name": "...", "description": "..."}'
_EDIT = '{"description": "...", "attributes": {...}, "add_aliases": [...], "withdraw": ["name"]}'
_ROLLBACK = '{"version": 42}'
_MERGE = '{"from": "the old id", "into": "the id that stays"}'


class Handlers:
    def __init__(self, settings: Settings, light: bool = False) -> None:
        self._settings, self._store = settings, Store(any_path(settings.kb), thorough=True)
        self._engine = Engine(self._store)
        self.fresh, self._feed = Freshness(self._store), Feed()
        self._grouped = GroupedRegistrations(self._engine.register_each, settings.max_items)
        self._links = GroupedLinks(self._link, light)
        self._store.upkeep = BackgroundUpkeep(self._store)
        self._engine.installed.model(self._store.last)  # A replica is ready only once it can answer.

    def handle(self, action: str, *arguments: Any) -> Reply:
        """Run the method named `action`."""
        try:
            stop_if_abandoned()
            answer = getattr(self, action)(*arguments)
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

    def _reading(self) -> tuple[Snapshot, dict[str, bool]]:
        snapshot, stale = self.fresh.snapshot()
        return snapshot, {"stale": True} if stale else {}

    def _link(self, documents: list[Document], options: LinkOptions) -> Linked:
        (snapshot, stale), linked = self._reading(), []
        for batch in in_batches(documents):
            stop_if_abandoned()
            linked += self._engine.link(snapshot, batch, options) if batch else []
        return linked, {"kb_version": snapshot.version, **stale}

    def link(self, body: bytes) -> dict[str, Any]:
        request = _object(body, '{"documents": [...]}')
        options = {name: request.pop(name) for name in LinkOptions.model_fields if name in request}
        if (form := request.pop("format", "json")) not in ("json", "geojson"):
            raise InputError('format: give "json" or "geojson", or leave it out.')
        self._check_size(documents := self._list(request, "documents", Document))
        linked, stamp = self._links.link((documents, parse(LinkOptions, options, "the request")))
        if form == "geojson":
            return {**to_geojson(linked), **stamp}
        return {"documents": [d.model_dump(exclude_unset=True) for d in linked], **stamp}

    def search(self, query: str, limit: int, offset: int = 0, similar: bool = True) -> dict[str, Any]:
        snapshot, stale = self._reading()
        found = search_page(self._engine.installed.model(snapshot), snapshot, query, limit, offset, similar)
        hits = [hit.model_dump(exclude_unset=True) for hit in found.entities]
        return {**found._asdict(), "entities": hits, **stale}

    def reconcile(self, queries: bytes) -> dict[str, Any]:
        batch = _object(queries, '{"q0": {"query": "a name"}}')
        self._check_count("queries", batch)
        parsed = {key: parse(Query, query, f"queries.{key[:100]}") for key, query in batch.items()}
        snapshot = self._reading()[0]
        return reconcile(partial(link, self._engine.installed.model(snapshot)), snapshot, parsed)

    def complete(self, prefix: str, skipped: int) -> dict[str, Any]:
        snapshot = self._reading()[0]
        links = self._engine.search(snapshot, prefix, skipped + _COMPLETIONS, unfinished=True)
        return completions(links[skipped:], snapshot)

    def extend(self, query: bytes) -> dict[str, Any]:
        asked = parse(Extension, _object(query, '{"ids": [...], "properties": [{"id": "price"}]}'), "extend")
        self._check_count("extend.ids", asked.ids)
        return extend(self._reading()[0], asked)

    def properties(self, kind: str, prefix: str, limit: int, skipped: int) -> dict[str, Any]:
        """Proposals and suggestions differ only in the name of their list."""
        found = properties(self._reading()[0], kind, prefix)[skipped : skipped + limit]
        return {"type": kind, "limit": limit, "properties": found, "result": found}

    def upload(self, name: str, content: bytes) -> list[dict[str, Any]]:
        documents = uploaded_documents(name, content, self._settings.max_items)
        return [document.model_dump(exclude_unset=True) for document in documents]

    def drafts(self, body: bytes) -> list[Entity]:
        return drafts_for(self._documents(body), self._reading()[0])

    def geojson(self, body: bytes) -> dict[str, Any]:
        return to_geojson(self._documents(body))

    def writes(self, after: int, before: int | None, with_labels: bool) -> dict[str, Any]:
        return writes(self._store.snapshot(), after, before, with_labels)

    def info(self) -> dict[str, Any]:
        snapshot, stale = self._reading()
        return self._engine.info(snapshot) | stale

    def changes(self, since: int, limit: int, cursor: str | None, history: str | None) -> dict[str, Any]:
        return self._feed.page(self._store.snapshot(), since, limit, cursor, history)

    def get(self, entity_id: str) -> Reply:
        if (entity := self._engine.get(entity_id)) is None:
            raise _absent(entity_id)
        return Reply(200, to_json(entity), (("ETag", etag(entity)),))

    def put(self, entity_id: str, body: bytes, conditions: Conditions) -> dict[str, Any]:
        entity = parse(Entity, {"id": entity_id, **_object(body, _ENTITY)}, "the entity")
        if entity.id != entity_id:
            raise InputError(
                f"id: the body says {entity.id!r} and the path {entity_id!r}. Leave the body's out."
            )
        return self._register([entity], guard(entity_id, conditions))

    def put_many(self, body: bytes) -> dict[str, Any]:
        return self._register(self._list(_object(body, '{"entities": [...]}'), "entities", Entity))

    def edit(self, entity_id: str, body: bytes, conditions: Conditions) -> dict[str, int]:
        changes = parse(Edit, _object(body, _EDIT), f"the body, which should be like {_EDIT}")
        check = guard(entity_id, conditions)
        return _version(lambda: self._engine.edit(entity_id, changes, check))

    def edits(self, entity_id: str) -> dict[str, Any]:
        try:
            return self._engine.edits(entity_id)
        except KeyError:
            raise _absent(entity_id) from None

    def teach(self, body: bytes) -> dict[str, Any]:
        taught = self._engine.teach(self._documents(body))
        warnings = [{"id": id_, "detail": waiting_warning(id_)} for id_ in taught.waiting]
        return {"kb_version": taught.version, "labels": taught.ids} | (
            {"warnings": warnings} if warnings else {}
        )

    def labels(self, entity_id: str | None, limit: int, cursor: str | None) -> dict[str, Any]:
        ids = label_ids(snapshot := self._store.snapshot(), entity_id)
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

    def rollback(self, body: bytes) -> dict[str, Any]:
        asked = parse(Rollback, _object(body, _ROLLBACK), f"the body, which should be like {_ROLLBACK}")
        undone = self._engine.rollback(asked.version)
        return {"kb_version": undone.version, "undone": undone.written, "left_alone": []}

    def merge(self, body: bytes) -> dict[str, int]:
        pair = parse(Merge, _object(body, _MERGE), f"the body, which should be like {_MERGE}")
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

    def _documents(self, body: bytes) -> list[Document]:
        documents = self._list(_object(body, '{"documents": [...]}'), "documents", Document)
        self._check_size(documents)
        return documents

    def _list(self, request: dict[str, Any], field: str, kind: type[R]) -> list[R]:
        form = f'{{"{field}": [...]}}'
        if not isinstance(values := request.pop(field, None), list):
            raise InputError(f"{field}: is missing or is not a list. Send {form}.")
        if request:
            raise InputError(f"{next(iter(request))[:100]}: is not a known field. Send {form}.")
        self._check_count(field, values)
        return parse_all(kind, values, field)

    def _check_size(self, documents: list[Document]) -> None:
        limits = self._settings
        for index, document in enumerate(documents):
            if len(document.text) > limits.max_document_characters:
                raise Refusal(
                    413,
                    f"documents[{index}].text has {len(document.text):,} characters, and the limit is "
                    f"{limits.max_document_characters:,}. Split it, or raise --max-document-characters.",
                )
        mentions = [mention for document in documents for mention in document.mentions or ()]
        for noun, count, most in (
            ("mentions", len(mentions), limits.max_mentions),
            ("candidates", sum(len(mention.candidates or ()) for mention in mentions), limits.max_candidates),
        ):
            if count > most:
                advice = f"Send several requests, or raise --max-{noun}."
                raise Refusal(413, f"documents: have {count:,} {noun}, and the limit is {most:,}. {advice}")

    def _check_count(self, field: str, values: Sized) -> None:
        if len(values) > (most := self._settings.max_items):
            raise Refusal(
                413, f"{field}: has {len(values):,} items, and the limit is {most:,}. Send several requests."
            )


def _object(body: bytes, form: str) -> dict[str, Any]:
    try:
        return load_object(body.removeprefix(b"\xef\xbb\xbf"), "the body", f"Send {form} as UTF-8.")
    except InputError as error:
        raise Refusal(400, str(error)) from None


def _version(write: Callable[[], int]) -> dict[str, int]:
    try:
        return {"kb_version": write()}
    except KeyError as error:
        raise _absent(error.args[0]) from None


def _absent(entity_id: str) -> Refusal:
    return Refusal(404, f"No entity has the id {entity_id!r}. Ids are case-sensitive; try /v1/search.")
