"""Tasks for the scorer: labelled documents, and how to change a knowledge base before linking them."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from pydantic import Field

from kbexpand.kb.row_encoder import RowEncoder
from kbexpand.model.base import Model
from kbexpand.records.core import Document, Entity, Record
from kbexpand.records.options import LinkOptions
from kbexpand.store.rows import Row, Vectors
from kbexpand.store.shard import Shard
from kbexpand.store.snapshot import Snapshot
from kbexpand.store.view import Part, View
from kbexpand.training.scorer.examples import Examples


class Task(Record):
    """Documents to link against a knowledge base that lacks some entities and has others."""

    documents: list[Document]
    absent: list[str] = Field(default_factory=list)
    """The ids that are taken out."""
    added: list[Entity] = Field(default_factory=list)
    """Entities that are put in. Each replaces any that has its id."""
    alone: bool = False
    """Whether the added entities are the whole catalogue."""
    options: LinkOptions = Field(default_factory=LinkOptions)


def first_mentions(tasks: Iterable[Task], count: int) -> Iterator[Task]:
    """Yield the tasks up to the document that has the last of so many mentions."""
    for task in tasks:
        documents = []
        for document in task.documents:
            if count > 0:
                documents.append(document)
                count -= len(document.mentions or ())
        yield task.model_copy(update={"documents": documents})
        if count <= 0:
            return


class TaskLinker:
    """It makes the examples of tasks on one knowledge base, and encodes no text twice."""

    def __init__(self, model: Model, snapshot: Snapshot | None = None) -> None:
        """Without a snapshot, it takes only tasks whose entities stand alone."""
        self._model = model
        self._snapshot = snapshot
        self._counted = RowEncoder(model)
        self._uncounted = RowEncoder(model, static=False)  # A new entity has no row of B′.
        self._encoded: dict[str, Vectors] = {}

    def examples(self, task: Task) -> Examples:
        """Return an example for each labelled mention that gets a candidate."""
        return Examples.of(self._model, self.view(task), task.documents, task.options)

    def view(self, task: Task) -> View:
        """Return the knowledge base as the task changes it."""
        parts = {}
        if not task.alone:
            assert self._snapshot is not None
            gone = [*task.absent, *(entity.id for entity in task.added)]
            parts = self._snapshot.only(lambda shard: ~shard.with_fact("id", gone)).parts
        if task.added:
            shard = Shard.build(self._rows(task.added), self._model.config.shape.width)
            parts[max(parts, default=-1) + 1] = Part(shard, np.ones(len(task.added), bool))
        return View(parts)

    def _rows(self, entities: Sequence[Entity]) -> list[Row]:
        if self._snapshot is not None:
            stored = self._snapshot.get(entity.id for entity in entities if entity.id not in self._encoded)
            self._encoded.update((id_, row.vectors) for id_, row in stored.items())
        rows = []
        for encoder, has_counts in ((self._counted, True), (self._uncounted, False)):
            group = [entity for entity in entities if bool(entity.counts) == has_counts]
            for entity, vectors in zip(group, encoder.encode(group, self._encoded), strict=True):
                rows.append(Row(entity.id, "", entity, vectors))
                self._encoded.setdefault(entity.id, vectors)
        return rows
