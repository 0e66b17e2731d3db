"""The scorer's examples: withheld pages, linked against a KB that has never counted them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import regex

from kbexpand.encoding.row_encoder import RowEncoder
from kbexpand.linking.linker import read_documents
from kbexpand.model.model import Model
from kbexpand.names import normalise
from kbexpand.records import Document, Entity, Mention, surface_counts
from kbexpand.sources.corpus import Page
from kbexpand.store.rows import Row, Vectors
from kbexpand.store.shard import Shard
from kbexpand.store.view import View
from kbexpand.training.material import full_keys, partial_keys

Example = tuple[np.ndarray, int]
"""A mention's signals, [candidates, signals], and the right candidate, or -1 for "none"."""

_BEARERS, _PARTIALS, _NEIGHBOURS = 8, 3, 2
"""A mention's candidates: bearers of its name, names that begin or end with it, and rows of B′ near it."""
_ABSENT, _UNDESCRIBED, _NEW = 0.05, 0.2, 0.1
"""The fractions of entities left out of the KB, stripped of their description, and dressed as new."""
_PAGE_CHARACTERS = 8000


class ExampleMaker:
    def __init__(self, model: Model, frequent: Sequence[Entity], rivals: Sequence[Entity]) -> None:
        self._model, self._encoder, self._frequent = model, RowEncoder(model), frequent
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
        """Each link twice: with the candidates that the KB finds, and with a list such as users give."""
        text = page["text"][:_PAGE_CHARACTERS]
        found = [Mention(**m) for m in page["mentions"] if m["end"] <= len(text)]
        found += _short_mentions(text, found)
        surfaces = sorted({text[m.start : m.end] for m in found})
        nearest = self._encoder.encode_texts(surfaces) @ self._model.rows.numpy().T
        lists = {s: self._candidates(s, near, random) for s, near in zip(surfaces, nearest, strict=True)}
        given = []
        for mention in found:
            surface, answer = text[mention.start : mention.end], self._entities.get(mention.entity or "")
            # Only where a user's own search could have found it: otherwise the odd one out is always right.
            if answer and normalise(surface) in full_keys(answer) | partial_keys(answer):
                given.append(mention.model_copy(update={"candidates": [*lists[surface], answer.id]}))
        wanted = {id_ for ids in lists.values() for id_ in ids} | {m.entity or "" for m in given}
        view = self._view([self._entities[id_] for id_ in sorted(wanted)], random)

        examples = []
        documents = [Document(text=text, mentions=mentions) for mentions in (found, given)]
        for document in read_documents(self._model, view, documents):
            answers = dict(
                zip(document.slots, (mention.entity for mention in document.mentions), strict=True)
            )
            for window in document.windows:
                for slot in window.undecided:
                    ids = [card.id for card in slot.choice.cards]
                    examples.append(
                        (window.signals(slot), ids.index(a) if (a := answers[slot]) in ids else -1)
                    )
        return examples

    def _candidates(self, surface: str, nearness: np.ndarray, random: np.random.Generator) -> list[str]:
        key = normalise(surface)
        bearers = sorted(self._bearers[key], key=lambda entity: -surface_counts(entity)[surface])
        partials = [self._partials[key][i] for i in random.permutation(len(self._partials[key][:30]))]
        neighbours = [self._frequent[row] for row in np.argsort(-nearness)[:_NEIGHBOURS]]
        return [entity.id for entity in (*bearers[:_BEARERS], *partials[:_PARTIALS], *neighbours)]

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


def _short_mentions(text: str, links: Sequence[Mention]) -> list[Mention]:
    """'Curie' after a link from 'Marie Curie'. Wikipedia links a name once; other text repeats it short."""
    taken, added = {offset for m in links for offset in range(m.start, m.end)}, []
    for link in links:
        words = text[link.start : link.end].split()
        if 1 < len(words) <= 3 and all(word[0].isupper() for word in words):
            alone = regex.compile(rf"(?<!\p{{Lu}}\w* )\b{regex.escape(words[-1])}\b(?! \p{{Lu}}| of)")
            match = alone.search(text, link.end)
            if match and match.start() not in taken:
                taken.add(match.start())
                added.append(Mention(start=match.start(), end=match.end(), entity=link.entity))
    return added
