"""A mention as the scorer saw it, with no regard to labels. A label is one of these with its answer."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from kbexpand.model.labels import TRAITS
from kbexpand.records.labels import OPINED, Opinion
from kbexpand.text.folding import stem_key

NONE = -1
"""In place of an entity's number: "none of ours"."""
UNKNOWN = -2
"""Likewise: an entity that no label knows of, or padding."""
PADDING = -40.0
"""The log odds of a candidate that is not there."""


@dataclass(frozen=True, eq=False)
class Sighting:
    """One mention and its candidates, the likeliest first."""

    surface: str
    name: str
    """The surface, with the abbreviations that its document defines spelt out."""
    embedding: np.ndarray
    """Of `name`, at unit length."""
    context: np.ndarray
    """The embedding of its sentence's other words, or zeros."""
    ids: Sequence[str]
    log_odds: np.ndarray
    """[candidates]: each one's against "none"."""
    traits: np.ndarray
    """[candidates, TRAITS]. Those of all but the first `OPINED` are zeros."""

    @cached_property
    def key(self) -> str:
        """Names with one key count as the same."""
        return stem_key(self.name)

    @classmethod
    def of(cls, surface: str, embeddings: np.ndarray, opinion: Opinion) -> Self:
        """Return the sighting that a label has kept. `embeddings` are those of its name and its context."""
        traits = np.zeros((len(opinion.ids), len(TRAITS)), np.float32)
        for column, name in enumerate(TRAITS):
            traits[:, column] = opinion.traits.get(name, 0)
        embedding, context = embeddings
        return cls(surface, opinion.name, embedding, context, opinion.ids, np.array(opinion.log_odds), traits)

    def opinion(self, model_id: str) -> Opinion:
        """Return what a label keeps of it."""
        columns = self.traits[:OPINED].T.astype(float).round(2)
        return Opinion(
            model=model_id,
            name=self.name,
            ids=list(self.ids[:OPINED]),
            log_odds=self.log_odds[:OPINED].astype(float).round(2).tolist(),
            traits={name: x.tolist() for name, x in zip(TRAITS, columns, strict=True) if x.any()},
        )


@dataclass(frozen=True, eq=False)
class Lesson:
    """A label, beside what the scorer had made of its mention."""

    sighting: Sighting
    answer: str | None
    by_model: bool = False
    """Whether a language model gave the answer."""
    is_name: bool = True
    """False if the label says that its span is no name at all."""

    def after_merge(self, former: str | None) -> Self:
        """Return it with its answer in the place of `former`, the id under which that was taught."""
        if former == self.answer or self.answer is None:
            return self
        ids = [self.answer if id_ == former else id_ for id_ in self.sighting.ids]
        return replace(self, sighting=replace(self.sighting, ids=ids))


def padded(sightings: Sequence[Sighting], width: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the log odds [mentions, width] and the traits [mentions, width, TRAITS] of the first few."""
    log_odds = np.full((len(sightings), width), PADDING, np.float32)
    traits = np.zeros((len(sightings), width, len(TRAITS)), np.float32)
    for row, sighting in enumerate(sightings):
        count = min(width, len(sighting.ids))
        log_odds[row, :count] = sighting.log_odds[:count]
        traits[row, :count] = sighting.traits[:count]
    return log_odds, traits


def probabilities(log_odds: np.ndarray) -> np.ndarray:
    """Return the probability of each of [..., candidates]. What they leave is that of "none"."""
    odds = np.exp(log_odds.astype(float).clip(max=-PADDING))
    return (odds / (1 + odds.sum(axis=-1, keepdims=True))).astype(np.float32)
