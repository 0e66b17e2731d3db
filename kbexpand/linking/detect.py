"""The first stage: a document's mentions, given or found, and typed by any place heads."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from kbexpand.linking.places.recognition import Recognition
from kbexpand.linking.sentences import Sentences
from kbexpand.linking.spans import find_spans
from kbexpand.model.base import Model
from kbexpand.model.batch import Span
from kbexpand.model.spans.place_types import SpanTable
from kbexpand.records.core import Document, Mention
from kbexpand.records.mention_types import TYPES, field, labelled_types
from kbexpand.store.view import View

_DOUBTFUL = 0.25
"""A span that is less likely than this is dropped before it is linked."""
_TOGETHER = 0.2
"""How likely a span and its link must be together. More gains a little F1, but loses plain listed names."""


@dataclass(frozen=True, eq=False)
class Detected:
    """One document's mentions. The lists have an entry for each."""

    text: str
    mentions: list[Mention]
    probabilities: list[float]
    """That it is a mention: 1 if it was given."""
    types: list[str | None]
    antecedents: list[int | None]
    trusted: bool
    """Whether the types and antecedents are the document's labels."""
    tentative: bool = False
    """Whether the types hold only for the mentions that get no link."""
    forms: Mapping[Span, str] | None = None
    """What to look up in place of some spans' surfaces, such as the lemma of an inflected name."""

    @property
    def spans(self) -> list[Span]:
        return list(map(_span, self.mentions))

    def surface(self, mention: Mention, longest: int) -> str:
        """Return what to look up for one of its mentions, cut to so many characters."""
        form = self.forms.get(_span(mention)) if self.forms else None
        return form or self.text[mention.start : min(mention.end, mention.start + longest)].strip()


def detect(
    model: Model, view: View, documents: Sequence[Document], sentences: Sequence[Sentences], trusted: bool
) -> list[Detected]:
    """With `trusted`, mentions that are labelled with a `cluster` keep it, and their `type`."""
    raw = [number for number, document in enumerate(documents) if document.mentions is None]
    texts, read = [documents[number].text for number in raw], [sentences[number] for number in raw]
    found = dict(zip(raw, find_spans(model, view, texts, read, _DOUBTFUL) if raw else (), strict=True))
    detected = [_detect(model, view, each, found.get(n, {}), trusted) for n, each in enumerate(documents)]
    for number in (number for number in raw if found[number] and not model.places):
        detected[number] = _with_place_types(model, detected[number], sentences[number])
    return detected


def _with_place_types(model: Model, detected: Detected, sentences: Sentences) -> Detected:
    if not model.place_types:
        return detected
    table = SpanTable.of(detected.text, sentences.tokens, sentences.states, detected.spans)
    return replace(detected, types=model.place_types.of(table), tentative=True)


def is_borne_out(probability: float, link: float) -> bool:
    """Whether a span is kept, given the probability that it is a mention, and that of its link, or 0.

    One that is less likely a mention than not is kept for its link alone.
    """
    return probability > 0.5 or probability * link > _TOGETHER


def _detect(
    model: Model, view: View, document: Document, found: dict[Span, float], trusted: bool
) -> Detected:
    text, given = document.text, document.mentions
    if given and trusted and any(field(mention, "cluster") is not None for mention in given):
        return _labelled(text, given)
    spans = list(found if given is None else map(_span, given))
    types, antecedents = list[str | None]([None] * len(spans)), dict[int, int]()
    if model.places and given != []:
        heads = Recognition(model, text, spans, find=given is None)
        if given is None:
            spans = _with_places(spans, heads.found, text, view)
            found = found | dict.fromkeys(heads.found, 1.0)
        types = list(map(heads.type_of, spans))
        places = sorted((n for n, kind in enumerate(types) if kind), key=spans.__getitem__)
        earlier = heads.antecedents([spans[n] for n in places])
        antecedents = {n: places[e] for n, e in zip(places, earlier, strict=True) if e is not None}
    mentions = [Mention(start=start, end=end) for start, end in spans] if given is None else given
    probabilities = [found.get(span, 1.0) for span in spans]
    return Detected(
        text, mentions, probabilities, types, list(map(antecedents.get, range(len(spans)))), False
    )


def _span(mention: Mention) -> Span:
    return mention.start, mention.end


def _with_places(spans: list[Span], places: list[Span], text: str, view: View) -> list[Span]:
    """From left to right. What the place heads found gives way only to a longer name that is known.

    The heads were trained on their user's text, so they alone judge the unknown words in lower case.
    """
    known = [span for span in spans if view.name_matches(text[slice(*span)])]
    spans = [span for span in spans if not text[slice(*span)].islower()]
    taken, kept = bytearray(len(text)), []
    for start, end in sorted(places + known, key=lambda span: span[0] - span[1]) + spans:
        if not any(taken[start:end]):
            taken[start:end] = b"\1" * (end - start)
            kept.append((start, end))
    return sorted(kept)


def _labelled(text: str, mentions: list[Mention]) -> Detected:
    last, antecedents = dict[str, int](), list[int | None]([None] * len(mentions))
    for number in sorted(range(len(mentions)), key=lambda n: _span(mentions[n])):
        if (cluster := field(mentions[number], "cluster")) is not None:
            antecedents[number], last[str(cluster)] = last.get(str(cluster)), number
    types = [next((kind for kind in labelled_types(mention) if kind in TYPES), None) for mention in mentions]
    return Detected(text, mentions, [1.0] * len(mentions), types, antecedents, True)
