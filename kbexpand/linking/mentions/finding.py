"""From raw texts to all the spans that may be mentions, each with what is known of it."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import regex
from scipy.special import expit, logit
from torch import Tensor

from kbexpand.linking.catalogue import lexicon_for
from kbexpand.linking.mentions.features import LEAST_LOGIT, proposal_features
from kbexpand.linking.mentions.name_matching import NameMatcher
from kbexpand.linking.mentions.proposals import proposals
from kbexpand.linking.mentions.spans import RawText, score_spans
from kbexpand.linking.sentences import Sentences
from kbexpand.model.base import Model
from kbexpand.model.batch import Span, without_overlaps
from kbexpand.model.labels import NEVER
from kbexpand.model.scorer.mentions import MENTION_FEATURES
from kbexpand.model.spans.units import Units
from kbexpand.store.view import View

LIKELY = 0.5
"""A likelier span is a mention even if it gets no link."""
_NO_LETTER = regex.compile(r"[\W_]")
_DOUBTFUL = 0.25
"""With no mention model, as in the paper's recipe, a span that is less likely than this is not linked."""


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
    shift: float = 0.0
    """What labels add to the mention model's log odds."""
    recurs: float = NEVER
    """The log odds that it is a mention by the labels alone, where those have made its surface a name."""
    vector: Tensor | None = None
    """What the span model's heads for places read of it."""

    @classmethod
    def undescribed(cls, probability: float) -> "Found":
        """Return a span that the span model has not scored. This probability stands in for its opinion."""
        known = dict.fromkeys(
            ("span", "span_best_use", "span_mean_use"), np.clip(logit(probability), LEAST_LOGIT, -LEAST_LOGIT)
        )
        known["span_probability"] = probability
        return cls(probability, np.array([known.get(name, np.nan) for name in MENTION_FEATURES], np.float32))


def find_spans(
    model: Model, view: View, texts: Sequence[str], sentences: Sequence[Sentences], unlikely_too: bool = False
) -> list[dict[Span, Found]]:
    """Return each text's spans. They may overlap.

    `unlikely_too` keeps those that are not worth linking, which labels or `every_name` may still want.
    """
    if not texts:
        return []
    matcher_for = cache(lambda lexicon: NameMatcher(view, lexicon))
    opened = [
        RawText.of(text, read, matcher_for(lexicon_for(model, view, text)))
        for text, read in zip(texts, sentences, strict=True)
    ]
    score_spans(model, view, opened)
    if unlikely_too:
        return [dict(_in_addresses(text)) | _described(model, view, text, (0, 0)) for text in opened]
    return [_described(model, view, text, _floors(model)) for text in opened]


def _in_addresses(text: RawText) -> Iterator[tuple[Span, Found]]:
    """Yield the names inside URLs and e-mail addresses. To the span model, each address is a single unit."""
    for start, end in text.units.offsets[text.units.is_url].tolist():
        words = _NO_LETTER.sub(" ", text.text[start:end])
        units = Units.of(words)
        matches, matched = text.matcher.find(words, units)
        for (first, last), match in zip(matches.spans.tolist(), matched, strict=True):
            if match.closest:
                span = start + int(units.offsets[first, 0]), start + int(units.offsets[last - 1, 1])
                yield span, Found.undescribed(0.0)._replace(is_match=True, is_name=True, form=match.form)


def _described(model: Model, view: View, text: RawText, floors: Sequence[float]) -> dict[Span, Found]:
    proposed = proposals(text)
    probabilities = expit(np.minimum([proposal.logit for proposal in proposed], 30)).tolist()
    wanted = [
        number
        for number, proposal in enumerate(proposed)
        if probabilities[number] >= floors[proposal.match is not None]
    ]
    if not wanted:
        return {}
    columns = proposal_features(model, view, text, proposed, wanted)
    unknown = np.full(len(wanted), np.nan)
    table = np.stack([columns.get(name, unknown) for name in MENTION_FEATURES], axis=1, dtype=np.float32)
    found = {}
    for number, features in zip(wanted, table, strict=True):
        proposal = proposed[number]
        found[text.characters(proposal.units)] = Found(
            probabilities[number],
            features,
            is_match=proposal.match is not None,
            is_name=proposal.is_name,
            form=proposal.form,
            vector=text.vectors.get(proposal.units),
        )
    return found


def _floors(model: Model) -> Sequence[float]:
    """The probabilities above which a span is worth linking: if it matches nothing, and else."""
    if model.mentions is None:
        return _DOUBTFUL, _DOUBTFUL
    return model.mentions.floors.sigmoid().clamp(max=LIKELY).tolist()


def worth_linking(model: Model, found: dict[Span, Found]) -> dict[Span, Found]:
    """Return the spans that may get a link, or that are mentions without one."""
    floors = _floors(model)
    worth = {span: known for span, known in found.items() if known.probability > floors[known.is_match]}
    return worth if model.mentions else {span: found[span] for span in likeliest(worth)}


def likeliest(found: dict[Span, Found]) -> list[Span]:
    """Return, in order, the spans that overlap no likelier one."""
    spans = sorted(found, key=lambda span: -found[span].probability)
    return sorted(spans[number] for number in without_overlaps(spans, range(len(spans))))
