"""Simulated teaching: some documents give the labels, and the mentions of others are then asked."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kbexpand.linking.labels.evidence import evidence, with_proposals
from kbexpand.linking.labels.lessons import Lessons
from kbexpand.linking.labels.questions import choose, worth
from kbexpand.linking.labels.sightings import NONE, Lesson, Sighting, probabilities
from kbexpand.linking.labels.span_evidence import Proposals, span_evidence
from kbexpand.model.labels import Evidence, SpanEvidence
from kbexpand.records.labels import CHOICES
from recipes.labels.samples import Linkable, RawSample, RawSet, Sample

Random = np.random.Generator

_WRONG_BY_MODEL = 0.1
"""The share of a simulated language model's answers that are wrong."""
_OTHER_SUBJECTS = 0.1
"""The share of episodes that ask only about entities which no label has, as next month's documents may."""
_SIZES = (1, 4, 12, 30, 50, 50, 50, 80, 200, 500)
_ASKED = 96
_HELD_BACK = 250
_ASKED_SPANS = 1000
_LINKED_SPANS = 300
_WIDTH = 12
"""The candidates of a mention that an episode keeps."""
_HEAD_START = 5
"""In choosing those, the answer of a near label counts as if its log odds were so much higher."""


class Episode(NamedTuple):
    evidence: Evidence
    right: np.ndarray
    """[mentions, candidates]."""
    has_answer: np.ndarray
    weights: np.ndarray


class SpanEpisode(NamedTuple):
    evidence: SpanEvidence
    is_mention: np.ndarray
    linkable: SpanEvidence
    """Of spans that may get a link. Its log odds are the mention model's."""
    links: Episode
    """Of the same spans."""


def of_catalogue(samples: Sequence[Sample], random: Random) -> Episode:
    """Return an episode whose labels are random, mostly mistakes, from `review`, or a language model's."""
    pool, asked = split(samples, random)
    # A catalogue changes, so it may lack more answers later than when it was taught.
    if random.random() < 0.5:
        later = {id_ for sample in asked for id_ in sample.ids}
        pool = [each.if_present if each.if_present and later.isdisjoint(each.ids) else each for each in pool]
    size = random.choice(_SIZES)
    manner = random.choice(["random", "mistakes", "review", "model"], p=[0.55, 0.15, 0.2, 0.1])
    if manner == "mistakes" and size < len(pool) / 4:
        taught = mostly_mistakes(pool, size, random.choice([4, 15, 100]), random)
    elif manner in ("review", "model"):
        taught = [sample for sample, _ in reviewed(pool, size, random)]
    else:
        taught = drawn(pool, size, random)
    if random.random() < _OTHER_SUBJECTS:
        labelled = {id_ for sample in taught for id_ in sample.ids}
        asked = [sample for sample in asked if labelled.isdisjoint(sample.ids)] or asked
    asked = drawn(asked, _ASKED, random)
    return episode(taught, asked, np.ones(len(asked)), random if manner == "model" else None)


