"""The Python API, which the service and the command line also use. It starts no Ray."""

import os
import threading
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

from kbexpand.encoding.editing import edit, merge
from kbexpand.encoding.install import install, installed_model
from kbexpand.encoding.row_encoder import RowEncoder
from kbexpand.encoding.writer import Guard, Writer, delete, distinct
from kbexpand.errors import MORE_DUPLICATES, InputError, warn_of_each
from kbexpand.linking.duplicates import duplicate_warning, duplicates
from kbexpand.linking.linker import link
from kbexpand.linking.search import search
from kbexpand.model.model import Model
from kbexpand.model.pretrained import ENGLISH_BASE
from kbexpand.model.storage import MODEL
from kbexpand.options import Edit, LinkOptions
from kbexpand.records import Document, Entity, Link, Location, Sentence, parse, parse_all
from kbexpand.s3 import any_path
from kbexpand.store.snapshot import Snapshot
from kbexpand.store.store import KB, Store


class KnowledgeBase:
    """Entities to link to. Each call sees every write that finished before it, in any process.

    Records may be given as their classes or as dictionaries. Bad ones raise `InputError`.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        """Open the knowledge base in this folder, or at this s3:// address."""
        self._open(Store(any_path(path)))

    def _open(self, store: Store) -> None:
        self._store = store
        self._loading = threading.Lock()
        self._loaded: tuple[str, Model, RowEncoder] | None = None

    @classmethod
    def _of(cls, store: Store) -> Self:
        (kb := cls.__new__(cls))._open(store)
        return kb

    @classmethod
    def create(cls, path: str | os.PathLike[str], model: str | os.PathLike[str] = ENGLISH_BASE) -> Self:
        """Make an empty knowledge base, from a trained model's folder or a sentence encoder's hub name."""
        if KB.holds(any_path(path)):
            raise InputError(f"{path} is already a knowledge base. Open it with KnowledgeBase(path).")
        install(any_path(path), os.fspath(model))
        return cls(path)

    def link(
        self,
        documents: Iterable[Document | Mapping[str, Any]],
        *,
        sources: Sequence[str] = (),
        where: Mapping[str, Any] | None = None,
        min_score: float = 0,
        include: Sequence[str] = (),
        top_k: int = 0,
        explain: bool = False,
        bbox: Sequence[float] | None = None,
        near: Location | Mapping[str, float] | None = None,
    ) -> list[Document]:
        """Copies of the documents in which every mention has its `link`, or None.

        Only entities from one of `sources` and with all the attributes in `where` are linked. `include`
        names attributes, or `same_as`, for each link to carry. `top_k` gives each mention `alternatives`,
        and `explain` gives each link an `explanation`. Places in `bbox` (west, south, east, north), or
        `near` a point, are preferred.
        """
        filters = {"sources": sources, "where": where or {}, "min_score": min_score}
        details = {"include": include, "top_k": top_k, "explain": explain}
        options = parse(LinkOptions, filters | details | {"bbox": bbox, "near": near}, "link")
        return self._link(parse_all(Document, documents, "documents"), options)[0]

    def register(self, entities: Iterable[Entity | Mapping[str, Any]]) -> int:
        """Add or replace these entities, all or none. Returns the version that holds them.

        A new entity that is likely a duplicate is stored too, with a warning on the `kbexpand` logger.
        """
        version, alike = self._register(distinct(parse_all(Entity, entities, "entities")))
        warn_of_each([duplicate_warning(*pair) for pair in alike.items()], MORE_DUPLICATES)
        return version

    def _register(
        self, records: list[Entity], guard: Guard | None = None
    ) -> tuple[int, dict[str, list[Link]]]:
        version, plan = Writer(self._store, self._encoder()).put(records, guard)
        added = set(plan.outcomes["added"])
        return version, duplicates(self._store.last, [e for e in records if e.id in added])

    def edit(
        self,
        entity_id: str,
        *,
        add_aliases: Sequence[str] = (),
        remove_aliases: Sequence[str] = (),
        add_sentences: Sequence[Sentence | Mapping[str, Any]] = (),
        remove_sentences: Sequence[Sentence | Mapping[str, Any]] = (),
    ) -> int:
        """Change an entity's aliases and sentences. Returns the version, or raises KeyError."""
        changes = Edit.of(add_aliases, remove_aliases, add_sentences, remove_sentences)
        return edit(self._store, self._encoder(), entity_id, changes)

    def merge(self, entity_id: str, into: str) -> int:
        """Give an entity's names and evidence to another, to which its id then redirects.

        Returns the version. Raises KeyError if either is absent.
        """
        return merge(self._store, self._encoder(), entity_id, into)

    def get(self, entity_id: str) -> Entity | None:
        """The entity with this id, or the one that it was merged into or renamed to."""
        row = self._store.snapshot().entity_row(entity_id)
        return row.entity if row else None

    def delete(self, entity_id: str) -> int:
        """Remove an entity, and keep later jobs from adding it again. Raises KeyError if it is absent."""
        return delete(self._store, entity_id)

    def search(self, query: str, limit: int = 10) -> list[Link]:
        """The entities that bear this name, then those nearest in meaning. `score` is a cosine."""
        snapshot = self._store.snapshot()
        return search(self._model(snapshot)[1], snapshot, query, limit)

    def info(self) -> dict[str, Any]:
        """The number of `entities`, the `version`, the entities by source, and the model."""
        return self._info(self._store.snapshot())

    def _info(self, snapshot: Snapshot) -> dict[str, Any]:
        sources = snapshot.entities("source")["source"].value_counts().to_pylist()
        config = MODEL.read(self._store.model_folder(snapshot.model_id))["config"]
        return {
            "entities": len(snapshot),
            "version": snapshot.version,
            "sources": dict(sorted((source["values"], source["counts"]) for source in sources)),
            "model": {
                "base": config["base"],
                "trained": config["trained"],
                "fingerprint": self._store.fingerprint,
            },
        }

    def _link(
        self, documents: list[Document], options: LinkOptions, snapshot: Snapshot | None = None
    ) -> tuple[list[Document], int]:
        snapshot = snapshot or self._store.snapshot()
        return link(self._model(snapshot)[0], snapshot, documents, options), snapshot.version

    def _encoder(self) -> RowEncoder:
        return self._model(self._store.last)[1]

    def _model(self, snapshot: Snapshot) -> tuple[Model, RowEncoder]:
        with self._loading:
            if self._loaded is None or self._loaded[0] != snapshot.model_id:
                model = installed_model(self._store, snapshot)
                self._loaded = snapshot.model_id, model, RowEncoder(model)
            return self._loaded[1:]
