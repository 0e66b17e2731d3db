"""The features of what has been counted of each candidate, and of the mention by itself."""

import numpy as np

from kbexpand.linking.features.pairs import Pairs
from kbexpand.linking.features.registry import Column, Group
from kbexpand.model.scorer.monotone import DOWN, FREE, UP
from kbexpand.text.folding import fold

COUNTS = Group[Pairs]("counts")
feature = COUNTS.feature


@feature(UP)
def surface_links(pairs: Pairs) -> Column:
    """This name has often been linked to it."""
    return np.log1p(pairs.matches["links"])


@feature(UP)
def exact_prior(pairs: Pairs) -> Column:
    """This very spelling mostly means it."""
    links = pairs.matches["exact_links"]
    return links / (pairs.by_query.sum(links)[pairs.query] + 1)


@feature(UP)
def popularity(pairs: Pairs) -> Column:
    """It is the more popular of those that go by this name.

    One without a popularity goes by its links. Those are another unit, so it is compared only with its like.
    One whose popularity and links are both unknown is not behind.
    """
    popularities = pairs.of_entities(entity.popularity for entity in pairs.entities)
    links = pairs.of_entities(e.links if e.popularity is None else None for e in pairs.entities)
    return _against_heaviest(pairs, popularities) + _against_heaviest(pairs, links)


def _against_heaviest(pairs: Pairs, weights: np.ndarray) -> np.ndarray:
    """Return the log of each weight over the greatest among its namesakes, or 0 where it is NaN."""
    is_rival = pairs.named | ~pairs.by_query.max(pairs.named)[pairs.query]
    heaviest = pairs.by_query.max(np.nan_to_num(weights) * is_rival)[pairs.query]
    return np.nan_to_num(np.log((weights + 1) / (heaviest + 1))).clip(-8, 2)


@feature(DOWN)
def stub(pairs: Pairs) -> Column:
    """It is known only from links, while a described entity goes by this name too.

    Such an entry is often a second id of that entity. One that was just registered has no links.
    """
    is_described = pairs.of_entities(entity.described for entity in pairs.entities) > 0
    is_counted = pairs.of_entities(entity.links is not None for entity in pairs.entities) > 0
    goes_by_name = pairs.named | (pairs.matches["links"] > 0)
    has_rival = pairs.by_query.max(is_described & goes_by_name)[pairs.query]
    return is_counted & ~is_described & has_rival


@feature(FREE)
def prior_unknown(pairs: Pairs) -> Column:
    """Nobody has counted its links."""
    return pairs.of_entities(entity.links is None for entity in pairs.entities)


@feature(FREE, topic="mention")
def given(pairs: Pairs) -> Column:
    """The mention came with its candidates."""
    return pairs.of_queries(query.listed is not None for query in pairs.queries)


@feature(FREE, topic="mention")
def capitalised(pairs: Pairs) -> Column:
    """The mention begins with a capital."""
    return pairs.of_queries(not query.surface[:1].islower() for query in pairs.queries)


@feature(FREE, topic="mention")
def upper_surface(pairs: Pairs) -> Column:
    """The mention is in capitals."""
    return pairs.of_queries(query.surface.isupper() for query in pairs.queries)


@feature(FREE, topic="mention")
def surface_words(pairs: Pairs) -> Column:
    """The mention has many words."""
    return np.log1p(pairs.of_queries(len(fold(query.name)) for query in pairs.queries))
