"""A mention's two likeliest answers, and how much each kind of evidence separates them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kbexpand.linking.decode import Decision
from kbexpand.linking.features.table import COLUMN, FEATURES, columns_of
from kbexpand.linking.retrieve.candidates import Candidates
from kbexpand.linking.score import odds
from kbexpand.model.base import Model
from kbexpand.model.scorer.monotone import UP
from kbexpand.records.core import Document, Mention
from kbexpand.records.reasons import Side
from kbexpand.store.view import StoredEntity, View

_COLUMNS = {
    topic: [COLUMN[name] for name in FEATURES if FEATURES[name].topic == topic]
    for topic in dict.fromkeys(feature.topic for feature in FEATURES.values())
}
_LEAST_PROBABILITY = 1e-30
_LONGEST_QUOTE = 80


class Claim(NamedTuple):
    """A reason, about the candidate with this number."""

    candidate: int
    side: Side
    text: str


@dataclass(frozen=True, eq=False)
class Contest:
    """Two answers for one mention. An answer is a candidate's number, or None for "none of ours"."""

    view: View
    document: Document
    """It is linked."""
    mention: Mention
    decision: Decision
    first: int
    rival: int | None

    @property
    def candidates(self) -> Candidates:
        """All those of the mention."""
        return self.decision.slot.candidates

    def entity(self, candidate: int) -> StoredEntity:
        """Return the entity that a candidate is."""
        return self.candidates.entities[candidate]

    def lead(self, feature: str, better: int, worse: int | None) -> float:
        """Return by how much one answer's value of a feature exceeds the other's."""
        values = self.decision.slot.features[:, COLUMN[feature]]
        return float(values[better] - (0 if worse is None else values[worse]))

    def other_mentions(self) -> list[Mention]:
        """Return the document's other linked mentions, the nearest first."""
        others = [other for other in self.document.mentions or () if other.link and other is not self.mention]
        return sorted(others, key=lambda other: abs(other.start - self.mention.start))

    def surface(self, mention: Mention) -> str:
        """Return the words of one of the document's mentions."""
        return self.document.text[mention.start : mention.end]


def runner_up(decision: Decision, first: int) -> int | None:
    """Return the second candidate if it beats "none", or if both it and a linked first go by the name."""
    shares = decision.probabilities
    named = decision.slot.candidates.named
    others = [candidate for candidate in range(len(named)) if candidate != first]
    if not others:
        return None
    second = max(others, key=lambda candidate: (shares[candidate], named[candidate]))
    is_namesake = decision.winner is not None and named[second]
    return second if is_namesake or shares[second] > shares[-1] else None


def topic_weights(model: Model, contest: Contest) -> dict[str, float]:
    """Return how much each topic adds to the log odds of the first candidate against its rival.

    The scorer is asked again with the two candidates' features of that topic exchanged, so a topic in which
    they are equal weighs nothing. Against "none", the first candidate's are taken away instead.
    """
    decision = contest.decision
    unlabelled = _margin(contest, decision.probabilities if decision.scored is None else decision.scored)
    weights = {"labels": _margin(contest, decision.probabilities) - unlabelled}
    if not model.config.method.scorer:
        return weights | {"context": unlabelled}
    table = decision.slot.features
    altered = [_without_lead(table, contest, columns) for columns in _COLUMNS.values()]
    scored, *margins = (_margin(contest, each) for each in odds(model.scorer, [table, *altered]))
    exchanges = 1 if contest.rival is None else 2
    weights |= {topic: (scored - margin) / exchanges for topic, margin in zip(_COLUMNS, margins, strict=True)}
    if contest.candidates.columns:  # A row's context is its other cells.
        weights["columns"] = weights.pop("context") + unlabelled - scored
    return weights


def feature_claims(model: Model, contest: Contest, topic: str, better: int, worse: int | None) -> list[Claim]:
    """Return the words of the feature of this topic that does most for the better answer, if any does."""
    if not model.config.method.scorer:
        return []
    names = model.scorer.features
    added = model.scorer.contributions(contest.decision.slot.features[:, columns_of(names)])
    gains = added[better] - (0 if worse is None else added[worse])
    for column in np.argsort(-gains)[: np.count_nonzero(gains > 0)]:
        feature = FEATURES[names[column]]
        if feature.topic == topic and feature.direction * contest.lead(names[column], better, worse) > 0:
            if feature.direction == UP:
                return [Claim(better, "for", feature.words)]
            if worse is not None:
                return [Claim(worse, "against", feature.words)]
    return []


def _without_lead(table: np.ndarray, contest: Contest, columns: Sequence[int]) -> np.ndarray:
    altered = table.copy()
    if contest.rival is None:
        altered[contest.first, columns] = 0
    else:
        altered[contest.first, columns] = table[contest.rival, columns]
        altered[contest.rival, columns] = table[contest.first, columns]
    return altered


def _margin(contest: Contest, probabilities: np.ndarray) -> float:
    logs = np.log(probabilities.astype(float).clip(min=_LEAST_PROBABILITY))
    return float(logs[contest.first] - logs[-1 if contest.rival is None else contest.rival])


def quoted(*phrases: str) -> str:
    """Return such as '“drove” and “motorway”'. A long phrase is cut short."""
    return listed(f"“{_shortened(phrase)}”" for phrase in phrases)


def listed(parts: Iterable[str]) -> str:
    """Return such as 'a, b and c'."""
    *others, last = parts
    return f"{', '.join(others)} and {last}" if others else last


def _shortened(phrase: str) -> str:
    plain = " ".join(phrase.split())
    return plain if len(plain) <= _LONGEST_QUOTE else plain[: _LONGEST_QUOTE - 1] + "…"
