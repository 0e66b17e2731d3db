"""From raw texts to all the spans that may be mentions, each with what is known of it."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from kbexpand.linking.catalogue import lexicon_for
from kbexpand.linking.mentions.features import LEAST_LOGIT, proposal_features
from kbexpand.linking.mentions.name_matching import NameMatcher
from kbexpand.linking.mentions.proposals import proposals
from kbexpand.linking.mentions.spans import RawText, score_spans
from kbexpand.linking.sentences import Sentences
from kbexpand.model.base import Model
from kbexpand.model.batch import Span, without_overlaps
from kbexpand.model.scorer.earlier import DOUBTFUL_SPAN
from kbexpand.model.scorer.mentions import MENTION_FEATURES
from kbexpand.store.view import View

LIKELY = 0.5
"""A likelier span is a mention even if it gets no link."""


class Found(NamedTuple):
    """A span that may be a mention."""

    probability: float
    """That it is one, of whatever entity, by the span model and by any labels. At 1, it is as if given."""
    features: np.ndarray = np.full(len(MENTION_FEATURES), np.nan, np.float32)
    """[MENTION_FEATURES], with NaN for those that are not known, such as those that need its candidates."""
    is_match: bool = False
    is_name: bool = False
    """Whether it matches anything that the knowledge base has, and whether that is a name or an alias."""
    form: str | None = None
    """What to look up in place of its surface, such as the lemma of an inflected name."""
    untaught: float | None = None
    """Its probability before labels changed that."""

    @classmethod
    def of_label(cls, probability: float) -> "Found":
        """Return a span that only labels propose. Their opinion stands in for the span model's."""
        known = dict.fromkeys(
            ("span", "span_best_use", "span_mean_use"), np.clip(logit(probability), LEAST_LOGIT, -LEAST_LOGIT)
        )
        known["span_probability"] = probability
        return cls(probability, np.array([known.get(name, np.nan) for name in MENTION_FEATURES], np.float32))


def find_spans(
    model: Model, view: View, texts: Sequence[str], sentences: Sequence[Sentences]
) -> list[dict[Span, Found]]:
    """Return each text's spans, in order. They may overlap."""
    if not texts:
        return []
    matcher_for = cache(lambda lexicon: NameMatcher(view, lexicon))
    opened = [
        RawText.of(text, read, matcher_for(lexicon_for(model, view, text)))
        for text, read in zip(texts, sentences, strict=True)
    ]
    score_spans(model, view, opened)
    return [_described(model, view, text) for text in opened]


def _described(model: Model, view: View, text: RawText) -> dict[Span, Found]:
    proposed = proposals(text)
    if not proposed:
        return {}
    columns = proposal_features(model, view, text, proposed)
    unknown = np.full(len(proposed), np.nan)
    table = np.stack([columns.get(name, unknown) for name in MENTION_FEATURES], axis=1, dtype=np.float32)
    probabilities = expit(np.minimum([proposal.logit for proposal in proposed], 30)).tolist()
    return {
        text.characters(proposal.units): Found(
            probability, row, proposal.match is not None, proposal.is_name, proposal.form
        )
        for proposal, probability, row in zip(proposed, probabilities, table, strict=True)
    }


def worth_linking(model: Model, found: dict[Span, Found]) -> dict[Span, Found]:
    """Return the spans that may get a link, or that are mentions without one."""
    if model.mentions is None:
        doubtful = {span: known for span, known in found.items() if known.probability > DOUBTFUL_SPAN}
        return {span: found[span] for span in likeliest(doubtful)}
    floors = model.mentions.floors.sigmoid().clamp(max=LIKELY).tolist()
    return {span: known for span, known in found.items() if known.probability > floors[known.is_match]}


def likeliest(found: dict[Span, Found]) -> list[Span]:
    """Return, in order, the spans that overlap no likelier one."""
    spans = sorted(found, key=lambda span: -found[span].probability)
    return sorted(spans[number] for number in without_overlaps(spans, range(len(spans))))
