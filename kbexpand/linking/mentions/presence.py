"""How likely each span that was found is a mention, once its candidates are scored."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit, softmax

from kbexpand.linking.decode import LEAST_NONE, log_odds
from kbexpand.linking.features.table import COLUMN
from kbexpand.linking.mentions.finding import Found
from kbexpand.linking.mentions.overlaps import Overlaps
from kbexpand.linking.retrieve.candidates import Candidates
from kbexpand.model.batch import Span
from kbexpand.model.scorer.mentions import MENTION_FEATURES, MentionModel

_OF_SCORER = [name for name in MENTION_FEATURES if name in COLUMN]
_OF_EMBEDDING = [COLUMN["meaning"], COLUMN["mention"]]
_LEAST = 1e-4
"""No probability counts as nearer than this to 0 or to 1."""


class Scored(NamedTuple):
    """A span that was found, with at least one candidate."""

    span: Span
    found: Found
    candidates: Candidates
    features: np.ndarray
    """[candidates, FEATURES]."""
    probabilities: np.ndarray
    """The scorer's, as if it were surely a mention: of each candidate and, last, of "none"."""
    evidence: np.ndarray | None
    """[candidates]: what labels add to each one's log odds."""
    is_legible: bool
    """Whether the encoder has tokens for its letters. If not, what its embedding is like is not known."""

    @property
    def first(self) -> int:
        """The number of its likeliest candidate."""
        return int(self.probabilities[:-1].argmax())

    @property
    def none(self) -> float:
        """The probability of "none", in the light of any labels."""
        if self.evidence is None:
            return float(self.probabilities[-1])
        return float(softmax(np.append(log_odds(self.probabilities) + self.evidence, 0))[-1])


def doubts(model: MentionModel, spans: Sequence[Scored]) -> list[float]:
    """Return, for each of one text's spans, what to add to the log odds of all its candidates.

    That multiplies their probabilities by the probability that the span is a mention.
    """
    shifts = np.array([scored.found.shift for scored in spans])
    recurs = np.array([scored.found.recurs for scored in spans])
    presences = expit(np.logaddexp(model.log_odds(mention_table(spans)) + shifts, recurs))
    nones = np.array([scored.none for scored in spans]).clip(min=LEAST_NONE)
    return (-np.log1p((1 - presences) / presences.clip(min=LEAST_NONE) / nones)).tolist()


def mention_table(spans: Sequence[Scored]) -> np.ndarray:
    """Return [spans, MENTION_FEATURES] for one text's spans, which are in order."""
    table = np.array([scored.found.features for scored in spans])
    names = list(MENTION_FEATURES)
    for name, column in (_of_first_candidates(spans) | _of_other_spans(spans)).items():
        table[:, names.index(name)] = column
    return table


def _of_first_candidates(spans: Sequence[Scored]) -> dict[str, np.ndarray]:
    links = np.array([scored.probabilities[scored.first] for scored in spans])
    nones = np.array([scored.probabilities[-1] for scored in spans])
    rows = np.array([scored.features[scored.first] for scored in spans])
    rows[np.ix_([not scored.is_legible for scored in spans], _OF_EMBEDDING)] = np.nan
    return {
        "link": logit(links.clip(_LEAST, 1 - _LEAST)),
        "link_any": -logit(nones.clip(_LEAST, 1 - _LEAST)),
        "named": np.array([scored.candidates.matches[scored.first].named for scored in spans]),
        **{name: rows[:, COLUMN[name]] for name in _OF_SCORER},
    }


def _of_other_spans(spans: Sequence[Scored]) -> dict[str, np.ndarray]:
    beliefs = np.array([scored.found.probability * scored.probabilities[scored.first] for scored in spans])
    ids = np.array([scored.candidates.entities[scored.first].id for scored in spans], object)
    overlaps = Overlaps(np.array([scored.span for scored in spans]))
    is_same = ids[overlaps.span] == ids[overlaps.other]
    surfaces = [scored.candidates.query.surface.casefold() for scored in spans]
    by_entity = defaultdict[str, dict[str, float]](dict)
    for id_, surface, belief in zip(ids, surfaces, beliefs.tolist(), strict=True):
        by_entity[id_][surface] = max(belief, by_entity[id_].get(surface, 0))
    # A surface is no support for itself, nor for a longer one that was cut around it.
    elsewhere = [
        max((belief for other, belief in by_entity[id_].items() if other not in surface), default=0)
        for id_, surface in zip(ids, surfaces, strict=True)
    ]
    return {
        "longer_link": overlaps.most(beliefs, overlaps.is_longer),
        "same_link": overlaps.most(beliefs, is_same),
        "other_link": overlaps.most(beliefs, ~is_same),
        "linked_elsewhere": np.array(elsewhere),
    }
