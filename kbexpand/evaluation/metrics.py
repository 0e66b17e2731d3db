"""Figures from outcomes. One with nothing to count is None."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from kbexpand.evaluation.outcomes import Outcome

Count = Callable[[Outcome], float]

BINS = 10
_RESAMPLES = 1000
_FEW_DOCUMENTS = 10
SPLITS: dict[str, Callable[[Outcome], bool]] = {
    "ambiguous": lambda o: o.rivals not in (0, 1) and len(o.candidates) > 1 and o.answer in o.candidates,
    "seen": lambda o: o.seen,
    "unseen": lambda o: not o.seen,
    "0 sentences": lambda o: o.sentences == 0,
    "1-2 sentences": lambda o: 1 <= o.sentences <= 2,
    "3-10 sentences": lambda o: 3 <= o.sentences <= 10,
    "11+ sentences": lambda o: o.sentences >= 11,
}


def _asked(o: Outcome) -> bool:
    return o.answer is not None


def _linked(o: Outcome) -> bool:
    return o.link is not None


def _baseline_correct(o: Outcome) -> bool:
    return _asked(o) and o.baseline == o.answer


def _said_none(o: Outcome) -> bool:
    return o.labelled and o.link is None


def _is_none(o: Outcome) -> bool:
    return o.labelled and not o.in_kb


_RATIOS: dict[str, tuple[Count, Count]] = {
    "precision": (lambda o: o.correct, _linked),
    "recall": (lambda o: o.correct, _asked),
    "f1": (lambda o: 2 * o.correct, lambda o: _asked(o) + _linked(o)),
    "accuracy": (lambda o: o.correct, _asked),
    "candidate_recall": (lambda o: o.answer in o.candidates, _asked),
    "none_precision": (lambda o: _said_none(o) and _is_none(o), _said_none),
    "none_recall": (lambda o: _said_none(o) and _is_none(o), _is_none),
    "none_f1": (lambda o: 2 * (_said_none(o) and _is_none(o)), lambda o: _said_none(o) + _is_none(o)),
    "baseline_accuracy": (_baseline_correct, _asked),
    "baseline_f1": (lambda o: 2 * _baseline_correct(o), lambda o: _asked(o) + (o.baseline is not None)),
}


def score(outcomes: Sequence[Outcome]) -> dict[str, Any]:
    """Return micro averages, their 95% intervals, and the accuracy by kind of answer."""
    figures = {name: _ratio(outcomes, *counts) for name, counts in _RATIOS.items()}
    bins, figures["calibration_error"] = _calibration([o for o in outcomes if o.labelled and o.link])
    known = [outcome for outcome in outcomes if outcome.in_kb]
    return {
        "mentions": sum(map(_asked, outcomes)),
        "linked": sum(map(_linked, outcomes)),
        "linked_though_null": sum(_linked(o) and o.labelled and not _asked(o) for o in outcomes),
        "correct": sum(outcome.correct for outcome in outcomes),
        **{name: value for name, (value, _) in figures.items()},
        "intervals": {name: interval for name, (_, interval) in figures.items()},
        "splits": {name: accuracy(list(filter(holds, known))) for name, holds in SPLITS.items()},
        "calibration": bins,
    }


def accuracy(outcomes: Sequence[Outcome]) -> dict[str, Any]:
    """Return the accuracy with its interval, beside the baseline's."""
    value, interval = _ratio(outcomes, *_RATIOS["accuracy"])
    baseline = _ratio(outcomes, *_RATIOS["baseline_accuracy"])[0]
    return {
        "mentions": sum(map(_asked, outcomes)),
        "accuracy": value,
        "interval": interval,
        "baseline": baseline,
    }


Figure = tuple[float | None, list[float] | None]


def _ratio(outcomes: Sequence[Outcome], part: Count, whole: Count) -> Figure:
    return _estimate(outcomes, [[part(o), whole(o)] for o in outcomes], lambda sums: sums[:, 0])


def _calibration(links: Sequence[Outcome]) -> tuple[list[dict[str, float]], Figure]:
    """The links by tenths of score, and the expected calibration error: how far accuracy is from score."""
    tenths = [min(BINS - 1, int(outcome.score * BINS)) for outcome in links]
    gaps = [
        [(o.correct - o.score) * (n == t) for n in range(BINS)] + [1]
        for o, t in zip(links, tenths, strict=True)
    ]
    bins = []
    for tenth in sorted(set(tenths)):
        members = [(o.score, o.correct) for o, t in zip(links, tenths, strict=True) if t == tenth]
        mean_score, right = np.mean(members, axis=0).tolist()
        bins.append({"links": len(members), "score": mean_score, "accuracy": right})
    return bins, _estimate(links, gaps, lambda sums: abs(sums[:, :-1]).sum(axis=1))


def _estimate(outcomes: Sequence[Outcome], terms: list[list[float]], part: Callable[[Any], Any]) -> Figure:
    """`part` of the summed terms over the last one, and its bootstrap interval.

    Whole documents are resampled, since their mentions err together. With few documents, mentions are.
    """
    table = np.array(terms, float)
    if not len(table) or not table[:, -1].sum():
        return None, None
    documents, units = np.unique([outcome.document for outcome in outcomes], return_inverse=True)
    if len(documents) >= _FEW_DOCUMENTS:
        table = np.stack([np.bincount(units, column) for column in table.T], axis=1)
    random = np.random.default_rng(0)
    total = table.sum(axis=0, keepdims=True)
    draws = (
        np.bincount(random.integers(len(table), size=len(table)), minlength=len(table))
        for _ in range(_RESAMPLES)
    )
    sums = np.array([counts @ table for counts in draws])
    sums = sums[sums[:, -1] > 0]
    return float(part(total)[0] / total[0, -1]), np.quantile(
        part(sums) / sums[:, -1], [0.025, 0.975]
    ).tolist()
