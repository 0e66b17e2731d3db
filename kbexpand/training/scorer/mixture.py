"""A collection's examples as one table: weighed by their sets' shares, and dealt into folds by family."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kbexpand.training.scorer.collection import Collection
from kbexpand.training.scorer.examples import Examples
from kbexpand.training.scorer.mentions import SpanExamples

MOST_MENTIONS = 3000
"""Of one set."""


class Mixture(NamedTuple):
    """The examples of every set that has a share."""

    examples: Examples
    folds: np.ndarray
    """Each mention's fold."""
    choosing: np.ndarray
    """Which mentions choose the threshold."""


def mixture(collection: Collection, members: int) -> Mixture:
    """Return the examples of given mentions, with a fold for each of so many members."""
    parts = []
    folds = []
    choosing = []
    for listed in (listed for listed in collection.sets if listed.share and not listed.raw):
        examples = Examples.load(collection.examples(listed))
        weights = np.full(len(examples), listed.share / max(1, len(examples)))
        parts.append(replace(examples, weights=weights))
        choosing.append(np.full(len(examples), listed.chooses))
        if listed.family is None:
            folds.append(np.arange(len(examples)) * members // max(1, len(examples)))
        else:
            folds.append(np.full(len(examples), collection.fold_of(listed.family, members)))
    return Mixture(Examples.joined(parts), np.concatenate(folds), np.concatenate(choosing))


def span_mixture(collection: Collection, members: int) -> tuple[SpanExamples, np.ndarray]:
    """Return the examples of raw text, and their weights [members, examples]. A member's fold has none."""
    parts = []
    weights = []
    for listed in (listed for listed in collection.sets if listed.share and listed.raw):
        examples = SpanExamples.load(collection.examples(listed))
        parts.append(examples)
        weights.append(np.tile(examples.weights(listed.share), (members, 1)))
        if listed.family:
            weights[-1][collection.fold_of(listed.family, members)] = 0
    return SpanExamples.joined(parts), np.concatenate(weights, axis=1)
