"""Small catalogues for the scorer's tasks, made as incomplete as users' catalogues are."""

from collections.abc import Container, Iterable
from typing import Any

import numpy as np

from kbexpand.records.core import Entity, surface_counts
from kbexpand.text.names import unqualified

_ABSENT = 0.08
_UNDESCRIBED = 0.1
"""The fractions of entities that are left out, and that lose their description."""


def chance_of_new(is_meant: bool) -> float:
    """Users register what their texts mention, so a new entity is the answer more often than a rival."""
    return 0.3 if is_meant else 0.05


def stand_in(
    entities: Iterable[Entity], meant: Container[str | None], all_new: bool, random: np.random.Generator
) -> list[Entity]:
    """Return most of these entities, some of them as if just registered. `meant` has the answers' ids."""
    kept = []
    for entity in entities:
        if random.random() < _UNDESCRIBED:
            entity = entity.model_copy(update={"description": ""})
        is_new = all_new or random.random() < chance_of_new(entity.id in meant)
        if random.random() >= _ABSENT:
            kept.append(_as_new(entity, random) if is_new else entity)
    return kept


def _as_new(entity: Entity, random: np.random.Generator) -> Entity:
    """An entity as a user would register it, so that an unknown prior is not learned as a low one."""
    usual = [surface for surface, _ in surface_counts(entity).most_common(3) if surface.strip()]
    changes: dict[str, Any] = {
        "counts": {},
        "aliases": entity.aliases + usual * (random.random() < 0.5),
        "sentences": entity.sentences[: random.choice([0, 0, 0, 1, 3])],
    }
    if entity.description and len(entity.id) % 3:  # Most catalogues call both the cat and the car Jaguar.
        changes["name"] = unqualified(entity.name)
    return entity.model_copy(update=changes)
