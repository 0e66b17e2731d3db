"""The features by which labels speak for and against a span of raw text being a mention."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kbexpand.linking.labels.evidence import Columns, stacked
from kbexpand.linking.labels.lessons import Lessons, Stretch
from kbexpand.linking.labels.sightings import NONE
from kbexpand.linking.labels.tallies import FEW, Tallies, case_of, of_entities
from kbexpand.linking.mentions.overlaps import Overlaps
from kbexpand.model.labels import SpanEvidence
from kbexpand.text.folding import stem_key, stems

UNFOUND = -6.0
"""The log odds from which a span starts if only a label proposes it."""
_MOST_COMPARED = 500
"""The labels with whose names the meaning of each span is compared."""


@dataclass(frozen=True, eq=False)
class Proposals:
    """The spans of one text that may be mentions. The lists and arrays have an entry for each."""

    spans: np.ndarray
    surfaces: Sequence[str]
    log_odds: np.ndarray
    """That it is a mention, with no regard to labels."""
    bearers: Sequence[Sequence[str]]
    """The ids of some entities that go by its surface."""
    embeddings: np.ndarray
    """[spans, 2, width]: of the span as its sentence colours it, and of that sentence's other words."""


def span_evidence(lessons: Lessons, proposals: Proposals, stretch: Stretch = np.asarray) -> SpanEvidence:
    """Return what the label model reads of these spans, of which there is at least one."""
    told = _of_surfaces(lessons, proposals, stretch) | _of_kinds(lessons, proposals)
    told |= _of_meaning(lessons, proposals, stretch)
    catalogue = Tallies.of(lessons).shares
    told |= {name: catalogue[name] for name in ("few", "many", "repeated_names", "repeated_entities")}
    shape = proposals.log_odds.shape
    return SpanEvidence(proposals.log_odds, stacked(_of_detector(proposals), shape), stacked(told, shape))


def _of_detector(proposals: Proposals) -> Columns:
    """What is known with no labels."""
    surfaces = proposals.surfaces
    log_odds = proposals.log_odds.clip(UNFOUND, -UNFOUND) / -UNFOUND
    is_named = np.array(list(map(bool, proposals.bearers)))
    lengths = np.diff(proposals.spans)[:, 0]
    return {
        "log_odds": log_odds,
        "share": 1 / (1 + np.exp(-proposals.log_odds)),
        "behind": _largest_overlapping(proposals.spans, log_odds) - log_odds,
        "named": is_named,
        "in_longer_name": _largest_overlapping(proposals.spans, lengths * is_named) > lengths,
        "lower": np.array([surface.islower() for surface in surfaces]),
        "upper": np.array([surface.isupper() for surface in surfaces]),
        "one_word": np.array([len(stems(surface)) == 1 for surface in surfaces]),
        "length": np.log(lengths) / 3,
        "has_context": proposals.embeddings[:, 1].any(axis=1),
    }


def _of_surfaces(lessons: Lessons, proposals: Proposals, stretch: Stretch) -> Columns:
    """What the labels of this surface say, and those of the surfaces that overlap it."""
    is_linked = lessons.answers != NONE
    verdicts = {"linked": is_linked, "null": ~is_linked & lessons.is_name, "no_name": ~lessons.is_name}
    counts = np.zeros((len(verdicts), len(proposals.surfaces)))
    likest = np.zeros_like(counts)
    exact = np.zeros(len(proposals.surfaces))
    holds = np.array(list(verdicts.values()))
    for number, surface in enumerate(proposals.surfaces):
        labels = lessons.by_surface.get(stem_key(surface))
        if labels:
            cosines = stretch(lessons.contexts[labels] @ proposals.embeddings[number, 1])
            counts[:, number] = holds[:, labels].sum(axis=1)
            likest[:, number] = (holds[:, labels] * cosines).max(axis=1)
            if proposals.bearers[number]:  # An entity's name is refused only as far as the sentences agree.
                counts[-1, number] *= likest[-1, number].clip(min=0) ** 2
                likest[-1, number] = likest[-1, number].clip(min=0) ** 2
            exact[number] = sum(lessons.is_name[n] and lessons.surfaces[n] == surface for n in labels)
    lengths = np.diff(proposals.spans)[:, 0]
    is_labelled = counts[:2].sum(axis=0) > 0
    longest = _largest_overlapping(proposals.spans, lengths * is_labelled)
    columns = {f"{verdict}_surface": np.log1p(row) for verdict, row in zip(verdicts, counts, strict=True)}
    columns |= {f"{verdict}_context": row for verdict, row in zip(verdicts, likest, strict=True)}
    return columns | {
        "labelled": is_labelled,
        "same_letters": exact > 0,
        "in_longer_label": longest > lengths,
        "around_label": (longest > 0) & (longest < lengths),
    }


def _of_meaning(lessons: Lessons, proposals: Proposals, stretch: Stretch) -> Columns:
    """Whether it is the kind of thing that gets labelled."""
    weight = lessons.is_name.sum() / (lessons.is_name.sum() + FEW)
    names = lessons.embeddings[np.flatnonzero(lessons.is_name)[:_MOST_COMPARED]]
    cosines = stretch(proposals.embeddings[:, 0] @ names.T)
    return {
        "nearest_meaning": weight * cosines.max(axis=1, initial=0),
        "usual_meaning": weight * 2 * cosines.sum(axis=1) / max(1, len(names)),
    }


def _of_kinds(lessons: Lessons, proposals: Proposals) -> Columns:
    """How many labels have this span's letter case, its last word, or one of its entities."""
    tallies = Tallies.of(lessons)
    kinds = tallies.kinds
    total = kinds.total() + FEW
    cases = list(map(case_of, proposals.surfaces))
    of_kind = np.array([kinds[case, bool(ids)] for case, ids in zip(cases, proposals.bearers, strict=True)])
    of_case = np.array([kinds[case, False] + kinds[case, True] for case in cases])
    bearers = lessons.numbered(proposals.bearers, max(1, *map(len, proposals.bearers)))
    return {
        "same_kind": np.sqrt(of_kind / total),
        "same_case": of_case / total,
        "unseen_case": (of_case == 0) * kinds.total() / total,
        "same_last_word": np.log1p([tallies.last_words[stems(each)[-1:]] for each in proposals.surfaces]),
        "bearer_answered": np.log1p(of_entities(tallies.answered, bearers).max(axis=1)),
        "known_labels": np.array(sum(count for (_, is_known), count in kinds.items() if is_known) / total),
    }


def _largest_overlapping(spans: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return, for each span, the largest value of any that overlaps it, itself included."""
    least = values.min()
    return np.maximum(values, least + Overlaps(spans).most(values - least))
