"""Which mentions to ask about: those doubtful, frequent and unlike each other, and some at random."""

import hashlib
import heapq
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from kbexpand.linking.features.cosines import rescaled
from kbexpand.linking.labels.sentences import sentences_around
from kbexpand.linking.labels.stored import StoredLabels
from kbexpand.linking.sentences import embed
from kbexpand.model.base import Model
from kbexpand.records.core import Document, Link, Mention
from kbexpand.records.errors import InputError
from kbexpand.records.labels import label_id
from kbexpand.records.mention_types import field
from kbexpand.store.view import View

MOST_QUESTIONS = 2000
"""It is also how many mentions, drawn at random, they are chosen from."""
_SAMPLED = 4
"""One question in so many is drawn at random."""
_NEARNESS = 4
"""A label is taken to settle another mention by the cosine of their names, to this power."""
_TRUST = 0.8
"""Of a score, in an unknown field. Even a sure link is worth a question if its name is frequent."""


class Question(NamedTuple):
    """A mention to label."""

    document: int
    """Its place among the documents."""
    start: int
    end: int
    sampled: bool
    """Whether it was drawn at random. Its label should then say so, and counts toward the estimate."""


class _Unlabelled(NamedTuple):
    document: int
    mention: Mention
    surface: str
    label_id: str


def questions(model: Model, view: View, linked: Sequence[Document], limit: int) -> list[Question]:
    """Return the mentions of these documents to ask about, in order. They were linked with `top_k`."""
    check_limit(limit)
    stored = StoredLabels.of(view)
    pool = _shuffled(linked, stored)[:MOST_QUESTIONS]
    if not pool:
        return []
    embeddings = embed(model, [each.surface for each in pool])
    by_people = [label for label in stored.listed if not label.lesson.by_model]
    chosen_before = [label.lesson.sighting.embedding for label in by_people if not label.sampled]
    labelled = np.reshape(chosen_before, (-1, embeddings.shape[1]))
    order = choose(
        rescaled(embeddings @ embeddings.T, "meaning", model),
        rescaled(embeddings @ labelled.T, "meaning", model).max(axis=1, initial=0),
        worth([_confidence(each.mention) for each in pool], [(each.document, each.surface) for each in pool]),
        [each.label_id for each in pool],
        limit,
        len(by_people),
    )
    return [
        Question(pool[number].document, pool[number].mention.start, pool[number].mention.end, sampled)
        for number, sampled in order
    ]


def check_limit(limit: int) -> None:
    """Refuse a number of questions that cannot be asked."""
    if not 0 < limit <= MOST_QUESTIONS:
        raise InputError(f"limit: give a number of questions from 1 to {MOST_QUESTIONS:,}.")


def _shuffled(linked: Sequence[Document], stored: StoredLabels) -> list[_Unlabelled]:
    """Return the mentions that no person has labelled, in a random order that is the same at each call."""
    keyed = {}
    repeats = Counter[str]()
    for number, document in enumerate(linked):
        mentions = [m for m in document.mentions or () if document.text[m.start : m.end].strip()]
        sentences = sentences_around(document.text, [(m.start, m.end) for m in mentions])
        for mention, sentence in zip(mentions, sentences, strict=True):
            id_ = label_id(sentence)
            repeats[id_] += 1
            if id_ not in stored.by_id or stored.by_id[id_].lesson.by_model:
                key = hashlib.sha256(f"{id_} {repeats[id_]}".encode()).digest()
                keyed[key] = _Unlabelled(number, mention, sentence.text[sentence.start : sentence.end], id_)
    return [keyed[key] for key in sorted(keyed)]


def _confidence(mention: Mention) -> float:
    """Return the probability of its link, or else of "none"."""
    if mention.link:
        return mention.link.score
    return 1 - sum(Link.model_validate(other).score for other in field(mention, "alternatives") or ())


def worth(confidences: Sequence[float], uses: Sequence[tuple[int, str]]) -> np.ndarray:
    """Return what settling each mention is worth. `uses` has its document and its surface.

    A surface that one document repeats says less of other documents than one that many have.
    """
    repeats = Counter(uses)
    return (1 - _TRUST * np.array(confidences)) / np.sqrt([repeats[use] for use in uses])


def choose(
    cosines: np.ndarray,
    to_labels: np.ndarray,
    worths: np.ndarray,
    ids: Sequence[str],
    limit: int,
    asked_before: int = 0,
) -> list[tuple[int, bool]]:
    """Return the numbers of the mentions to ask about, each with whether it was drawn at random.

    The mentions stand in a random order. `cosines` compares their names, and `to_labels` has each one's
    nearest label. Two that have the same one of `ids` would get the same label. The others are chosen with no
    regard to the random ones, so that those stay a fair test of what the others teach.
    """
    limit = min(limit, len(set(ids)))
    is_sampled = [(asked_before + turn + 1) % _SAMPLED == 0 for turn in range(limit)]
    asked: set[str] = set()
    drawn = _unasked(iter(range(len(ids))), ids, asked)
    sampled = iter([next(drawn) for _ in range(sum(is_sampled))])
    best = _unasked(_most_telling(cosines, to_labels, worths), ids, asked)
    return [(next(sampled if each else best), each) for each in is_sampled]


def _unasked(numbers: Iterator[int], ids: Sequence[str], asked: set[str]) -> Iterator[int]:
    for number in numbers:
        if ids[number] not in asked:
            asked.add(ids[number])
            yield number


def _most_telling(cosines: np.ndarray, to_labels: np.ndarray, worths: np.ndarray) -> Iterator[int]:
    """Yield, in turn, the mention whose label would settle most of what is still open."""
    settles = cosines.clip(min=0) ** _NEARNESS
    settled = to_labels.clip(min=0) ** _NEARNESS
    # A gain only ever falls, so one that is still the largest when it is computed again is the largest.
    queue = [(-np.inf, -worth, number) for number, worth in enumerate(worths.tolist())]
    heapq.heapify(queue)
    while queue:
        _, tie, number = heapq.heappop(queue)
        gain = round(float((settles[number] - settled).clip(min=0) @ worths), 3)
        if queue and (-gain, tie, number) > queue[0]:
            heapq.heappush(queue, (-gain, tie, number))
        else:
            settled = np.maximum(settled, settles[number])
            yield number
