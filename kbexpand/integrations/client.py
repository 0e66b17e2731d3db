"""The service's client. It has most of the methods of `KnowledgeBase`, and loads no model."""

import os
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Self, Unpack
from urllib.parse import quote

import httpx
from pydantic_core import to_json

from kbexpand.records.batches import in_batches
from kbexpand.records.core import Change, Document, Entity, Link, Sentence, parse, parse_all, parse_documents
from kbexpand.records.errors import MORE_DUPLICATES, InputError, warn_of_each
from kbexpand.records.labels import warn_of_waiting
from kbexpand.records.linked import load_linked
from kbexpand.records.options import Edit, EditKeywords, LinkKeywords, LinkOptions
from kbexpand.service.operations import OPERATIONS

_PAUSES = (1, 2, 4)
"""The seconds before each further try of a read."""


class Client:
    """Bad input raises `InputError`, a refused token `PermissionError`, and any other failure `OSError`."""

    def __init__(self, url: str, token: str | None = None, *, timeout: float = 600) -> None:
        """`url` is such as http://localhost:8000. The token is by default that in KBEXPAND_TOKEN."""
        if not url.lower().startswith(("http://", "https://")):
            raise InputError(f"{url!r} is not the address of a service. Write it like http://localhost:8000.")
        token = (os.environ.get("KBEXPAND_TOKEN", "") if token is None else token).strip()
        self._http = httpx.Client(
            base_url=url,
            headers={b"Authorization": f"Bearer {token}".encode()} if token else {},
            timeout=timeout,
            trust_env=httpx.URL(url).host not in ("localhost", "127.0.0.1", "::1"),  # No proxy reaches these.
        )
        self._histories: dict[int, str] = {}

    def call(self, operation: str, /, **arguments: Any) -> Any:
        """Return the JSON that the service answers to one of its operations, named as in OpenAPI.

        The arguments are the ids in its path, the fields of its query, and those of its body. A read is sent
        again while the service is busy. A write is not, since it might then undo a later one.
        """
        declared = OPERATIONS[operation]
        # Dots are escaped too, or the id '..' would be a step up.
        ids = {
            name: quote(arguments.pop(name), safe="").replace(".", "%2E") for name in declared.path_parameters
        }
        method, path = declared.route.format(**ids).split()
        given = {name: arguments.pop(name, None) for name in declared.query}
        query = {name: value for name, value in given.items() if value is not None}
        if arguments and not declared.request:
            raise TypeError(f"{operation} takes no {', '.join(arguments)}")
        body = to_json(arguments) if declared.request else None
        for pause in (*(() if declared.writes else _PAUSES), None):
            try:
                response = self._http.request(method, path, content=body, params=query)
            except httpx.TransportError as error:
                raise ConnectionError(f"{self._http.base_url} does not answer ({error}).") from error
            if response.status_code != 503 or pause is None:
                break
            time.sleep(pause)
        return _answer(response)

    def link(
        self, documents: Iterable[Document | Mapping[str, Any] | str], **options: Unpack[LinkKeywords]
    ) -> list[Document]:
        """Return the documents with their links. Many take several requests, at several versions."""
        wanted = parse(LinkOptions, options, "link")
        linked = []
        for batch in filter(None, in_batches(parse_documents(documents))):
            answer = self.call("link", documents=_as_given(batch), **wanted.model_dump(exclude_unset=True))
            linked += [load_linked(to_json(document), wanted.top_k > 0) for document in answer["documents"]]
        return linked

    def register(self, entities: Iterable[Entity | Mapping[str, Any]]) -> int:
        """Add or replace these entities, all or none, and return the version that holds them."""
        answer = self.call("put_many", entities=parse_all(Entity, entities, "entities"))
        warn_of_each([warning["detail"] for warning in answer.get("warnings", ())], MORE_DUPLICATES)
        return answer["kb_version"]

    def edit(
        self,
        entity_id: str,
        *,
        add_aliases: Sequence[str] = (),
        remove_aliases: Sequence[str] = (),
        add_sentences: Sequence[Sentence | Mapping[str, Any]] = (),
        remove_sentences: Sequence[Sentence | Mapping[str, Any]] = (),
        **fields: Unpack[EditKeywords],
    ) -> int:
        """Change parts of an entity, and return the version. Raises KeyError if it is absent."""
        changes = Edit.of(add_aliases, remove_aliases, add_sentences, remove_sentences, **fields)
        return self.call("edit", entity_id=entity_id, **changes.model_dump(exclude_unset=True))["kb_version"]

    def edits(self, entity_id: str) -> dict[str, Any]:
        """Return the fields of an entity that are edited, as the keywords of `edit`."""
        return self.call("edits", entity_id=entity_id)["edits"]

    def teach(self, documents: Iterable[Document | Mapping[str, Any]]) -> int:
        """Store the labels of these documents in one request, and return the version."""
        answer = self.call("teach", documents=_as_given(parse_all(Document, documents, "documents")))
        warn_of_waiting([warning["id"] for warning in answer.get("warnings", ())])
        return answer["kb_version"]

    def labels(self, entity_id: str | None = None) -> list[Document]:
        """Return each label, or each of one entity, as a sentence with one mention."""
        pages = self._pages("labels", entity=entity_id)
        return [Document.model_validate(label) for page in pages for label in page["labels"]]

    def forget(self, label_id: str) -> int:
        """Withdraw a label, and return the version. Raises KeyError if it is absent."""
        return self.call("forget", label_id=label_id)["kb_version"]

    def rollback(self, version: int) -> int:
        """Undo the write that returned this version, and return the new one."""
        return self.call("rollback", version=version)["kb_version"]

    def merge(self, entity_id: str, into: str) -> int:
        """Merge an entity into another, and return the version. Raises KeyError if either is absent."""
        return self.call("merge", into=into, **{"from": entity_id})["kb_version"]

    def get(self, entity_id: str) -> Entity | None:
        """Return the entity with this id, or the one that it was merged into."""
        try:
            return Entity.model_validate(self.call("get", entity_id=entity_id))
        except KeyError:
            return None

    def delete(self, entity_id: str) -> int:
        """Remove an entity with its labels, and return the version. Raises KeyError if it is absent."""
        return self.call("delete", entity_id=entity_id)["kb_version"]

    def search(self, query: str, limit: int = 10) -> list[Link]:
        """Return the entities with this id or name, and then those spelt or meant like it."""
        return list(map(Link.model_validate, self.call("search", q=query, limit=limit)["entities"]))

    def info(self) -> dict[str, Any]:
        """Return what `kbexpand info --json` prints."""
        return self.call("info")

    def changes(self, since: int, history: str | None = None) -> Iterator[Change]:
        """Yield each id's net change after that version. Their `kb_version` is the next `since`.

        Raises InputError if the knowledge base has been restored or rebuilt since. To notice that, a client
        remembers the `history` of the versions that it has yielded. A new client needs it as an argument.
        """
        if since == 0:
            self._histories.clear()
        for page in self._pages("changes", since=since, history=history or self._histories.get(since)):
            for change in page["changes"]:
                self._histories[page["kb_version"]] = page["history"]
                yield Change(**change, kb_version=page["kb_version"], history=page["history"])

    def close(self) -> None:
        """Close the connections to the service."""
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _pages(self, operation: str, **query: Any) -> Iterator[dict[str, Any]]:
        page = self.call(operation, **query)
        yield page
        while page["next"]:
            page = self.call(operation, **query, cursor=page["next"])
            yield page


def _as_given(documents: list[Document]) -> list[dict[str, Any]]:
    """A field that was left out differs from one that is null, as a mention's `entity` does."""
    return [document.model_dump(exclude_unset=True) for document in documents]


def _answer(response: httpx.Response) -> Any:
    status = response.status_code
    kind = response.headers.get("content-type", "")
    if status == 200 and kind == "application/json":
        return response.json()
    if kind != "application/problem+json":
        raise OSError(f"{response.url} answered {status}. Check the address, and that the service is ready.")
    detail = response.json()["detail"]
    errors: dict[int, type[Exception]] = {401: PermissionError, 403: PermissionError}
    errors[404] = OSError if detail.startswith("No such route") else KeyError
    raise errors.get(status, InputError if status < 500 and status != 408 else OSError)(detail)
