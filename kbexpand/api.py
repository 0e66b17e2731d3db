"""The Python API, which the service and the command line also use. It starts no Ray."""

import os
import threading
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Self

from kbexpand.encoding.install import install
from kbexpand.encoding.row_encoder import RowEncoder
from kbexpand.encoding.writer import Writer, delete
from kbexpand.errors import InputError
from kbexpand.linking.linker import link
from kbexpand.linking.search import search
from kbexpand.model.model import Model
from kbexpand.model.pretrained import ENGLISH_BASE
from kbexpand.model.storage import MODEL, load_model
from kbexpand.records import Document, Entity, Link, R, parse
from kbexpand.store.snapshot import Snapshot
from kbexpand.store.store import KB, Store


class KnowledgeBase:
    """Entities to link to. Each call sees every write that finished before it, in any process.

    Records may be given as their classes or as dictionaries. Bad ones raise `InputError`.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        """Open the knowledge base in this folder."""
        self._store = Store(Path(path))
        self._loading = threading.Lock()
        self._loaded: tuple[str, Model, RowEncoder] | None = None

    @classmethod
    def create(cls, path: str | os.PathLike[str], model: str | os.PathLike[str] = ENGLISH_BASE) -> Self:
        """Make an empty knowledge base, from a trained model's folder or a sentence encoder's hub name."""
        if KB.holds(Path(path)):
            raise InputError(f"{path} is already a knowledge base. Open it with KnowledgeBase(path).")
        install(Path(path), os.fspath(model))
        return cls(path)

    def link(self, documents: Iterable[Document | Mapping[str, Any]]) -> list[Document]:
        """Copies of the documents in which every mention has its `link`, or None."""
        return self._link(_records(Document, documents, "documents"))[0]

    def register(self, entities: Iterable[Entity | Mapping[str, Any]]) -> int:
        """Add or replace these entities, all or none. Returns the version that holds them."""
        records = _records(Entity, entities, "entities")
        first: dict[str, int] = {}
        for index, entity in enumerate(records):
            if records[first.setdefault(entity.id, index)] != entity:
                raise InputError(
                    f"entities[{first[entity.id]}] and entities[{index}] differ but have the same id "
                    f"{entity.id!r}. Remove one or change its id."
                )
        writer = Writer(self._store, self._model(self._store.snapshot())[1])
        return writer.put([records[index] for index in first.values()])[0]

    def get(self, entity_id: str) -> Entity | None:
        row = self._store.snapshot().get([entity_id]).get(entity_id)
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
        snapshot = self._store.snapshot()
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

    def _link(self, documents: list[Document]) -> tuple[list[Document], int]:
        snapshot = self._store.snapshot()
        return link(self._model(snapshot)[0], snapshot, documents), snapshot.version

    def _model(self, snapshot: Snapshot) -> tuple[Model, RowEncoder]:
        with self._loading:
            if self._loaded is None or self._loaded[0] != snapshot.model_id:
                model = load_model(self._store.model_folder(snapshot.model_id)).use_best_device()
                self._loaded = snapshot.model_id, model, RowEncoder(model)
            return self._loaded[1:]


def _records(kind: type[R], values: Iterable[R | Mapping[str, Any]], name: str) -> list[R]:
    if isinstance(values, str | Mapping | kind):
        raise InputError(f"{name}: give a list, even of one.")
    return [parse(kind, value, f"{name}[{index}]") for index, value in enumerate(values)]
