"""The types of a text's place mentions, and what tells their antecedents."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from kbexpand.linking.catalogue import lexicon_for
from kbexpand.linking.mentions.finding import LIKELY, Found, likeliest
from kbexpand.linking.mentions.name_matching import NameMatcher
from kbexpand.linking.mentions.spans import RawText, score_spans
from kbexpand.linking.sentences import read_sentences
from kbexpand.model.base import Model
from kbexpand.model.batch import Span
from kbexpand.model.spans.coreference import Places
from kbexpand.model.spans.network import LONGEST_SPAN, SpanModel
from kbexpand.records.core import Document
from kbexpand.store.view import View


def given_places(model: Model, text: str, spans: Sequence[Span]) -> Places | None:
    """Return what the model makes of these mentions, or None if `train-places` has not trained it."""
    if model.earlier_places:
        return model.earlier_places(text, spans, find=False)
    if not (model.own_spans and model.spans.coreference):
        return None
    vectors = _vectors(model, text, spans)
    return Places(text, [], _types(model.spans, vectors), vectors, model.spans.coreference)


def found_places(
    model: Model, text: str, found: Mapping[Span, Found], spans: Sequence[Span]
) -> Places | None:
    """Return the same of some `spans` of a raw text, and of the places among all that was `found`."""
    if model.earlier_places:
        return model.earlier_places(text, spans, find=True)
    if not model.spans.coreference:
        return None
    vectors = {span: known.vector for span, known in found.items() if known.vector is not None}
    types = _types(model.spans, vectors)
    places = likeliest({span: found[span] for span in types if found[span].probability > LIKELY})
    return Places(text, places, types, vectors, model.spans.coreference)


def place_types(model: Model, text: str, found: Mapping[Span, Found]) -> dict[Span, str]:
    """Return the types of the spans that are places. A span model that has none asks the shipped one."""
    if model.spans.types:
        return _types(model.spans, {span: x.vector for span, x in found.items() if x.vector is not None})
    if not (found and model.shipped_spans.types):
        return {}
    untrained = model.copy()
    untrained.keep_spans(None)
    return _types(untrained.spans, _vectors(untrained, text, list(found)))


def _types(model: SpanModel, vectors: Mapping[Span, Tensor]) -> dict[Span, str]:
    types = model.place_types(torch.stack(list(vectors.values()))) if vectors else []
    return {span: kind for span, kind in zip(vectors, types, strict=True) if kind}


def _vectors(model: Model, text: str, spans: Sequence[Span]) -> dict[Span, Tensor]:
    """Read the text with no knowledge base. A span stands for the first units that it touches, if any."""
    nothing = View.of([])
    (sentences,) = read_sentences(model, [Document(text=text)])
    raw = RawText.of(text, sentences, NameMatcher(nothing, lexicon_for(model, nothing, text)))
    starts, ends = raw.units.offsets.T
    units = {}
    for span in spans:
        first = int(ends.searchsorted(span[0], "right"))
        end = min(int(starts.searchsorted(span[1])), first + LONGEST_SPAN)
        if first < end:
            units[span] = first, end
    raw.given.extend(units.values())
    score_spans(model, nothing, [raw])
    return {span: raw.vectors[units[span]] for span in units}
