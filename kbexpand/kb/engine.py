"""An open knowledge base, as the Python API, the service and the command line all use it."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from kbexpand.kb.base_choice import choose_base
from kbexpand.kb.describing import describe_edits, describe_kb
from kbexpand.kb.editing import edit, merge, stored
from kbexpand.kb.install import InstalledModel
from kbexpand.kb.labels import Taught, forget, teach
from kbexpand.kb.reviewing import review
from kbexpand.kb.rollback import Undone, roll_back
from kbexpand.kb.writer import Encoded, Guard, Writer, delete
from kbexpand.linking.duplicates import duplicates
from kbexpand.linking.labels.estimate import estimate
from kbexpand.linking.labels.questions import Question, questions
from kbexpand.linking.pipeline import link
from kbexpand.linking.search import search
from kbexpand.records.core import Document, Entity, Link
from kbexpand.records.options import Edit, LinkOptions
from kbexpand.store.snapshot import Snapshot
from kbexpand.store.store import Store

Registered = tuple[int, dict[str, list[Link]]]
"""The version that holds some entities, and the likely duplicates of those that are new."""


class Engine:
    """It takes records that are already parsed. A read answers from the snapshot that its caller took."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.installed = InstalledModel(store)

    def link(self, snapshot: Snapshot, documents: Sequence[Document], options: LinkOptions) -> list[Document]:
        """Return copies of the documents, with their mentions linked."""
        return link(self.installed.model(snapshot), snapshot, documents, options)

    def link_newest(self, documents: Sequence[Document], options: LinkOptions) -> tuple[list[Document], int]:
        """Return the linked documents, and the version that they were linked against."""
        snapshot = self.store.snapshot()
        return self.link(snapshot, documents, options), snapshot.version

    def search(self, snapshot: Snapshot, query: str, limit: int, unfinished: bool = False) -> list[Link]:
        """Return the entities that fit a query, whose last word may be `unfinished`."""
        return search(self.installed.model(snapshot), snapshot, query, limit, unfinished)

    def get(self, entity_id: str) -> Entity | None:
        """Return the entity that an id stands for now."""
        row = self.store.snapshot().entity_row(entity_id)
        return row.entity if row else None

    def info(self, snapshot: Snapshot) -> dict[str, Any]:
        """Describe the knowledge base. Where it has labels, that includes their `estimate`."""
        described = describe_kb(self.store, snapshot)
        if "labels" in described:
            described["labels"]["estimate"] = self.estimate(snapshot)
        return described

    def estimate(self, snapshot: Snapshot) -> dict[str, Any] | None:
        """Return the precision and recall of the links, if a person has labelled any random mention."""
        if not snapshot.labels_with("sampled"):
            return None
        key = ("estimate", "")
        if key not in snapshot.remembered:
            snapshot.remembered[key] = estimate(self.installed.model(snapshot), snapshot)
        return snapshot.remembered[key]

    def questions(self, snapshot: Snapshot, linked: Sequence[Document], limit: int) -> list[Question]:
        """Return the mentions to ask about, in order, of documents that were linked with `top_k`."""
        return questions(self.installed.model(snapshot), snapshot, linked, limit)

    def review(self, snapshot: Snapshot, documents: Iterable[Document], limit: int) -> list[Document]:
        """Link the documents, and return the mentions to ask about, each in its sentence."""
        return review(self.installed.model(snapshot), snapshot, documents, limit)

    def register(self, entities: list[Entity], guard: Guard | None = None) -> Registered:
        """Add or replace these entities in one commit."""
        choose_base(self.store, entities)
        return self._register(entities, guard, None)

    def register_each(self, requests: Sequence[list[Entity]]) -> Iterator[Registered]:
        """Register each list by a commit of its own, but encode them together. No id may come twice."""
        entities = [entity for request in requests for entity in request]
        choose_base(self.store, entities)
        encoded = Writer(self.store, self.installed).encode(entities) if len(requests) > 1 else None
        for request in requests:
            yield self._register(request, None, encoded)

    def _register(self, entities: list[Entity], guard: Guard | None, encoded: Encoded | None) -> Registered:
        version, plan = Writer(self.store, self.installed).put(entities, guard, encoded)
        added = set(plan.outcomes["added"])
        return version, duplicates(self.store.last, [entity for entity in entities if entity.id in added])

    def edit(self, entity_id: str, changes: Edit, guard: Guard | None = None) -> int:
        """Edit an entity, and return the version. Raises KeyError if it is absent."""
        return edit(self.store, self.installed, entity_id, changes, guard)

    def merge(self, entity_id: str, into: str) -> int:
        """Merge an entity into another, and return the version."""
        return merge(self.store, self.installed, entity_id, into)

    def delete(self, entity_id: str, guard: Guard | None = None) -> int:
        """Delete an entity, and return the version. Raises KeyError if it is absent."""
        return delete(self.store, self.installed, entity_id, guard)

    def edits(self, entity_id: str) -> dict[str, Any]:
        """Describe an entity's edits. Raises KeyError if it is absent."""
        return describe_edits(stored(self.store.snapshot(), entity_id))

    def teach(self, documents: Sequence[Document]) -> Taught:
        """Store the labels of these documents in one commit."""
        choose_base(self.store, texts=[document.text for document in documents])
        return teach(self.store, self.installed, documents)

    def forget(self, *label_ids: str, by_models: bool = False) -> int:
        """Withdraw these labels, or all that language models gave, and return the version."""
        return forget(self.store, self.installed, label_ids, by_models)

    def rollback(self, version: int) -> Undone:
        """Undo one version by a new one."""
        return roll_back(self.store, version, version, None, installed=self.installed)
