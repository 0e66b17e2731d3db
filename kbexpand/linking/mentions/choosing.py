"""Which of a raw text's spans are returned as its mentions, once each has its link or none."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kbexpand.linking.decode import Decision
from kbexpand.linking.detect import Detected
from kbexpand.linking.mentions.finding import LIKELY
from kbexpand.model.base import Model
from kbexpand.model.batch import without_overlaps
from kbexpand.records.options import LinkOptions

_SPAN_WITH_LINK = 0.2
"""What the paper's recipe has always asked of a doubtful span's probability times its link's."""


def mentions_among(
    model: Model, detected: Detected, decisions: Sequence[Decision], options: LinkOptions
) -> dict[int, Decision]:
    """Return, in order and by their numbers, the decisions of the spans that are mentions.

    Of spans that overlap, a sure one wins, then the best link, and then the likeliest.
    """
    spans = detected.spans
    found = [detected.found[span] for span in spans]
    scores = [_score(model, decision, options) for decision in decisions]
    numbers = range(len(spans))
    wanted = [number for number in numbers if _is_mention(model, found[number].probability, scores[number])]
    sure = [number for number in numbers if found[number].probability == 1]
    wanted.sort(key=lambda number: (-scores[number], -found[number].probability))
    kept = {number: decisions[number] for number in (*sure, *without_overlaps(spans, sure + wanted))}
    if options.every_name:
        names = {number: _as_name(decisions[number], options) for number in numbers if found[number].is_name}
        kept |= {number: decision for number, decision in names.items() if decision.winner is not None}
    return dict(sorted(kept.items()))


def _is_mention(model: Model, probability: float, score: float) -> bool:
    """Where a mention model has made the link, it has weighed the span's probability already."""
    return probability > LIKELY or (score > 0 if model.mentions else probability * score > _SPAN_WITH_LINK)


def _score(model: Model, decision: Decision, options: LinkOptions) -> float:
    """Return its link's score, or 0. A link that only `always_link` made is no reason to keep a span."""
    if decision.winner is None:
        return 0.0
    is_forced = options.always_link and options.min_score is None and model.mentions is not None
    if is_forced and not model.scorer.links(decision.probabilities):
        return 0.0
    return float(decision.probabilities[decision.winner])


def _as_name(decision: Decision, options: LinkOptions) -> Decision:
    """Return it with a link to the likeliest entity that has the name, unless it has a link already."""
    named = decision.slot.candidates.named
    if decision.winner is not None or decision.slot.is_labelled or not named.any():
        return decision
    best = int(np.where(named, decision.probabilities[:-1], -1).argmax())
    is_wanted = round(float(decision.probabilities[best]), 4) >= (options.min_score or 0)
    return replace(decision, winner=best) if is_wanted else decision
