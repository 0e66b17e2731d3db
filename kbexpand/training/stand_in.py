"""A small knowledge base for the scorer's examples, spoiled at random as real catalogues are."""

from collections.abc import Container, Sequence
from typing import Any

import numpy as np

from kbexpand.kb.row_encoder import RowEncoder
from kbexpand.model.model import Model
from kbexpand.records.core import Entity, surface_counts
from kbexpand.store.rows import Row, Vectors
from kbexpand.store.shard import Shard
from kbexpand.store.view import View
from kbexpand.text.names import unqualified

_ABSENT, _UNDESCRIBED = 0.08, 0.1
"""The fractions of entities that are left out, and that lose their description."""
_NEW = 0.2
"""The fraction that are dressed as new, where not all are, and where nobody says which are meant."""


def chance_of_new(is_meant: bool) -> float:
    """Users register what their texts mention, so a new entity is the answer more often than a rival."""
    return 0.3 if is_meant else 0.05


class StandIn:
    def __init__(self, model: Model, uncounted: float = 0.15) -> None:
        """`uncounted` is the fraction of knowledge bases in which every entity is new."""
        self._width, self._uncounted = model.config.shape.width, uncounted
        self._encoders = {False: RowEncoder(model), True: RowEncoder(model, static=False)}
        self.encoded: dict[bool, dict[str, Vectors]] = {False: {}, True: {}}
        """By whether the entity was dressed as new, the vectors that it last had."""

    def view(
        self,
        entities: Sequence[Entity],
        random: np.random.Generator,
        meant: Container[str | None] | None = None,
    ) -> View:
        """`meant` has the ids of the answers."""
        uncounted = random.random() < self._uncounted
        groups: dict[bool, list[Entity]] = {False: [], True: []}
        for entity in entities:
            absent, undescribed, new = random.random(3)
            if undescribed < _UNDESCRIBED:
                entity = entity.model_copy(update={"description": ""})
            if absent >= _ABSENT:
                chance = _NEW if meant is None else chance_of_new(entity.id in meant)
                dressed = bool(uncounted or new < chance)
                groups[dressed].append(_dressed_as_new(entity, random) if dressed else entity)
        return View.of(
            [Shard.build([row for pair in groups.items() for row in self.rows(*pair)], self._width)]
        )

    def rows(self, dressed: bool, entities: Sequence[Entity]) -> list[Row]:
        encoded = self._encoders[dressed].encode(entities, self.encoded[dressed])
        self.encoded[dressed].update(zip((entity.id for entity in entities), encoded, strict=True))
        return [
            Row(entity.id, "", entity, vectors) for entity, vectors in zip(entities, encoded, strict=True)
        ]


def _dressed_as_new(entity: Entity, random: np.random.Generator) -> Entity:
    """An entity as a user would register it, so that an unknown prior is not learned as a low one."""
    usual = [surface for surface, _ in surface_counts(entity).most_common(3) if surface.strip()]
    changes: dict[str, Any] = {"counts": {}, "aliases": entity.aliases + usual * (random.random() < 0.5)}
    changes["sentences"] = entity.sentences[: random.choice([0, 0, 0, 1, 3])]
    if (
        entity.description and len(entity.id) % 3
    ):  # Most catalogues call both the cat and the car just Jaguar.
        changes["name"] = unqualified(entity.name)
    return entity.model_copy(update=changes)
