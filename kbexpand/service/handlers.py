"""What each route does to the knowledge base. It takes and gives bytes, so the gateway parses nothing."""

from collections.abc import Callable
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_json

from kbexpand.api import KnowledgeBase
from kbexpand.encoding.writer import distinct
from kbexpand.errors import InputError
from kbexpand.geojson import to_geojson
from kbexpand.linking.duplicates import duplicate_warning
from kbexpand.options import Edit, LinkOptions, Merge
from kbexpand.records import Document, Entity, R, load_object, parse
from kbexpand.service.background import BackgroundUpkeep
from kbexpand.service.grouping import GroupedLinks, GroupedRegistrations
from kbexpand.service.replies import Refusal, Reply, problem
from kbexpand.service.settings import Settings

_ENTITY = '{"name": "...", "description": "..."}'
_EDIT = '{"add_aliases": [...], "remove_aliases": [...], "add_sentences": [...], "remove_sentences": [...]}'
_MERGE = '{"from": "the old id", "into": "the id that stays"}'


class Handlers:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._kb = settings, KnowledgeBase(settings.kb)
        self._grouped = GroupedRegistrations(self._kb._register, settings.max_items)
        self._links = GroupedLinks(self._kb._link)
        self._kb._store.upkeep = BackgroundUpkeep(self._kb._store)
        self._kb.link([])  # Loads the model, so that a replica is ready only once it can answer.

    def handle(self, action: str, *arguments: Any) -> Reply:
        """Run the method named `action`."""
        try:
            return Reply(200, to_json(getattr(self, action)(*arguments)))
        except Refusal as refusal:
            return refusal.reply
        except InputError as error:
            return problem(422, str(error))

    def link(self, body: bytes) -> dict[str, Any]:
        request = _object(body, '{"documents": [...]}')
        options = {name: request.pop(name) for name in LinkOptions.model_fields if name in request}
        if (form := request.pop("format", "json")) not in ("json", "geojson"):
            raise InputError('format: give "json" or "geojson", or leave it out.')
        documents, longest = (
            self._list(request, "documents", Document),
            self._settings.max_document_characters,
        )
        for index, document in enumerate(documents):
            if len(document.text) > longest:
                raise Refusal(
                    413,
                    f"documents[{index}].text has {len(document.text):,} characters, and the limit is "
                    f"{longest:,}. Split it, or raise --max-document-characters.",
                )
        linked, version = self._links((documents, parse(LinkOptions, options, "the request")))
        if form == "geojson":
            return {**to_geojson(linked), "kb_version": version}
        return {"documents": [d.model_dump(exclude_unset=True) for d in linked], "kb_version": version}

    def search(self, query: str, limit: int) -> dict[str, Any]:
        return {"entities": [hit.model_dump(exclude_unset=True) for hit in self._kb.search(query, limit)]}

    def info(self) -> dict[str, Any]:
        return self._kb.info()

    def get(self, entity_id: str) -> BaseModel:
        if (entity := self._kb.get(entity_id)) is None:
            raise _absent(entity_id)
        return entity

    def put(self, entity_id: str, body: bytes) -> dict[str, Any]:
        entity = parse(Entity, {"id": entity_id, **_object(body, _ENTITY)}, "the entity")
        if entity.id != entity_id:
            raise InputError(
                f"id: the body says {entity.id!r} and the path {entity_id!r}. Leave the body's out."
            )
        return self._register([entity])

    def put_many(self, body: bytes) -> dict[str, Any]:
        return self._register(self._list(_object(body, '{"entities": [...]}'), "entities", Entity))

    def edit(self, entity_id: str, body: bytes) -> dict[str, int]:
        changes = parse(Edit, _object(body, _EDIT), f"the body, which should be like {_EDIT}")
        return _version(lambda: self._kb.edit(entity_id, **dict(changes)))

    def merge(self, body: bytes) -> dict[str, int]:
        pair = parse(Merge, _object(body, _MERGE), f"the body, which should be like {_MERGE}")
        return _version(lambda: self._kb.merge(pair.old, pair.into))

    def delete(self, entity_id: str) -> dict[str, int]:
        return _version(lambda: self._kb.delete(entity_id))

    def _register(self, entities: list[Entity]) -> dict[str, Any]:
        version, alike = self._grouped(distinct(entities))
        warnings = [
            {"id": id_, "duplicates": [link.id for link in others], "detail": duplicate_warning(id_, others)}
            for id_, others in alike.items()
        ]
        return {"kb_version": version, **({"warnings": warnings} if warnings else {})}

    def _list(self, request: dict[str, Any], field: str, kind: type[R]) -> list[R]:
        form = f'{{"{field}": [...]}}'
        if not isinstance(values := request.pop(field, None), list):
            raise InputError(f"{field}: is missing or is not a list. Send {form}.")
        if request:
            raise InputError(f"{next(iter(request))[:100]}: is not a known field. Send {form}.")
        if len(values) > (most := self._settings.max_items):
            raise Refusal(
                413, f"{field}: has {len(values):,} items, and the limit is {most:,}. Send several requests."
            )
        return [parse(kind, value, f"{field}[{index}]") for index, value in enumerate(values)]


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