def of_namesakes(samples: Sequence[Sample], stay: float, random: Random) -> Episode:
    """Return an episode with one correction, or a few labels. A namesake's right link weighs `stay`."""
    whole = samples[: len(samples) // 2]
    wrong = [sample for sample in whole if not sample.is_right]
    if wrong and random.random() < 0.6:
        taught = drawn(wrong, 1, random)
    else:
        taught = drawn(whole, random.integers(1, len(whole)), random)
    answers = [sample.ids for sample in taught]
    weights = [stay if sample.is_right and sample.ids not in answers else 1 for sample in samples]
    return episode(taught, samples, np.array(weights))


def split(samples: Sequence[Sample], random: Random) -> tuple[list[Sample], list[Sample]]:
    """Return the mentions of most documents, and those of the others."""
    documents = random.permutation(sorted({sample.document for sample in samples}))
    sizes = np.bincount([sample.document for sample in samples])[documents]
    count = 1 + np.searchsorted(np.cumsum(sizes), min(_HELD_BACK, len(samples) // 3))
    held_back = set(documents[: min(count, len(documents) - 1)].tolist())
    pool = [sample for sample in samples if sample.document not in held_back]
    return pool, [sample for sample in samples if sample.document in held_back]


def drawn(samples: Sequence[Sample], count: int, random: Random) -> list[Sample]:
    """Return so many, at random."""
    return [samples[number] for number in random.permutation(len(samples))[:count]]


def mostly_mistakes(samples: Sequence[Sample], count: int, bias: float, random: Random) -> list[Sample]:
    """Return so many, where a mistake is `bias` times as likely to be drawn as a right answer."""
    weights = np.array([1.0 if sample.is_right else bias for sample in samples])
    return [samples[n] for n in random.choice(len(samples), count, replace=False, p=weights / weights.sum())]


def reviewed(samples: Sequence[Sample], count: int, random: Random) -> list[tuple[Sample, bool]]:
    """Return those that `review` would ask about, each with whether it was drawn at random."""
    pool = drawn(samples, len(samples), random)
    embeddings = np.array([sample.sighting.embedding for sample in pool])
    shares = [probabilities(sample.sighting.log_odds) for sample in pool]
    confidences = [x[0] if sample.link else 1 - x.sum() for sample, x in zip(pool, shares, strict=True)]
    worths = worth(confidences, [(sample.document, sample.sighting.surface) for sample in pool])
    ids = [sample.label_id for sample in pool]
    order = choose(embeddings @ embeddings.T, np.zeros(len(pool)), worths, ids, count)
    return [(pool[number], sampled) for number, sampled in order]


def lesson(sample: Sample, model: Random | None = None) -> Lesson:
    """Return its label. With `model`, that is a language model's, and is sometimes wrong."""
    answer = min(sample.right, default=None)
    if model:
        answer = answer_of_model(sample.sighting.ids[: len(CHOICES)], sample.right, model)
    return Lesson(sample.sighting, answer, by_model=model is not None, is_name=sample.is_name)


def answer_of_model(offered: Sequence[str], right: Collection[str], random: Random) -> str | None:
    """Return a simulated language model's choice. It cannot give an answer that it is not offered."""
    answer = next((id_ for id_ in offered if id_ in right), None)
    wrong = [id_ for id_ in (*offered, None) if id_ != answer and id_ not in right]
    return wrong[random.integers(len(wrong))] if wrong and random.random() < _WRONG_BY_MODEL else answer


def episode(
    taught: Sequence[Sample], asked: Sequence[Sample], weights: np.ndarray, model: Random | None = None
) -> Episode:
    """A mention that a person's label settles weighs nothing."""
    by_id = {sample.label_id: lesson(sample, model) for sample in taught}
    lessons = Lessons(list(by_id.values()))
    near = lessons.nearest([sample.sighting for sample in asked])
    seen = [_shortlist(each.sighting, lessons, row) for each, row in zip(asked, near.labels, strict=True)]
    right = np.zeros((len(asked), _WIDTH), bool)
    for row, sighting, sample in zip(right, seen, asked, strict=True):
        row[: len(sighting.ids)] = [id_ in sample.right for id_ in sighting.ids]
    is_open = [model is not None or sample.label_id not in by_id for sample in asked]
    found = evidence(lessons, seen, near, _WIDTH)
    found = found._replace(labels=found.labels.astype(np.float16))
    return Episode(found, right, np.array([bool(sample.right) for sample in asked]), weights * is_open)


def _shortlist(sighting: Sighting, lessons: Lessons, nearest: np.ndarray) -> Sighting:
    whole = with_proposals(sighting, lessons, nearest)
    labelled = {lessons.ids[answer] for answer in lessons.answers[nearest] if answer != NONE}
    ranks = whole.log_odds + _HEAD_START * np.array([id_ in labelled for id_ in whole.ids])
    kept = np.argsort(-ranks, kind="stable")[:_WIDTH]
    ids = [whole.ids[number] for number in kept]
    return replace(whole, ids=ids, log_odds=whole.log_odds[kept], traits=whole.traits[kept])


def of_raw_text(raw: RawSet, random: Random) -> SpanEpisode:
    """Return an episode about spans. Some have labels that say "not a name", as those from `review` do."""
    pool, asked = split(raw.mentions, random)
    held_back = {sample.document for sample in asked}
    size = random.choice(_SIZES)
    manner = random.choice(["random", "mistakes", "review"], p=[0.55, 0.15, 0.3])
    if manner == "mistakes" and size < len(pool) / 4:
        taught = mostly_mistakes(pool, size, 15, random)
    elif manner == "review":
        false_spans = [sample for sample in raw.false_spans if sample.document not in held_back]
        taught = [sample for sample, _ in reviewed([*pool, *false_spans], size, random)]
    else:
        taught = drawn(pool, size, random)
    return _span_episode(taught, [text for text in raw.texts if text.document in held_back], random)


def _span_episode(taught: Sequence[Sample], texts: Sequence[RawSample], random: Random) -> SpanEpisode:
    lessons = Lessons(list(map(lesson, taught)))
    spellings = {surface.casefold() for surface in lessons.surfaces}
    parts = []
    linkable: list[Linkable | None] = []
    for text in texts:
        is_labelled = np.array([surface.casefold() in spellings for surface in text.proposals.surfaces], bool)
        kept = np.flatnonzero(text.is_found | is_labelled)
        if len(kept):
            parts.append((*span_evidence(lessons, _some(text.proposals, kept)), text.is_mention[kept]))
        for number in kept:
            span = text.linkable[number]
            linkable.append(span if span and (span.is_hopeful or is_labelled[number]) else None)
    log_odds, opinion, labels, is_mention = map(np.concatenate, zip(*parts, strict=True))
    order = random.permutation(len(is_mention))
    asked = order[:_ASKED_SPANS]
    linked = [number for number in order if linkable[number]][:_LINKED_SPANS]
    presences = np.array([linkable[number].presence for number in linked], np.float32)
    return SpanEpisode(
        SpanEvidence(log_odds[asked], opinion[asked], labels[asked]),
        is_mention[asked],
        SpanEvidence(presences, opinion[linked], labels[linked]),
        episode(taught, [linkable[number].sample for number in linked], np.ones(len(linked))),
    )


def _some(proposals: Proposals, kept: np.ndarray) -> Proposals:
    return Proposals(
        spans=proposals.spans[kept],
        surfaces=[proposals.surfaces[number] for number in kept],
        log_odds=proposals.log_odds[kept],
        bearers=[proposals.bearers[number] for number in kept],
        embeddings=proposals.embeddings[kept],
    )
