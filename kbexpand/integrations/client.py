"""The service's client. Its methods are those of `KnowledgeBase`, and it loads no model."""

import os
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Self, Unpack
from urllib.parse import quote

import httpx
from pydantic_core import to_json

from kbexpand.records.batches import in_batches
from kbexpand.records.core import Change, Document, Entity, Link, Sentence, parse, parse_all
from kbexpand.records.errors import MORE_DUPLICATES, InputError, warn_of_each
from kbexpand.records.labels import warn_of_waiting
from kbexpand.records.linked import load_linked
from kbexpand.records.options import Edit, EditKeywords, LinkKeywords, LinkOptions
from kbexpand.service.operations import OPERATIONS

_TRIES = 4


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

    def link(
        self, documents: Iterable[Document | Mapping[str, Any]], **options: Unpack[LinkKeywords]
    ) -> list[Document]:
        """As `KnowledgeBase.link`. Many documents go in several requests."""
        wanted, linked = parse(LinkOptions, options, "link"), []
        for batch in filter(None, in_batches(parse_all(Document, documents, "documents"))):
            body = {"documents": [document.model_dump(exclude_unset=True) for document in batch]}
            answer = self._call("link", body=body | wanted.model_dump(exclude_unset=True))
            linked += [load_linked(to_json(document), wanted.top_k > 0) for document in answer["documents"]]
        return linked

    def register(self, entities: Iterable[Entity | Mapping[str, Any]]) -> int:
        """Add or replace these entities, all or none. Returns the version that holds them."""
        answer = self._call("put_many", body={"entities": parse_all(Entity, entities, "entities")})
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
        """As `KnowledgeBase.edit`. Returns the version, or raises KeyError."""
        changes = Edit.of(add_aliases, remove_aliases, add_sentences, remove_sentences, **fields)
        return self._call("edit", entity_id, changes.model_dump(exclude_unset=True))["kb_version"]

    def edits(self, entity_id: str) -> dict[str, Any]:
        return self._call("edits", entity_id)["edits"]

    def teach(self, documents: Iterable[Document | Mapping[str, Any]]) -> int:
        """As `KnowledgeBase.teach`, in one request."""
        parsed = [d.model_dump(exclude_unset=True) for d in parse_all(Document, documents, "documents")]
        answer = self._call("teach", body={"documents": parsed})
        warn_of_waiting([warning["id"] for warning in answer.get("warnings", ())])
        return answer["kb_version"]

    def labels(self, entity_id: str | None = None) -> list[Document]:
        pages = self._pages("labels", **({} if entity_id is None else {"entity": entity_id}))
        return [Document.model_validate(label) for page in pages for label in page["labels"]]

    def forget(self, label_id: str) -> int:
        """Returns the version, or raises KeyError."""
        return self._call("forget", label_id)["kb_version"]

    def rollback(self, version: int) -> int:
        """As `KnowledgeBase.rollback`."""
        return self._call("rollback", body={"version": version})["kb_version"]

    def merge(self, entity_id: str, into: str) -> int:
        """Returns the version. Raises KeyError if either is absent."""
        return self._call("merge", body={"from": entity_id, "into": into})["kb_version"]

    def get(self, entity_id: str) -> Entity | None:
        try:
            return Entity.model_validate(self._call("get", entity_id))
        except KeyError:
            return None

    def delete(self, entity_id: str) -> int:
        """Returns the version, or raises KeyError."""
        return self._call("delete", entity_id)["kb_version"]

    def search(self, query: str, limit: int = 10) -> list[Link]:
        return list(map(Link.model_validate, self._call("search", q=query, limit=limit)["entities"]))

    def info(self) -> dict[str, Any]:
        return self._call("info")

    def changes(self, since: int, history: str | None = None) -> Iterator[Change]:
        """Yield each id's net change after that version. Their `kb_version` is the next `since`.

        Raises InputError if the knowledge base has been restored or rebuilt since. To notice that, a client
        remembers the `history` of the versions that it has yielded. A new client needs it as an argument.
        """
        if since == 0:
            self._histories.clear()
        history = history or self._histories.get(since)
        for page in self._pages("changes", since=since, **({"history": history} if history else {})):
            for change in page["changes"]:
                self._histories[page["kb_version"]] = page["history"]
                yield Change(**change, kb_version=page["kb_version"], history=page["history"])

    def _pages(self, name: str, **query: Any) -> Iterator[dict[str, Any]]:
        while True:
            yield (page := self._call(name, **query))
            if not page["next"]:
                return
            query["cursor"] = page["next"]

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _call(self, name: str, id_: str = "", body: object = None, **query: Any) -> Any:
        """A read is sent again while the service is busy. A write might then undo a later one, so is not."""
        operation = OPERATIONS[name]
        in_path = quote(id_, safe="").replace(".", "%2E")  # Or the id '..' would be a step up.
        method, path = operation.route.format(entity_id=in_path, label_id=in_path).split()
        content = None if body is None else to_json(body)
        for left in reversed(range(1 if operation.writes else _TRIES)):
            try:
                response = self._http.request(method, path, content=content, params=query)
            except httpx.TransportError as error:
                raise ConnectionError(f"{self._http.base_url} does not answer ({error}).") from error
            if response.status_code != 503 or not left:
                break
            time.sleep(2 ** (_TRIES - 1 - left))
        return _answer(response)


def _answer(response: httpx.Response) -> Any:
    status, kind = response.status_code, response.headers.get("content-type", "")
    if status == 200 and kind == "application/json":
        return response.json()
    if kind != "application/problem+json":
        raise OSError(f"{response.url} answered {status}. Check the address, and that the service is ready.")
    detail = response.json()["detail"]
    errors: dict[int, type[Exception]] = {401: PermissionError, 403: PermissionError}
    errors[404] = OSError if detail.startswith("No such route") else KeyError
    raise errors.get(status, InputError if status < 500 and status != 408 else OSError)(detail)
