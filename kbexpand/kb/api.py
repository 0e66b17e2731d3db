"""The Python API. It starts no Ray."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self, Unpack

from kbexpand.files.s3 import any_path
from kbexpand.kb.backup import back_up
from kbexpand.kb.describing import label_ids, read_labels
from kbexpand.kb.engine import Engine
from kbexpand.kb.install import create_awaiting_base, install
from kbexpand.kb.writer import distinct
from kbexpand.linking.duplicates import duplicate_warning
from kbexpand.records.core import (
    Document,
    Entity,
    Link,
    Location,
    Sentence,
    parse,
    parse_all,
    parse_documents,
)
from kbexpand.records.errors import MORE_DUPLICATES, InputError, warn_of_each
from kbexpand.records.labels import warn_of_waiting
from kbexpand.records.options import Edit, EditKeywords, LinkOptions, Rollback
from kbexpand.sources.inputs.entities import table_entities
from kbexpand.sources.inputs.tables import frame_table, is_frame
from kbexpand.store.store import KB, Store


class KnowledgeBase:
    """Entities to link to. Each call sees every write that finished before it, in any process.

    Records may be given as their classes or as dictionaries. Bad ones raise `InputError`.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        """Open the knowledge base in this folder, or at this s3:// address."""
        self._engine = Engine(Store(any_path(path)))

    def __reduce__(self) -> tuple[type[Self], tuple[str]]:
        """It pickles as its path, which the receiving process opens."""
        return type(self), (str(self._engine.store.path),)

    @classmethod
    def create(cls, path: str | os.PathLike[str], model: str | os.PathLike[str] | None = None) -> Self:
        """Make an empty knowledge base, from a trained model's folder or a sentence encoder's hub name.

        Without `model`, the first write chooses the English or the multilingual base by its language.
        """
        if KB.holds(any_path(path)):
            raise InputError(f"{path} is already a knowledge base. Open it with KnowledgeBase(path).")
        if model is None:
            create_awaiting_base(any_path(path))
        else:
            install(any_path(path), os.fspath(model))
        return cls(path)

    def link(
        self,
        documents: Iterable[Document | Mapping[str, Any] | str],
        *,
        sources: Sequence[str] = (),
        where: Mapping[str, Any] | None = None,
        min_score: float | None = None,
        include: Sequence[str] = (),
        top_k: int = 0,
        explain: bool = False,
        bbox: Sequence[float] | None = None,
        near: Location | Mapping[str, float] | None = None,
        always_link: bool = False,
        every_name: bool = False,
        ignore: Sequence[str] = (),
    ) -> list[Document]:
        """Return copies of the documents in which every mention has its `link`, or None. A string is a text.

        Only entities from one of `sources` and with all the attributes in `where` are linked. `include`
        names attributes, or `same_as`, for each link to carry. `top_k` gives each mention `alternatives`,
        and `explain` gives each link an `explanation`. Places in `bbox` (west, south, east, north), or
        `near` a point, are preferred. With `always_link`, a mention that has a candidate is never None.
        `every_name` links every occurrence of a name in raw text, and `ignore` lists surfaces never to link.
        """
        filters = {
            "sources": sources,
            "where": where or {},
            "min_score": min_score,
            "always_link": always_link,
            "every_name": every_name,
            "ignore": ignore,
        }
        details = {"include": include, "top_k": top_k, "explain": explain}
        options = parse(LinkOptions, filters | details | {"bbox": bbox, "near": near}, "link")
        return self._engine.link_newest(parse_documents(documents), options)[0]

    def register(self, entities: Iterable[Entity | Mapping[str, Any]] | Any) -> int:
        """Add or replace these entities, all or none. Returns the version that holds them.

        They may be the rows of a pandas, Polars or Arrow table, which is read as `expand` reads a file.
        A new entity that is likely a duplicate is stored too, with a warning on the `kbexpand` logger.
        """
        if is_frame(entities):
            entities = [entity for _, entity in table_entities(frame_table(entities, "entities"), "entities")]
        version, alike = self._engine.register(distinct(parse_all(Entity, entities, "entities")))
        warn_of_each([duplicate_warning(*pair) for pair in alike.items()], MORE_DUPLICATES)
        return version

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
        """Change parts of an entity, which still follows its file. Returns the version, or raises KeyError.

        `name`, `description` and `location` replace those fields, and `attributes` sets just those that it
        names. None removes the location or an attribute. `withdraw` names fields whose edits are to go.
        """
        changes = Edit.of(add_aliases, remove_aliases, add_sentences, remove_sentences, **fields)
        return self._engine.edit(entity_id, changes)

    def edits(self, entity_id: str) -> dict[str, Any]:
        """Return the fields of an entity that are edited, as the keywords of `edit`. Raises KeyError."""
        return self._engine.edits(entity_id)["edits"]

    def teach(self, documents: Iterable[Document | Mapping[str, Any]]) -> int:
        """Learn from each mention that has `entity`: an id, or None for "none of ours". Returns the version.

        A label of an id that is absent waits for it, with a warning on the `kbexpand` logger.
        """
        taught = self._engine.teach(parse_all(Document, documents, "documents"))
        warn_of_waiting(taught.waiting)
        return taught.version

    def review(
        self, documents: Iterable[Document | Mapping[str, Any] | str], *, limit: int = 50
    ) -> list[Document]:
        """Return the mentions that are most worth labelling, each as its sentence with that one mention.

        Each has its `link` and its `alternatives`. Set its `entity`, and give the documents to `teach`.
        """
        return self._engine.review(self._engine.store.snapshot(), parse_documents(documents), limit)

    def labels(self, entity_id: str | None = None) -> list[Document]:
        """Return each label, or each of one entity, as a sentence with one mention and the label's `id`."""
        snapshot = self._engine.store.snapshot()
        return read_labels(snapshot, label_ids(snapshot, entity_id))

    def forget(self, label_id: str) -> int:
        """Withdraw a label. Returns the version, or raises KeyError."""
        return self._engine.forget(label_id)

    def forget_model_labels(self) -> int:
        """Withdraw every label that a language model gave, in one write. Returns the version."""
        return self._engine.forget(by_models=True)

    def rollback(self, version: int) -> int:
        """Undo the write that returned this version, by a new one. Later writes stay.

        Raises InputError, and changes nothing, if one of those keeps it from being undone whole.
        """
        return self._engine.rollback(parse(Rollback, {"version": version}, "rollback").version).version

    def merge(self, entity_id: str, into: str) -> int:
        """Give an entity's names and evidence to another, to which its id then redirects.

        Returns the version. Raises KeyError if either is absent.
        """
        return self._engine.merge(entity_id, into)

    def get(self, entity_id: str) -> Entity | None:
        """Return the entity with this id, or the one that it was merged into or renamed to."""
        return self._engine.get(entity_id)

    def delete(self, entity_id: str) -> int:
        """Remove an entity with its labels, and keep later jobs from adding it again. Raises KeyError."""
        return self._engine.delete(entity_id)

    def search(self, query: str, limit: int = 10) -> list[Link]:
        """Return the entities with this id or name, then those spelt or meant so. `score` is a cosine."""
        return self._engine.search(self._engine.store.snapshot(), query, limit)

    def backup(self, path: str | os.PathLike[str]) -> int:
        """Copy the newest version to a new folder or s3:// address, and verify it. Returns that version."""
        return back_up(self._engine.store, any_path(path)).version

    def info(self) -> dict[str, Any]:
        """Return the number of `entities`, the `version`, the entities by source, and the model.

        Where there are labels, `labels` counts them and has the estimate of precision.
        """
        return self._engine.info(self._engine.store.snapshot())
