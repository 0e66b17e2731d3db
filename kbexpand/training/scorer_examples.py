"""The scorer's examples: withheld pages, linked against a KB that has never counted them."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kbexpand.encoding.row_encoder import RowEncoder
from kbexpand.linking.candidates import Choice
from kbexpand.linking.linker import read_documents
from kbexpand.model.model import Model
from kbexpand.names import normalise
from kbexpand.records import Document, Entity, Mention, surface_counts
from kbexpand.sources.corpus import Page
from kbexpand.store.rows import Row, Vectors
from kbexpand.store.shard import Shard
from kbexpand.store.view import View
from kbexpand.training.material import full_keys, partial_keys
from kbexpand.training.short_names import repeats, shorten

_BEARERS, _PARTIALS = 8, 3
"""A mention's candidates: bearers of its name, and names that begin or end with it."""
_ABSENT, _UNDESCRIBED, _NEW = 0.05, 0.2, 0.1
"""The fractions of entities left out of the KB, stripped of their description, and dressed as new."""
_SHORTENED = 0.8
"""The fraction of long names that a retold page cuts to their last word."""
_PAGE_CHARACTERS = 8000


class Example(NamedTuple):
    signals: np.ndarray
    """[candidates, signals]."""
    answer: int
    """The right candidate, or -1 for "none"."""
    weight: float


class ExampleMaker:
    def __init__(self, model: Model, frequent: Sequence[Entity], rivals: Sequence[Entity]) -> None:
        self._model, self._encoder = model, RowEncoder(model)
        self._entities = {entity.id: entity for entity in (*frequent, *rivals)}
        self._encoded: dict[str, Vectors] = {}
        self._bearers: defaultdict[str, list[Entity]] = defaultdict(list)
        self._partials: defaultdict[str, list[Entity]] = defaultdict(list)
        for entity in sorted(self._entities.values(), key=lambda e: -surface_counts(e).total()):
            for key in full_keys(entity):
                self._bearers[key].append(entity)
            for key in partial_keys(entity):
                self._partials[key].append(entity)

    def examples(self, page: Page, random: np.random.Generator) -> list[Example]:
        """Each link twice: with the candidates that the KB finds, and retold with a user's list."""
        text = page["text"][:_PAGE_CHARACTERS]
        links = [Mention(**m) for m in page["mentions"] if m["end"] <= len(text)]
        retold = self._retell(text, links, repeated := repeats(text, links), random)
        ids = {id_ for mention in retold.mentions or () for id_ in mention.candidates or ()}
        surfaces = {text[link.start : link.end] for link in links}
        ids |= {entity.id for surface in surfaces for entity in self._likeliest(surface)}
        view = self._view([self._entities[id_] for id_ in sorted(ids)], random)

        examples, found = [], Document(text=text, mentions=links + repeated)
        for document in read_documents(self._model, view, [found, retold]):
            answers = {slot: m.entity for slot, m in zip(document.slots, document.mentions, strict=True)}
            for window in document.windows:
                for slot in window.undecided:
                    answer = next((n for n, c in enumerate(slot.choice.cards) if c.id == answers[slot]), -1)
                    examples.append(Example(window.signals(slot), answer, _weight(slot.choice, answer)))
        return examples

    def _retell(
        self, text: str, links: list[Mention], repeated: list[Mention], random: np.random.Generator
    ) -> Document:
        """The page with short names, and with candidates such as a user's own search would give."""
        spelt_out = {mention.entity for mention in repeated}

        def wanted(link: Mention, word: str) -> bool:
            ordinary = any(surface_counts(e)[word.lower()] for e in self._bearers[normalise(word)])
            return link.entity not in spelt_out and not ordinary and random.random() < _SHORTENED

        text, mentions = shorten(text, links + repeated, wanted)
        lists = {s: self._candidates(s, random) for s in sorted({text[m.start : m.end] for m in mentions})}
        given = []
        for mention in mentions:
            surface, answer = text[mention.start : mention.end], self._entities.get(mention.entity or "")
            # Only where that search could have found it: otherwise the odd one out is always right.
            if answer and normalise(surface) in full_keys(answer) | partial_keys(answer):
                given.append(mention.model_copy(update={"candidates": [*lists[surface], answer.id]}))
        return Document(text=text, mentions=given)

    def _likeliest(self, surface: str) -> list[Entity]:
        return sorted(self._bearers[normalise(surface)], key=lambda e: -surface_counts(e)[surface])[:_BEARERS]

    def _candidates(self, surface: str, random: np.random.Generator) -> list[str]:
        partials = self._partials[normalise(surface)][:30]
        drawn = [partials[index] for index in random.permutation(len(partials))[:_PARTIALS]]
        return [entity.id for entity in (*self._likeliest(surface), *drawn)]

    def _view(self, entities: Sequence[Entity], random: np.random.Generator) -> View:
        """A KB of these entities, spoiled at random as real catalogues are."""
        entities = [
            entity.model_copy(update={"description": ""}) if random.random() < _UNDESCRIBED else entity
            for entity in entities
            if random.random() >= _ABSENT
        ]
        rows = []
        for entity, vectors in zip(entities, self._encoder.encode(entities, self._encoded), strict=True):
            self._encoded[entity.id] = vectors
            if random.random() < _NEW:
                entity, vectors = _dressed_as_new(entity, vectors, with_sentences=random.random() < 0.5)
            rows.append(Row(entity.id, "", entity, vectors))
        return View.of([Shard.build(rows, self._model.config.shape.width)])


def _dressed_as_new(entity: Entity, vectors: Vectors, with_sentences: bool) -> tuple[Entity, Vectors]:
    """An entity as a user would register it, so that an unknown prior is not learned as a low one."""
    aliases = [surface for surface, _ in surface_counts(entity).most_common(3) if surface.strip()]
    if vectors.static is not None:
        vectors = Vectors(description=vectors.static)
    if not with_sentences:
        vectors = replace(vectors, hyperlink=None, sentences=0)
    return entity.model_copy(update={"counts": {}, "aliases": entity.aliases + aliases}), vectors


def _weight(choice: Choice, answer: int) -> float:
    """How much an example counts, so that retold pages resemble users' text.

    Their lists seldom lack the answer, and they name well-known entities more often than Wikipedia links
    them. An entity that nobody has counted is taken for a middling one.
    """
    if not choice.given:
        return 1.0
    if answer < 0:
        return 0.2
    links = choice.cards[answer].links
    return 1.2 if links is None else min(2.0, 0.4 * (1 + math.log1p(links)))
