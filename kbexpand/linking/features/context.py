"""The features of how well a candidate fits a mention and the text around it, for each cell."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from kbexpand.linking.features.attributes import Attributes
from kbexpand.linking.features.pairs import Pairs
from kbexpand.linking.features.registry import Column, Group
from kbexpand.linking.features.shared_words import Bags, DocumentWords, SharedWords
from kbexpand.linking.reading import Reading
from kbexpand.linking.retrieve.candidates import estimates, with_row
from kbexpand.model.base import Model
from kbexpand.model.scorer.monotone import DOWN, FREE, UP
from kbexpand.store.rows import unit

_LOGITS = 8.0
"""About the largest of the adapter's that is common."""


class Context:
    """The mentions of some pairs, in their documents."""

    def __init__(self, pairs: Pairs, texts: Sequence[DocumentWords], model: Model) -> None:
        """`texts` has each query's document."""
        self.pairs = pairs
        self.texts = texts
        self.model = model
        directions = unit(with_row(pairs.entities, model.config.method))
        self.rows = directions[:, 0]
        self.descriptions = directions[:, 1]
        self.shared = SharedWords(pairs, texts)
        self.attributes = Attributes(pairs, texts)
        self.adapted = self.of_mentions(lambda reading: reading.slots.adapted)

    def of_mentions(self, array: Callable[[Reading], np.ndarray]) -> list[np.ndarray]:
        """Return, for each query, its mentions' rows of an array that its document's reading has."""
        queries = zip(self.pairs.queries, self.texts, strict=True)
        return [array(text.reading)[query.mentions] for query, text in queries]

    def products(self, of_mentions: Sequence[np.ndarray], of_entities: np.ndarray) -> Column:
        """Return each cell's dot product, given each query's [mentions, width], and [entities, width]."""
        candidates = np.split(self.pairs.entity, self.pairs.by_query.firsts[1:])
        queries = zip(of_mentions, candidates, strict=True)
        return np.concatenate([(mentions @ of_entities[rows].T).ravel() for mentions, rows in queries])

    @cached_property
    def is_adapted(self) -> Column:
        """Whether an adapter has read each cell's mention."""
        return np.take(np.concatenate(self.adapted).any(axis=1), self.pairs.cell_mention)

    @cached_property
    def logits(self) -> Column:
        """The paper's score `B‴ m` by the adapter, or zero where none has read the mention."""
        if not self.model.adapter or not self.is_adapted.any():
            return np.zeros(len(self.is_adapted))
        rows = self.model.adapter.entity_rows(*estimates(self.pairs.entities, self.model.config.method))
        return self.products(self.adapted, rows)


CONTEXT = Group[Context]("context")
feature = CONTEXT.feature


@feature(FREE, topic="mention")
def fitted(context: Context) -> Column:
    """An adapter has read the mention."""
    return context.is_adapted


@feature(UP)
def fit(context: Context) -> Column:
    """It fits the words around the mention."""
    return (context.logits / _LOGITS).clip(-2, 2)


@feature(UP)
def fit_share(context: Context) -> Column:
    """It fits the words around the mention better than the other candidates do."""
    odds = np.exp(context.logits, dtype=float)  # The adapter was trained so that "none" has a logit of zero.
    mentions = context.pairs.cell_mention
    return context.is_adapted * odds / (1 + np.bincount(mentions, odds))[mentions]


@feature(UP)
def mention(context: Context) -> Column:
    """It is what the mention means in this text."""
    surfaces = context.of_mentions(lambda reading: reading.slots.surfaces)
    return context.products(list(map(unit, surfaces)), context.rows)


@feature(UP)
def sentence(context: Context) -> Column:
    """Its description, or else its sentences, are about what the mention's sentence is about."""
    is_described = np.array([entity.described for entity in context.pairs.entities])
    topics = np.where(is_described[:, None], context.descriptions, context.rows)
    return context.products(context.of_mentions(lambda reading: reading.sentence), topics)


@feature(UP, topic="name")
def meaning_description(context: Context) -> Column:
    """Its description means what the mention does."""
    names = [np.tile(query.embedding, (len(query.mentions), 1)) for query in context.pairs.queries]
    return context.products(names, context.descriptions)


@feature(UP)
def description_words(context: Context) -> Column:
    """The document has words of its description."""
    return context.shared.anywhere(Bags([entity.words.description for entity in context.pairs.entities]))


@feature(UP)
def sentence_words_near(context: Context) -> Column:
    """Words of its sentences stand near the mention."""
    return context.shared.nearby(Bags([entity.words.sentences for entity in context.pairs.entities]))


@feature(UP)
def attribute_in_text(context: Context) -> Column:
    """The text has the values of its attributes."""
    return np.log1p(context.attributes.said())[context.pairs.cell_pair]


@feature(DOWN)
def attribute_gap(context: Context) -> Column:
    """The text gives another number for one of its attributes."""
    return np.tanh(context.attributes.gaps())[context.pairs.cell_pair]


@feature(FREE, topic="mention")
def context_words(context: Context) -> Column:
    """The mention's sentence has many other words."""
    counts = []
    for query, text in zip(context.pairs.queries, context.texts, strict=True):
        for number, span in zip(query.mentions, text.mentions(query), strict=True):
            in_sentence = text.between(*text.reading.sentence_spans[number])
            counts.append(max(0, len(in_sentence) - len(text.between(span.start, span.end))))
    return np.log1p(counts)[context.pairs.cell_mention]
