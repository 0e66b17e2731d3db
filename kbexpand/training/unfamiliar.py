"""A knowledge base as it would be had it never been taught, or counted, some labelled documents.

Linked against one that has, every answer would look familiar. The scorer would learn to distrust new names,
and the withheld documents would not show it.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from kbexpand.model.base import Model
from kbexpand.records.core import Document, Entity
from kbexpand.sources.corpus import Page
from kbexpand.sources.evidence import Evidence, gather, without_evidence
from kbexpand.store.rows import Row
from kbexpand.store.snapshot import Snapshot
from kbexpand.store.view import Part, View
from kbexpand.training.scorer.tasks import Task, TaskLinker


def unfamiliar_view(model: Model, snapshot: Snapshot, documents: Sequence[Document]) -> View:
    """Return the knowledge base without its labels, and without what these documents gave their answers."""
    pages = list(map(_as_page, documents))
    rows = snapshot.get({link["entity"] for page in pages for link in page["mentions"]})
    evidence = gather(page for page in pages if _was_counted(page, rows))
    changed: list[Entity] = []
    for id_, row in rows.items():
        entity = row.entity  # A row's entity is without its labels.
        if entity and id_ in evidence:
            changed.append(_without(entity, evidence[id_]))
        elif entity and row.layered.taught:
            changed.append(entity)
    view = TaskLinker(model, snapshot).view(Task(documents=[], added=changed))
    return View({number: _without_labels(part) for number, part in view.parts.items()})


def _as_page(document: Document) -> Page:
    links = [m.model_dump(include={"start", "end", "entity"}) for m in document.mentions or () if m.entity]
    return {"text": document.text, "mentions": links}


def _was_counted(page: Page, rows: Mapping[str, Row]) -> bool:
    """Return whether one of its answers holds the sentence in which the page mentions it."""
    for id_, evidence in gather([page]).items():
        entity = rows[id_].entity if id_ in rows else None
        if entity and any(sentence in entity.sentences for sentence in evidence.sentences):
            return True
    return False


def _without(entity: Entity, evidence: Evidence) -> Entity:
    """The links are taken from the source that counted the most."""
    source = max(entity.counts, key=lambda name: sum(entity.counts[name].values()), default="")
    lacking = without_evidence(entity, evidence, source)
    return lacking if entity.counts else lacking.model_copy(update={"counts": {}})


def _without_labels(part: Part) -> Part:
    current = np.array(part.current)
    current[part.shard.labels.rows] = False
    return Part(part.shard, current)
