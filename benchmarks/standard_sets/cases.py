"""The small inputs with a right answer, each against a knowledge base of its own entities."""

import json
from collections.abc import Iterator
from functools import cache, lru_cache
from pathlib import Path

from kbexpand import Document, Entity
from kbexpand.kb.row_encoder import RowEncoder
from kbexpand.linking.pipeline import link
from kbexpand.model.base import Model
from kbexpand.model.hub import ENGLISH_BASE, MULTILINGUAL_BASE
from kbexpand.model.kinds import untrained_model
from kbexpand.store.rows import ONLINE, Row
from kbexpand.store.shard import Shard
from kbexpand.store.view import View

_encoder = lru_cache(2)(RowEncoder)
"""Making one in int8 takes far longer than a case does."""


def judged_cases(path: Path, multilingual: bool = True) -> Iterator[tuple[dict, Document, bool]]:
    """Each case, its linked text, and whether that is as expected."""
    model_of = cache(untrained_model)
    for case in map(json.loads, path.read_text(encoding="utf-8").splitlines()):
        if multilingual or not case.get("multilingual"):
            model = model_of(MULTILINGUAL_BASE if case.get("multilingual") else ENGLISH_BASE)
            view = small_view(model, [Entity(**entity) for entity in case["entities"]])
            (linked,) = link(
                _encoder(model).inference.for_linking,
                view,
                [Document(text=case["text"], mentions=case.get("mentions"))],
            )
            yield case, linked, all(_holds(linked, *expected) for expected in case["expect"].items())


def small_view(model: Model, entities: list[Entity]) -> View:
    vectors = _encoder(model).encode(entities)
    rows = [Row(entity.id, ONLINE, entity, own) for entity, own in zip(entities, vectors, strict=True)]
    return View.of([Shard.build(rows, model.config.shape.width)])


def _holds(linked: Document, surface: str, id_: str | None) -> bool:
    end = (start := linked.text.rindex(surface)) + len(surface)
    links = [mention for mention in linked.mentions if mention.link]
    if id_ is None:
        return not any(m.start < end and start < m.end for m in links)
    return any(m.start <= start and end <= m.end and m.link.id == id_ for m in links)
