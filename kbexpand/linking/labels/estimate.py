"""How good the links are now, judged by the labels that were drawn at random."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import betaincinv, softmax

from kbexpand.linking.decode import is_linked
from kbexpand.linking.features.cosines import rescaled
from kbexpand.linking.labels.evidence import taught_log_odds
from kbexpand.linking.labels.lessons import Lessons, Stretch
from kbexpand.linking.labels.nulls import left_open
from kbexpand.linking.labels.sightings import Lesson
from kbexpand.linking.labels.stored import StoredLabels
from kbexpand.model.base import Model
from kbexpand.model.labels import LabelModel, default_label_model
from kbexpand.records.options import LinkOptions
from kbexpand.store.view import View

_FOLDS = 8
_TAIL = 0.05
"""An interval leaves out this much on each side."""
_WANTED = (0.8, 0.9, 0.95, 0.99)
"""The precisions for which a least score is named."""


class Trial(NamedTuple):
    """What became of a labelled mention when its label was hidden."""

    score: float
    """Of its likeliest candidate."""
    is_right: bool
    is_linked: bool
    has_answer: bool


def estimate(model: Model, view: View) -> dict[str, Any] | None:
    """Return the precision and recall of the links, or None if no person has labelled a random mention."""
    labels = StoredLabels.of(view).listed
    labels = [label for label in labels if label.lesson.answer or not left_open(view, label.address)]
    sampled = [n for n, label in enumerate(labels) if label.sampled and not label.lesson.by_model]
    if not sampled:
        return None
    found = trials(
        default_label_model(),
        [label.lesson for label in labels],
        sampled,
        partial(is_linked, model, options=LinkOptions()),
        partial(rescaled, kind="meaning", model=model),
    )
    return figures(list(found))


def trials(
    model: LabelModel,
    lessons: Sequence[Lesson],
    sampled: Sequence[int],
    links: Callable[[np.ndarray], bool],
    stretch: Stretch = np.asarray,
) -> Iterator[Trial]:
    """Link the mentions of the `sampled` lessons, a few at a time, with every label but theirs."""
    for hidden in filter(None, (set(sampled[fold::_FOLDS]) for fold in range(_FOLDS))):
        asked = [lessons[number] for number in sorted(hidden)]
        others = [lesson for number, lesson in enumerate(lessons) if number not in hidden]
        seen = [lesson.sighting for lesson in asked]
        if others:
            seen = list(taught_log_odds(model, Lessons(others), seen, stretch))
        for lesson, sighting in zip(asked, seen, strict=True):
            shares = softmax(np.append(sighting.log_odds, 0))
            is_right = bool(sighting.ids) and sighting.ids[shares[:-1].argmax()] == lesson.answer
            yield Trial(float(shares[:-1].max(initial=0)), is_right, links(shares), lesson.answer is not None)


def figures(found: Sequence[Trial]) -> dict[str, Any]:
    """Return the precision and recall with their 90% intervals, and the least score for some precisions."""
    hits = sum(trial.is_linked and trial.is_right for trial in found)
    return {
        "sampled": len(found),
        "precision": _share(hits, sum(trial.is_linked for trial in found)),
        "recall": _share(hits, sum(trial.has_answer for trial in found)),
        "min_score": {str(wanted): _least_score(found, wanted) for wanted in _WANTED},
    }


def _share(part: int, whole: int) -> dict[str, float] | None:
    """The interval is that of Jeffreys."""
    if not whole:
        return None
    low, high = betaincinv(part + 0.5, whole - part + 0.5, [_TAIL, 1 - _TAIL]).tolist()
    value = part / whole
    return {"value": round(value, 3), "low": round(min(low, value), 3), "high": round(max(high, value), 3)}


def _least_score(found: Sequence[Trial], wanted: float) -> float | None:
    """Return the least score from which the links have this precision, even if the next one is wrong."""
    links = [trial for trial in found if trial.is_linked]
    for score in sorted({math.floor(100 * trial.score) / 100 for trial in links}):
        kept = [trial.is_right for trial in links if trial.score >= score]
        if sum(kept) >= wanted * (len(kept) + 1):
            return score
    return None
