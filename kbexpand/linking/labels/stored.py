"""The labels of one version of a knowledge base, read once and kept with that version."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self
from weakref import WeakKeyDictionary

import numpy as np
from pydantic import BaseModel

from kbexpand.linking.labels.lessons import Lessons
from kbexpand.linking.labels.sightings import Lesson, Sighting
from kbexpand.records.labels import LABEL_PREFIX, Opinion
from kbexpand.store.shard import Shard
from kbexpand.store.view import RowAddress, View


class _Extras(BaseModel):
    """The fields of a `Label` that a shard keeps as JSON."""

    is_name: bool | None = None
    sampled: bool = False
    by_model: str | None = None
    opinion: Opinion | None = None


class _Held(NamedTuple):
    id: str
    sighting: Sighting
    is_name: bool | None
    sampled: bool
    by_model: bool


_of_shards = WeakKeyDictionary[Shard, dict[int, _Held]]()
"""A shard outlasts many versions, so a write costs the next request only the labels that it wrote."""


class StoredLabel(NamedTuple):
    """A label whose entity is in the view, or is null."""

    address: RowAddress
    lesson: Lesson
    is_name: bool | None
    sampled: bool


@dataclass(frozen=True, eq=False)
class StoredLabels:
    """It holds no reference to its view, so that a replaced version is freed at once."""

    by_id: dict[str, StoredLabel]
    """In the order of the ids, so that nothing depends on how the labels were written."""
    entities: dict[str, RowAddress]
    """Where the answers are."""

    @classmethod
    def of(cls, view: View) -> Self:
        """Return the labels that apply in this view."""
        key = ("stored_labels", "")
        stored = view.remembered.get(key)
        if stored is None:
            stored = view.remembered[key] = cls._read(view)
        return stored

    @classmethod
    def _read(cls, view: View) -> Self:
        named = {
            RowAddress(number, row): entity
            for number, part in view.labelled_parts.items()
            for row, entity in part.shard.labels.entities.items()
            if part.current[row]
        }
        resolved = view.resolve(set(filter(None, named.values())))
        survivors = {id_: view.fact(address, "id") for id_, address in resolved.items()}
        labels = {}
        for address, entity in named.items():
            if entity is None or entity in survivors:
                held = _held(view.parts[address.part].shard)[address.row]
                lesson = Lesson(
                    held.sighting, survivors.get(entity or ""), held.by_model, held.is_name is not False
                )
                labels[held.id] = StoredLabel(address, lesson.after_merge(entity), held.is_name, held.sampled)
        return cls(dict(sorted(labels.items())), {survivors[id_]: found for id_, found in resolved.items()})

    @cached_property
    def listed(self) -> list[StoredLabel]:
        """In the order of `lessons`."""
        return list(self.by_id.values())

    @cached_property
    def lessons(self) -> Lessons:
        """All that the labels teach, with the sums that make this catalogue's parameters."""
        return Lessons([label.lesson for label in self.listed])


def _held(shard: Shard) -> dict[int, _Held]:
    held = _of_shards.get(shard)
    if held is None:
        rows = shard.labels.rows
        facts = shard.facts.select(["id", "name", "extras"]).take(rows).to_pylist()
        vectors = shard.vectors[rows].astype(np.float32)
        held = _of_shards[shard] = dict(zip(rows.tolist(), map(_parsed, facts, vectors), strict=True))
    return held


def _parsed(facts: dict[str, str], embeddings: np.ndarray) -> _Held:
    extras = _Extras.model_validate_json(facts["extras"] or "{}")
    opinion = extras.opinion
    if opinion is None:  # Before format 5, the first embedding was the whole sentence's.
        opinion = Opinion(model="", name=facts["name"], ids=[], log_odds=[], traits={})
        embeddings[0] = 0
    sighting = Sighting.of(facts["name"], embeddings, opinion)
    id_ = facts["id"].removeprefix(LABEL_PREFIX)
    return _Held(id_, sighting, extras.is_name, extras.sampled, extras.by_model is not None)
